"""Summaries, tables and figures."""
