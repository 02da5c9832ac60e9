"""Keeps what files and their names say from steering a terminal."""


def plain(text: str) -> str:
    """One line, with what cannot be printed spelled as in the `repr` of a string."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)
