"""Results as plain text, which tables, figures and the terminal share."""
