"""The gradient of a perceptron of any widths and activation, for chains and for ensembles."""
