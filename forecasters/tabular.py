"""Runs scikit-learn estimators on windows of inputs, one estimator a step."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from foretest.core.forecast import Floats
from foretest.forecasters.samples import EVERY_ROW, Rows, Samples, Windows

Model = Any
"""A scikit-learn estimator. The library ships no types."""

CHUNK_ROWS = 1024
"""A kernel model holds this many rows times its training rows at once."""
INTERRUPTED = "Training interrupted by user"


def table(windows: Windows, rows: Rows = EVERY_ROW) -> Floats:
    """In double precision, so that a forecast does not depend on which others share its batch."""
    return windows.flat(rows).astype(np.float64)


def in_chunks(predict: Callable[[Floats], Floats], windows: Windows) -> Floats:
    return np.concatenate([predict(table(windows, rows)) for rows in windows.chunks(CHUNK_ROWS)])


def latest(samples: Samples, max_rows: int | None, seed: int) -> Samples:
    """At most `max_rows` samples, all from that many latest bars.

    Pooled symbols are thinned at random; a hundred of them would otherwise leave a few days.
    """
    if max_rows is None or len(samples) <= max_rows:
        return samples
    recent = np.flatnonzero(samples.times >= np.unique(samples.times)[-max_rows:][0])
    return samples[np.sort(np.random.default_rng(seed).choice(recent, max_rows, replace=False))]


def cap_notes(rows: int, max_rows: int | None) -> tuple[str, ...]:
    if max_rows is None or rows <= max_rows:
        return ()
    return (f"Training was capped at {max_rows:,} recent rows. Raise max_rows to use more.",)


@contextmanager
def catching_warnings() -> Iterator[list[warnings.WarningMessage]]:
    """Keeps a fit's warnings from the user, and lets Ctrl-C through.

    scikit-learn's networks turn Ctrl-C into a warning, and would be cached half trained.
    """
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        warnings.filterwarnings("error", INTERRUPTED)
        try:
            yield caught
        except UserWarning as warning:
            if INTERRUPTED not in str(warning):
                raise
            raise KeyboardInterrupt from None
