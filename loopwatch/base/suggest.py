"""The hint that follows an unknown name."""

from collections.abc import Iterable


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """Suggests the nearest known word in a sentence with a leading space, or returns an empty string."""
    import difflib

    close = difflib.get_close_matches(word.lower(), list(known), n=1)
    return f' Did you mean "{close[0]}"?' if close else ""
