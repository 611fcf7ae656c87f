"""Shrinks forecasts towards "no change", as far as validation fails to bear them out."""

import numpy as np
import pandas as pd

from foretest.core.forecast import Floats
from foretest.forecasters.samples import Samples

WEIGHTS = np.linspace(0, 1, 101)[:, None]


def credible_weights(outputs: Floats, validation: Samples) -> Floats:
    """For each step, the posterior mean of w in `target = w * output + noise`, for w in [0, 1].

    The prior is flat and the noise normal. Pooled symbols move together and the labels of step h
    overlap, so the evidence counts as one observation for each h distinct times.
    """
    targets = validation.targets.astype(np.float64)
    noise = np.maximum(np.mean(targets**2, axis=0), np.finfo(np.float32).tiny)
    gain = 2 * WEIGHTS * np.mean(outputs * targets, axis=0) - WEIGHTS**2 * np.mean(
        outputs**2, axis=0
    )
    observations = len(pd.unique(validation.times)) / np.arange(1, targets.shape[1] + 1)
    log_likelihood = observations * gain / (2 * noise)
    posterior = np.exp(log_likelihood - log_likelihood.max(axis=0))
    weights: Floats = (WEIGHTS * posterior).sum(axis=0) / posterior.sum(axis=0)
    return weights
