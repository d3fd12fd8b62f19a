"""The built-in methods, and how any method is run. `runner` has the interface."""
