"""Errors that are the user's to fix."""


class UserError(ValueError):
    """Bad input. The message is one line that names the cause, and commands print it without a traceback."""
