"""Small pieces of English that messages and captions share."""

import difflib
from collections.abc import Iterable


def duration(seconds: float) -> str:
    """Write a time in the largest unit of which it has at least two."""
    for unit, size in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.1f} {unit}"
    return f"{seconds:.0f} s" if seconds >= 10 else f"{seconds:.1f} s"


def count(number: int, noun: str) -> str:
    """Write a number with its noun, such as “1 run” or “1,200 runs”."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listing(words: Iterable[object], last: str = "and") -> str:
    """Join words, as in “a, b and c”."""
    *most, final = map(str, words)
    return f"{', '.join(most)} {last} {final}" if most else final


def choices(given: object, allowed: Iterable[str]) -> str:
    """List the allowed values, after a guess at which was meant."""
    names = {name.lower(): name for name in allowed}
    guesses = difflib.get_close_matches(str(given).lower(), names, n=1)
    guess = f"Did you mean {names[guesses[0]]!r}? " if guesses else ""
    return f"{guess}Allowed: {', '.join(names.values())}."
