"""The one kind of error that is the user's to mend."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Bad input. The message names the cause and the mend, and needs no traceback."""


def nearest(name: str, known: Iterable[str]) -> str:
    """A sentence that suggests the closest known name, or nothing if none is close."""
    by_lower = {candidate.lower(): candidate for candidate in known}
    matches = get_close_matches(name.lower(), by_lower, n=1)
    return f" Did you mean {by_lower[matches[0]]!r}?" if matches else ""


def percentage(value: object) -> str:
    """A sentence that suggests 0.9 for 90, or nothing."""
    if isinstance(value, int | float) and 1 < value < 100:
        return f" Did you mean {value / 100:g}?"
    return ""
