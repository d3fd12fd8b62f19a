"""A perceptron's potential and the samplers' inner loops, in compiled code."""
