"""The errors that a user can act on. The command prints them with no traceback."""


class InputError(ValueError):
    """A file, frame or setting cannot be used. The message names the cause and the fix."""


class TrainingError(RuntimeError):
    """Training cannot go on. The message names the cause and what to change."""
