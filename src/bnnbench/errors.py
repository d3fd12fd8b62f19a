"""The errors that bnnbench raises, for programs that catch them."""

from bnnbench.core.errors import ConfigError, DivergedError, StoreError, UserCodeError, UserError

__all__ = ["ConfigError", "DivergedError", "StoreError", "UserCodeError", "UserError"]
