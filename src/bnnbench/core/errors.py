"""Failures that the user can act on. They are shown as one message, without a traceback."""


class UserError(Exception):
    """The message names the cause and the fix."""


class ConfigError(UserError):
    """The settings are wrong."""


class TableError(UserError):
    """A table is wrong or ambiguous."""


class StoreError(UserError):
    """A file could not be read or written."""


class DivergedError(UserError):
    """Training produced a number that is not finite."""


class UserCodeError(UserError):
    """A method, network, dataset or metric of the user's broke its contract."""


class UndefinedError(UserError):
    """A predictive distribution lacks what was asked of it, so a score that needs it is missing."""


class Stopped(KeyboardInterrupt):
    """A job was told to stop, by the signal whose number is its argument."""
