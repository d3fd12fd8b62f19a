"""Mean-field variational inference: one definition, in `problem`, and three engines."""
