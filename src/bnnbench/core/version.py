"""The version of bnnbench, apart from the package so that any module may import it."""

__version__ = "0.3.0"
