"""How a gradient or a step is computed: compiled, in PyTorch, or in Pyro."""
