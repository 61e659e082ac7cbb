"""The typed configuration, its loading, and the presets."""


class InputError(Exception):
    """Invalid user input. The message names the input and how to correct it."""

    exit_status = 2
