"""The errors that foretest raises on purpose, and its notes.

Each error names the place, the value and the fix.
"""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from difflib import get_close_matches

FEW_NOTES = 3
_WORD = re.compile(r"[^\s,]*[^\s,.:]")
_FIGURE = re.compile(r"[-+]?\d[\d.,:-]*( bars?)?")

WHERE_PATHS_START = "Paths are relative to the config, and in --set to the current folder."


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


class SkippedError(RunError):
    """A strategy declined its settings, as backtrader lets it do in an optimisation."""


class LookAheadError(RunError):
    """A forecaster or a strategy read the future."""


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """The question that offers the nearest known name, or nothing if none is near."""
    by_lower_case = {choice.lower(): choice for choice in known}
    completions = [choice for choice in by_lower_case if choice.startswith(f"{name.lower()}_")]
    nearest = completions or get_close_matches(name.lower(), by_lower_case, n=1)
    return f'Did you mean "{by_lower_case[nearest[0]]}"?' if nearest else ""


def suggest(name: str, known: Iterable[str]) -> str:
    """The sentence that follows an unknown name: the nearest known one, or all of them."""
    if not (choices := list(dict.fromkeys(known))):
        return "Remove it."
    return did_you_mean(name, choices) or f"Choose from: {', '.join(choices)}."


@dataclass(frozen=True)
class Note:
    """Something the user should know, shown in the terminal and in the report."""

    subject: str
    """The symbol, forecaster or strategy it is about."""
    text: str


def merged_notes(notes: Iterable[Note], most_subjects: int = 8) -> list[Note]:
    """A sentence that holds for several subjects, once. Subjects beyond the most are counted."""
    subjects: dict[str, dict[str, None]] = {}
    for note in notes:
        subjects.setdefault(note.text, {})[note.subject] = None
    merged = []
    for text, names in subjects.items():
        named = list(names)[:most_subjects]
        more = f", and {len(names) - len(named)} more" if len(named) < len(names) else ""
        merged.append(Note(", ".join(named) + more, text))
    return merged


def fewer_notes(notes: Iterable[Note], names: Collection[str] = ()) -> list[Note]:
    """Many notes that differ only in their figures, or in those names, become one."""
    alike: dict[str, list[Note]] = {}
    for note in notes:
        shape = _WORD.sub(lambda word: "" if word[0] in names else word[0], note.text)
        alike.setdefault(_FIGURE.sub("", shape), []).append(note)
    return [note for group in alike.values() for note in _as_one(group)]


def _as_one(notes: list[Note]) -> list[Note]:
    if len(notes) <= FEW_NOTES:
        return notes
    if len(merged := merged_notes(notes, most_subjects=1)) <= FEW_NOTES:
        return merged
    first, *others = notes
    return [Note(first.subject, f"{first.text} ({len(others):,} more notes are like this one.)")]
