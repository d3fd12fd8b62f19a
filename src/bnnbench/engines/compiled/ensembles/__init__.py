"""The `native` engine: compiled kernels for networks with one hidden layer of ReLUs."""
