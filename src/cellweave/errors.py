"""The error that users see."""


class InputError(ValueError):
    """A file or an option is wrong. The message gives the cause and the cure."""
