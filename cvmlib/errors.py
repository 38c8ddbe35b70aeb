"""The error that is the user's to fix, and how messages quote the user's text."""


class InputError(ValueError):
    """A file, table or setting cannot be used. The message names the cause."""


def escape_unprintable(text: str, encoding: str | None = None) -> str:
    """Escape the characters of `text` that could control a terminal, or that `encoding` lacks."""
    escaped = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
    return escaped.encode(encoding, "backslashreplace").decode(encoding) if encoding else escaped
