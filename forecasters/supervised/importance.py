"""Permutation importance (Breiman, 2001) of the inputs of a model that reads windows."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from foretest.core.arrays import Floats
from foretest.forecasters.supervised.samples import CHUNK_VALUES, Samples

FEWEST_SAMPLES, MOST_SAMPLES = 100, 5000
SMALLEST_BUDGET = 1500
"""So few forecasts cost little, whatever the fit."""
FEWEST_ROWS, MOST_ROWS = 2000, 50_000
ROWS_A_ROW = 20

Losses = Callable[[Samples], Floats]
"""A model's, on each sample."""


def few_of(train: Samples, seed: int) -> Samples:
    """For a quick fit that stands in for one which has learned the validation samples too."""
    count = np.clip(len(train) // ROWS_A_ROW, FEWEST_ROWS, MOST_ROWS)
    return train[np.sort(np.random.default_rng(seed).permutation(len(train))[:count])]


def shuffled_losses(validation: Samples, losses_on: Losses, budget: int, seed: int) -> list[float]:
    """The mean loss with nothing shuffled, and then with each input's windows swapped at random
    between samples. It asks for about `budget` forecasts in all."""
    count = np.clip(
        max(budget, SMALLEST_BUDGET) // (validation.channels + 1), FEWEST_SAMPLES, MOST_SAMPLES
    )
    random = np.random.default_rng(seed)
    drawn = validation[random.permutation(len(validation))[:count]]
    return [
        loss
        for copies in _shuffled_copies(drawn)
        for loss in losses_on(copies).reshape(-1, len(drawn)).mean(axis=1)
    ]


def _shuffled_copies(samples: Samples) -> Iterator[Samples]:
    """Several end to end, as some models take as long for one window as for a thousand.

    The samples are in random order, so each takes the input of the one before it.
    """
    windows, inputs = samples.gather(), [None, *range(samples.channels)]
    at_once = max(CHUNK_VALUES // windows.size, 1)
    for start in range(0, len(inputs), at_once):
        shuffled = inputs[start : start + at_once]
        copies = np.tile(windows, (len(shuffled), 1, 1, 1))
        for copy, channel in zip(copies, shuffled, strict=True):
            if channel is not None:
                copy[:, :, channel] = np.roll(windows[:, :, channel], 1, axis=0)
        repeated = samples[np.tile(np.arange(len(samples)), len(shuffled))]
        ends = (np.arange(len(repeated)) + 1) * samples.length - 1
        yield replace(repeated, features=copies.reshape(-1, samples.channels), ends=ends)
