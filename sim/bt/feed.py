"""The backtrader data feed: one symbol's bars and forecasts, as lines that show only the past."""

from collections.abc import Mapping
from datetime import timedelta
from functools import cache, partial
from typing import Any, Self

import backtrader as bt
import numpy as np
from backtrader.lineiterator import MultiCoupler

from foretest.core.arrays import Floats
from foretest.core.kinds import KINDS, Kind, leading
from foretest.core.market.panel import BAR_COLUMNS, Panel
from foretest.sim.bt.lines import Line, MissingLine, late_line
from foretest.sim.bt.refusals import USE_TIMEFRAMES, AbsentError, SourceName, refused
from foretest.sim.bt.timelines import ExchangeZone, History, Timeline, packed
from foretest.sim.venue.outlook import TradedForecast

OPEN_INTEREST = ("openinterest", "open_interest", "openint", "open_int", "oi")
"""What the column may be called."""
NO_FORECASTER = "the study has no forecaster. Add one under `forecasters`."
NO_VOLATILITY = "it has no `volatility_from`. Set that to the label of a forecaster of volatility."
NO_OPEN_INTEREST = "the data has no such column. Add one named openinterest, or do not read it."
TELLING_BARS = 10
"""So many of the first bars show how long a bar is."""
HASH_BASE = 2**40
"""No number that shares a dict with feeds is likely to share a hash with one."""

INTERVAL_LINES = ("lower", "upper")
FORECAST_LINES = (*(name for kind in KINDS for name in kind.line_names), *INTERVAL_LINES)


class BaseFeed(bt.feed.DataBase):
    """Lines that are full from the start, and move with the clock."""

    lines = FORECAST_LINES

    def __init__(self, timeline: Timeline, zone: ExchangeZone | None, length: timedelta) -> None:
        self._timeline = timeline
        self._name = self.p.name = timeline.symbol
        self._dataname = self.p.dataname = SourceName(timeline.symbol)
        self.p.tz = zone
        self.p.timeframe, self.p.compression = _in_backtrader_terms(length)

    def _hash_by_place(self, number: int) -> None:
        """And not by its address, so that a set of feeds has one order in every replay. It slows
        each lookup of a position, so it is only for a strategy that makes sets."""
        self._number = number
        kind: Any = type(self)
        self.__class__ = _hashed_by_place(kind)

    @property
    def was_read_raw(self) -> bool:
        return any(line.was_read_raw for line in self.l.lines)

    def _install(self, lines: Mapping[str, Line]) -> None:
        """Put our lines wherever backtrader put its own. As attributes they are found fastest."""
        declared = self.l.getlinealiases()
        extras = [name for name in lines if name not in declared]
        names = (*declared, *extras)
        self.l.lines[:] = [lines[name] for name in names]
        self.l.getlinealiases, self.l._getlinealias = partial(tuple, names), names.__getitem__
        self.line = self.l.lines[0]
        for number, line in enumerate(self.l.lines):
            line._owner = self
            self.__dict__[f"line{number}"] = self.__dict__[f"line_{number}"] = line
        self.l.__dict__.update({name: lines[name] for name in extras})
        for name in names:
            if name not in vars(self) and not hasattr(type(self), name):
                setattr(self, name, lines[name])

    def __len__(self) -> int:
        return self._timeline.bar + 1

    def __getitem__(self, ago: int) -> float:
        return self.line[ago]  # type: ignore[no-any-return]

    def __deepcopy__(self, memo: Any) -> Self:
        """The copy of an order, a trade or a position is of the same feed."""
        return self

    def __call__(self, ago: Any = None, line: int | str = -1) -> Any:
        """`data()` copies every line at each bar, and must not trip over those that are missing."""
        made = super().__call__(ago, line)
        if isinstance(made, MultiCoupler):
            made.next = partial(_couple, made, self)
        return made

    def _leave_lines(self, *args: Any, **kwargs: Any) -> None:
        """They are full from the start."""

    reset = extend = preload = _leave_lines
    resample = refused("data.resample()", USE_TIMEFRAMES)
    replay = refused("data.replay()", USE_TIMEFRAMES)
    clone = copyas = refused("Copying a feed", USE_TIMEFRAMES)
    addfilter = addfilter_simple = refused(
        "data.addfilter()", "Use an indicator, such as bt.ind.HeikinAshi, or filter the file."
    )
    compensate = refused("data.compensate()", "Each symbol has a position of its own.")


@cache
def _hashed_by_place(kind: Any) -> Any:
    return type(kind.__name__, (kind,), {"__hash__": lambda feed: HASH_BASE + feed._number})


def _line_by_any_case(lines: Any, name: str) -> Line:
    """Columns lose their capitals when they are read."""
    if not name.islower() and name.lower() in lines.getlinealiases():
        return getattr(lines, name.lower())  # type: ignore[no-any-return]
    if name.startswith("_"):
        raise AttributeError(name)
    present = [line.name for line in lines.lines if type(line) is Line]
    raise AbsentError(
        f"The strategy reads data.{name}, which that feed lacks. Its lines are "
        f"{', '.join(present)}. Each numeric column of the data is a line of the traded feed."
    )


BaseFeed.lines.__getattr__ = _line_by_any_case  # type: ignore[attr-defined]


def _couple(coupler: MultiCoupler, feed: BaseFeed) -> None:
    for copy, line in zip(coupler.lines, feed.l.lines, strict=False):
        if not isinstance(line, MissingLine):
            copy[0] = line[0]


def _in_backtrader_terms(length: timedelta) -> tuple[int, int]:
    """A timeframe and its compression."""
    frames = bt.TimeFrame
    for frame, least in ((frames.Years, 360), (frames.Months, 25), (frames.Weeks, 5)):
        if length.days >= least:
            return frame, round(length.days / 30) if frame == frames.Months else 1
    if length.days:
        return frames.Days, 1
    for frame, unit in ((frames.Minutes, "minutes"), (frames.Seconds, "seconds")):
        if not length % (one := timedelta(**{unit: 1})):
            return frame, length // one
    return frames.Ticks, 1


class Feed(BaseFeed):
    """`forecast` is the price predicted at this bar's close for the traded step, `lower` and
    `upper` its interval, `expected_return` its simple return from that close, `p_up` the
    probability of a rise, `score` a score, and `volatility` that of a bar up to the horizon. Each
    is NaN where the forecaster gives none.
    """

    def __init__(
        self,
        history: History,
        panel: Panel,
        forecast: TradedForecast | None,
        volatility: Floats | None,
    ) -> None:
        gaps = np.diff(history.times.asi8[:TELLING_BARS])
        length = timedelta(microseconds=int(gaps.min())) if len(gaps) else timedelta(days=1)
        super().__init__(history, ExchangeZone.of(history), length)
        self._history = history
        self.symbol = symbol = history.symbol
        self.has_forecasts = forecast is not None
        self.timeframes: dict[str, BaseFeed] = {}
        """Its longer bars, by the names in `data.timeframes`."""
        self.leans = _lean_lines(history, forecast)
        """For each kind that is forecast, what a rule reads: above 0 to buy, below 0 to sell."""
        self.leading_kind = leading(self.leans)
        self.lean = self.leans[self.leading_kind]
        for line in self.leans.values():
            line._owner = self
        columns = {
            name: panel.values(symbol, name)
            for name in panel.columns
            if name not in BAR_COLUMNS and self._can_hold(name) and name in panel.bars[symbol]
        }
        lines = _lines(history, columns, forecast)
        if volatility is not None:
            lines["volatility"] = late_line("volatility", history, volatility)
        self._install(lines)

    def _can_hold(self, name: str) -> bool:
        """A column must not hide a method that backtrader calls."""
        return name in self.getlinealiases() or not hasattr(self.l, name)

    @property
    def is_member(self) -> bool:
        """Whether it may be bought: it is listed now, and in the universe."""
        return self._history.is_member

    @property
    def was_read_raw(self) -> bool:
        return super().was_read_raw or any(line.was_read_raw for line in self.leans.values())


def _lines(
    history: History, columns: dict[str, Floats], forecast: TradedForecast | None
) -> dict[str, Line]:
    """A column of the data that is named like a forecast line stands unless that is forecast."""
    if interest := [name for name in OPEN_INTEREST if name in columns]:
        columns = {"openinterest": columns[interest[0]]} | columns
    if forecast is not None:
        blanks = dict.fromkeys(FORECAST_LINES, _blank(history))
        columns = blanks | columns | _forecast_columns(history, forecast)
    missing = {"openinterest": NO_OPEN_INTEREST} | dict.fromkeys(FORECAST_LINES, NO_FORECASTER)
    missing["volatility"] = NO_VOLATILITY
    return {
        **{name: MissingLine(name, history, missing[name]) for name in missing.keys() - columns},
        **{name: late_line(name, history, values) for name, values in columns.items()},
        **{name: Line(name, history, getattr(history, name)) for name in BAR_COLUMNS},
        "datetime": Line("datetime", history, history.days),
    }


def _forecast_columns(history: History, forecast: TradedForecast) -> dict[str, Floats]:
    columns = dict(zip(INTERVAL_LINES, forecast.interval, strict=False))
    for kind, values in forecast.values.items():
        columns |= zip(kind.line_names, kind.lines(values, np.asarray(history.close)), strict=True)
    return columns


def _lean_lines(history: History, forecast: TradedForecast | None) -> dict[Kind, Line]:
    """There is always one, so that a rule need not ask whether the symbol is forecast."""
    default = leading(())
    if forecast is None:
        return {default: MissingLine(default.line_names[0], history, NO_FORECASTER)}
    given = forecast.values or {default: _blank(history)}
    return {kind: Line("lean", history, packed(kind.lean(given[kind]))) for kind in given}


def _blank(history: History) -> Floats:
    return np.full(len(history.days), np.nan)
