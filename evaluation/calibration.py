"""Where a forecaster's calls and probabilities go wrong. Both read rows of the forecast table."""

import numpy as np
import pandas as pd

from foretest.evaluation.outcomes import direction, log_return

SIDES = {1: "up", 0: "flat", -1: "down"}


def confusion_table(forecasts: pd.DataFrame) -> pd.DataFrame:
    """Counts, with a row for each direction forecast and a column for each that came about."""
    scored = forecasts[forecasts["actual"].notna()]
    close, predicted = scored["close"].to_numpy(), scored["predicted"].to_numpy()
    lean = np.where(np.isnan(predicted), scored["p_up"] - 0.5, log_return(close, predicted))
    move = log_return(close, scored["actual"].to_numpy())
    counts = np.bincount(3 * (1 - direction(lean)) + 1 - direction(move), minlength=9)
    return pd.DataFrame(
        counts.reshape(3, 3),
        index=pd.Index(SIDES.values(), name="forecast"),
        columns=pd.Index(SIDES.values(), name="actual"),
    )


def calibration_table(forecasts: pd.DataFrame, bins: int = 10) -> pd.DataFrame:
    """`p_up observed n`: the mean probability and the share of up moves, in bins of equal count.

    Equal widths would put nearly every forecast of a market in the two bins around a half.
    """
    scored = forecasts[forecasts["actual"].notna() & forecasts["p_up"].notna()]
    rose = log_return(scored["close"].to_numpy(), scored["actual"].to_numpy()) > 0
    which = (scored["p_up"].rank(method="min") - 1) * bins // len(scored)
    groups = scored[["p_up"]].assign(rose=rose).groupby(which.to_numpy())
    table = groups.agg(p_up=("p_up", "mean"), observed=("rose", "mean"), n=("rose", "size"))
    return table.reset_index(drop=True)
