"""Escapes text from files and file names, so that it cannot inject terminal control codes."""


def escape_controls(text: str) -> str:
    """The text on one line, with unprintable characters escaped as in the `repr` of a string."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)
