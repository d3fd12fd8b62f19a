"""Tables, figures and findings, from stored results alone."""
