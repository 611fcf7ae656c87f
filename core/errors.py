"""The errors that foretest raises on purpose. Each names the place, the value and the fix."""

from collections.abc import Iterable
from difflib import get_close_matches


class ForetestError(Exception):
    """Base of every error whose message is meant for the user."""

    exit_status = 1


class InputError(ForetestError):
    """Something the user gave cannot be used."""

    exit_status = 2


class ConfigError(InputError):
    """A setting is unknown, or its value impossible."""


class DataError(InputError):
    """Market data is unreadable, ambiguous, implausible or too short."""


class RunError(ForetestError):
    """The input was fine, but the work failed: a diverged fit, an outage, a full disk."""


class CrowdedError(RunError):
    """A job ran out of memory or lost its worker. That may be the other jobs' doing."""


class LookAheadError(RunError):
    """A forecaster or a strategy read the future."""


def suggest(name: str, known: Iterable[str]) -> str:
    """The sentence that follows an unknown name: the nearest known one, or all of them."""
    by_lower_case = {choice.lower(): choice for choice in known}
    completions = [choice for choice in by_lower_case if choice.startswith(f"{name.lower()}_")]
    if nearest := completions or get_close_matches(name.lower(), by_lower_case, n=1):
        return f'Did you mean "{by_lower_case[nearest[0]]}"?'
    return f"Choose from: {', '.join(by_lower_case.values())}." if by_lower_case else "Remove it."
