"""The one error type that reaches users as a message instead of a traceback."""


class PerceptionError(Exception):
    """Something that the user can mend. The text names the file, topic or setting."""
