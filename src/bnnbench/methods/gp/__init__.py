"""The Gaussian process that a network with a Gaussian prior becomes as its width grows."""
