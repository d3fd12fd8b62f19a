"""Failures that the user can act on. They are shown as one message, without a traceback."""


class UserError(Exception):
    """The message names the cause and the fix."""


class ConfigError(UserError):
    """The settings are wrong."""


class StoreError(UserError):
    """A file could not be read or written."""


class DivergedError(UserError):
    """Training produced a number that is not finite."""
