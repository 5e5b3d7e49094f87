"""The one error that users are meant to read."""


class InputError(ValueError):
    """A file, an array or a setting is wrong. The message names it."""
