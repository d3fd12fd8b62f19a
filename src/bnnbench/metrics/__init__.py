"""Scores, computed from stored predictions alone."""
