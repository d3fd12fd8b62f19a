"""What a study found, as numbers. Start with `model.py`, which all else is built on."""
