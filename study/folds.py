"""The fold rule: which bars each fit sees, and from which it forecasts.

Folds are counted from the first bar of the symbols' joint calendar, so appending bars moves none.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import date, datetime

import numpy as np
import pandas as pd

from foretest.core.errors import DataError, Note
from foretest.core.market.calendar import format_bar, is_intraday
from foretest.core.market.panel import Bars, Market
from foretest.core.run import FoldColumns
from foretest.study.config.model import WalkForward

FEWEST_BARS = 100
"""That a young symbol needs for a fit of its own, where `train` gives no number."""
_PERIODS = {"monthly": "M", "quarterly": "Q", "yearly": "Y"}


@dataclass(frozen=True)
class Span:
    """Rows of one symbol's bars. The fit sees `start:split`; the origins are `split:stop`."""

    start: int
    split: int
    stop: int
    can_train: bool = True
    """If not, only a model that serves new symbols can forecast it."""


@dataclass(frozen=True)
class Fold:
    number: int
    begins: pd.Timestamp
    spans: Mapping[str, Span]
    """For each symbol that has joined. One with no bar in this fold has no origins."""


def make_folds(market: Market, scheme: WalkForward | None, takes_new: bool = False) -> list[Fold]:
    """With `takes_new`, a symbol joins at its first bar, and not once it has enough to train on."""
    calendar = market.calendar
    if scheme is None:
        return list(_folds(market, [0], 0, None, takes_new))
    if scheme.holdout is not None:
        first_origin = _first_target(calendar, scheme.holdout) - 1
        needed = min(FEWEST_BARS, _most_bars_before(market.bars, calendar[first_origin]))
        return list(_folds(market, [first_origin], needed, None, takes_new))
    first, length = _first_training(market, scheme.train)
    needed = length if isinstance(scheme.train, int) else min(FEWEST_BARS, length)
    edges = _edges(calendar, first, scheme.test)
    window = length if scheme.window == "rolling" else None
    if folds := list(_folds(market, edges, needed, window, takes_new)):
        return folds
    symbol = max(market.bars, key=lambda symbol: len(market.bars[symbol]))
    raise DataError(
        f"{symbol} has {len(market.bars[symbol])} bars, but walk_forward.train needs {needed} "
        "and then some to test on. Lower it, or start earlier."
    )


def _edges(calendar: pd.DatetimeIndex, first: int, test: int | str) -> list[int]:
    if isinstance(test, int):
        return list(range(first, len(calendar), test))
    return list(first + np.flatnonzero(~calendar[first:].to_period(_PERIODS[test]).duplicated()))


def _folds(
    market: Market, edges: list[int], needed: int, window: int | None, takes_new: bool
) -> Iterator[Fold]:
    panel, begins = market.panel, market.calendar[edges]
    splits = {
        symbol: [*panel.calendar_rows(symbol).searchsorted(edges).tolist(), panel.size(symbol)]
        for symbol in panel.symbols
    }
    has_begun = False
    for number, begin in enumerate(begins):
        spans = {}
        for symbol, rows in splits.items():
            split, stop = rows[number : number + 2]
            if split >= needed or (takes_new and stop):
                start = max(split - window, 0) if window else 0
                spans[symbol] = Span(start, split, stop, can_train=split >= needed)
        tested = [span for span in spans.values() if span.stop > span.split]
        if (has_begun := has_begun or any(span.can_train for span in tested)) and tested:
            yield Fold(number, begin, spans)


def _first_training(market: Market, train: int | date) -> tuple[int, int]:
    """The calendar row of the first forecast, and the length of a rolling window."""
    if isinstance(train, int):
        return train, train
    calendar = market.calendar
    last = pd.Timestamp(
        train if isinstance(train, datetime) else datetime.combine(train, datetime.max.time())
    )
    first = int(calendar.searchsorted(last, side="right"))
    if not 0 < first < len(calendar):
        raise DataError(f"walk_forward.train is {train}, {_outside(calendar)}")
    return first, _most_bars_before(market.bars, calendar[first])


def _first_target(calendar: pd.DatetimeIndex, holdout: float | date) -> int:
    if isinstance(holdout, date):
        first = int(calendar.searchsorted(pd.Timestamp(holdout)))
        if not 2 <= first < len(calendar):
            raise DataError(f"walk_forward.holdout is {holdout}, {_outside(calendar)}")
        return first
    count = int(holdout) if holdout >= 1 else round(holdout * len(calendar))
    if not 1 <= count <= len(calendar) - 2:
        raise DataError(
            f"walk_forward.holdout {holdout} takes {count} of the {len(calendar)} bars. "
            "It must leave some to train on and some to test."
        )
    return len(calendar) - count


def _outside(calendar: pd.DatetimeIndex) -> str:
    first, last = format_bar(calendar, 0), format_bar(calendar, -1)
    return f"but the bars run from {first} to {last}. Choose a date well inside them."


def _most_bars_before(bars: Bars, time: pd.Timestamp) -> int:
    return max(int(frame.index.searchsorted(time)) for frame in bars.values())


def pin_holdout(market: Market, scheme: WalkForward | None) -> WalkForward | None:
    """Turn a holdout that counts from the end into its date, which new bars cannot move."""
    if scheme is None or scheme.holdout is None:
        return scheme
    first = market.calendar[_first_target(market.calendar, scheme.holdout)].to_pydatetime()
    return scheme.model_copy(
        update={"holdout": first if is_intraday(market.calendar) else first.date()}
    )


def first_origins(folds: list[Fold]) -> dict[str, int]:
    """For each symbol that is ever forecast, the row of its first origin."""
    first: dict[str, int] = {}
    for fold in folds:
        for symbol, span in fold.spans.items():
            if span.stop > span.split:
                first.setdefault(symbol, span.split)
    return first


def joining_notes(market: Market, folds: list[Fold]) -> Iterator[Note]:
    first = first_origins(folds)
    for symbol, bars in market.bars.items():
        if bars.index[-1] < folds[0].begins:
            yield Note(symbol, "Never forecast or traded: its bars end before the first forecast.")
        elif symbol not in first:
            yield Note(
                symbol, f"Never forecast or traded: its {len(bars)} bars fill no training window."
            )
        elif symbol not in folds[0].spans and first[symbol]:
            joins = format_bar(bars.index, first[symbol])
            yield Note(symbol, f"Joins on {joins}, in the first fold with enough bars to train on.")


def fold_table(market: Market, folds: list[Fold]) -> pd.DataFrame:
    def row(number: int, symbol: str, span: Span) -> tuple[object, ...]:
        times, trained = market.panel.stamps(symbol), span.split - span.start
        train = (times[span.start], times[span.split - 1]) if trained else (None, None)
        test = times[span.split], times[span.stop - 1]
        return number, symbol, *train, *test, trained, span.stop - span.split

    return FoldColumns.of_rows(
        row(fold.number, symbol, span)
        for fold in folds
        for symbol, span in fold.spans.items()
        if span.stop > span.split
    )
