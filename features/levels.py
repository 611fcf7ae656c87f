"""An adjusted price's level tells of later splits, and so of which symbols went on to rise."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import pandas as pd

from foretest.core.errors import Note
from foretest.core.market.facts import Fact
from foretest.core.market.panel import PRICE_COLUMNS, Panel
from foretest.features.compute import FeatureError, FeatureSet
from foretest.tables.vocabulary import is_price

SAMPLE = 20
"""So many symbols are enough to tell."""
BY_ROUNDING = 0.05
"""Up to this share of the values may change because rounding broke a tie."""
WARNING = (
    "It depends on the level of adjusted prices or volume, which foretells splits and so flatters "
    "a ranking. Use ratios such as close / lag(close, 21), or quoted_close for a price."
)


def level_notes(features: FeatureSet, panel: Panel, wanted: Iterable[str]) -> Iterator[Note]:
    if Fact.FACTOR in panel.facts and len(panel.symbols) > 1:
        for name in level_readers(features, panel, wanted, keeps_quotes=True):
            yield Note(name, WARNING)


def level_readers(
    features: FeatureSet, panel: Panel, wanted: Iterable[str], *, keeps_quotes: bool
) -> Iterator[str]:
    """The formulas whose values would change if some symbols split after the last bar."""
    outside = features.outside_code
    if not (names := [name for name in dict.fromkeys(wanted) if name not in outside]):
        return
    symbols = panel.symbols[:: max(len(panel.symbols) // SAMPLE, 1)]
    sample = panel.part(dict.fromkeys(symbols, slice(None)))
    scales = {symbol: 8.0 ** -(at % 3) for at, symbol in enumerate(symbols)}
    split = rescaled(sample, scales, keeps_quotes=keeps_quotes)
    try:
        before, after = (features.added_to(each, names) for each in (sample, split))
    except FeatureError:
        return  # it is reported where the features are computed
    for name in names:
        values = before.table(name)
        differs = ~np.isclose(values, after.table(name), rtol=1e-6, atol=1e-12, equal_nan=True)
        if differs.sum() > BY_ROUNDING * np.isfinite(values).sum():
            yield name


def rescaled(panel: Panel, scales: Mapping[str, float], *, keeps_quotes: bool) -> Panel:
    """With those symbols' prices multiplied, as a split after the last bar would leave them. If
    the data had not stated that split, the quoted prices would seem to move too."""
    prices = [*PRICE_COLUMNS, *filter(is_price, panel.columns)]
    counts = ["volume", Fact.FACTOR.value] if keeps_quotes else ["volume"]

    def scaled(bars: pd.DataFrame, scale: float) -> pd.DataFrame:
        factors = dict.fromkeys(prices, scale) | dict.fromkeys(counts, 1 / scale)
        return bars * [factors.get(name, 1.0) for name in bars]

    frames = panel.bars_with_facts().items()
    return Panel.of({symbol: scaled(bars, scales.get(symbol, 1.0)) for symbol, bars in frames})
