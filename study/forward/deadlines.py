"""By when an entry must be written: before the next bar opens. All moments are in UTC."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from foretest.core.arrays import Floats
from foretest.core.forward import Timing
from foretest.core.market.calendar import is_intraday, trades_every_day
from foretest.core.market.facts import Fact
from foretest.core.market.instruments import Session
from foretest.core.market.panel import Panel
from foretest.evaluation.forward.gaps import has_opens

Times = NDArray[np.datetime64]

MINUTE = 60e6
DAY = 1440 * MINUTE
"""In microseconds, as `Panel.moments` counts."""
GRACE_SHARE, MOST_GRACE = 0.01, 10 * MINUTE
"""Where the next bar opens at the very close, a job still needs a moment. It gets this share of a
bar, in which too little happens for a verdict to be had from it."""
LONGEST_WAIT = 4 * DAY
"""After a close. A longer wait for the next bar may be a hole in the data."""
COINS_SESSION = "00:00-24:00 UTC"
EARLIEST_SESSION = "21:00-21:00 UTC"
"""That of any other market whose own is unknown. None opens sooner than currencies and Auckland."""
LONGEST_BLIND_WAIT = 240 * MINUTE
"""For a forecast of bars without opens, in which the gap cannot be told from the rest."""
PERIODS = {"W": 7, "M": 30, "Q": 91, "Y": 365}
"""In days."""
NO_ZONE = "The bars' stamps are read as UTC. If they are not, set data.timezone."
NO_SESSION = (
    "Where the session is unknown, the next bar is taken to open as early as any market's: at "
    "21:00 UTC the evening before, or a coin's at midnight. Give the real hours, as in "
    'instruments: {"*": {session: "09:30-16:00 America/New_York"}}.'
)


class Window(NamedTuple):
    """When something about a bar may be written."""

    opens: Floats
    closes: Floats
    deadline: Floats

    def timing(self, written: Times) -> NDArray[Any]:
        moments = _moments(written)
        timing = np.where(moments <= self.deadline, Timing.ON_TIME.value, Timing.LATE.value)
        return np.where(moments < self.opens, Timing.EARLY.value, timing)


class _Hours(NamedTuple):
    """Of a symbol's bars, and of one more: the next that is to be expected."""

    stamps: Floats
    opens: Floats
    closes: Floats


class Deadlines:
    def __init__(
        self, panel: Panel, sessions: Mapping[str, str], is_stamped_at_close: bool
    ) -> None:
        self._panel, self._sessions = panel, sessions
        self._is_stamped_at_close = is_stamped_at_close
        calendar = panel.calendar
        self._length = _usual_length(panel)
        self._grace = min(GRACE_SHARE * self._length, MOST_GRACE)
        self._has_clock = is_intraday(calendar) and self._length < 0.8 * DAY
        self._period = next(
            (name for name, days in PERIODS.items() if abs(self._length / DAY / days - 1) < 0.2), ""
        )
        self._stamps = calendar.append(pd.DatetimeIndex([self._next_stamp(calendar)])).as_unit("us")
        self._by_session: dict[str, tuple[Floats, Floats]] = {}
        self._hours = {symbol: self._hours_of(symbol) for symbol in panel.symbols}

    @property
    def assumption(self) -> str:
        """What had to be assumed about the bars' hours, if anything, and how to say otherwise."""
        if self._has_clock:
            return "" if self._has_zone else NO_ZONE
        return "" if self._sessions.keys() >= self._hours.keys() else NO_SESSION

    def of_forecasts(self, symbol: str, origins: Times) -> Window:
        """A forecast is due when its symbol's next bar opens."""
        hours, panel = self._hours[symbol], self._panel
        bars = hours.stamps[:-1].searchsorted(_moments(origins), "right") - 1
        closes, next_opens = hours.closes[bars], hours.opens[bars + 1]
        if not has_opens(panel.values(symbol, "open"), panel.values(symbol, "close")):
            next_opens = np.minimum(next_opens, closes + LONGEST_BLIND_WAIT)
        return Window(hours.opens[bars], closes, self._between(closes, next_opens))

    def of_entries(self, times: Times) -> Window:
        """An entry is due before an order in any symbol could fill."""
        moments, panel = _moments(times), self._panel
        seen = panel.last_closes[panel.calendar.searchsorted(times, "right") - 1]
        opens, fills = np.full((2, len(times)), np.inf)
        closes = np.full(len(times), -np.inf)
        for symbol, hours in self._hours.items():
            following = hours.stamps[:-1].searchsorted(moments, "right")
            has_begun, is_current = following > 0, hours.stamps[following - 1] == moments
            opens = np.where(is_current, np.minimum(opens, hours.opens[following - 1]), opens)
            closes = np.where(has_begun, np.maximum(closes, hours.closes[following - 1]), closes)
            fill = hours.opens[following]
            if not np.isnan(panel.fact(symbol, Fact.OPENS)[-1]):
                # The order waits out a bar that opened before the last close that it saw.
                later = np.r_[hours.opens[1:], hours.opens[-1] + self._length][following]
                fill = np.where(fill < seen, later, fill)
            has_ended = (following == len(hours.stamps) - 1) & ~is_current
            fills = np.where(has_ended, fills, np.minimum(fills, fill))
        opens = np.where(np.isinf(opens), moments, opens)
        return Window(opens, closes, self._between(closes, fills))

    @property
    def _has_zone(self) -> bool:
        return Fact.OFFSET in self._panel.facts

    def _between(self, close: Floats, next_open: Floats) -> Floats:
        # Stamps that may be on another clock must not leave a whole night in which to seem on time.
        longest = self._grace if self._has_clock and not self._has_zone else LONGEST_WAIT
        return np.asarray(close + np.clip(next_open - close, self._grace, longest))

    def _next_stamp(self, calendar: pd.DatetimeIndex) -> pd.Timestamp:
        if self._period:
            return (calendar[-1].to_period(self._period) + 1).start_time
        if self._has_clock or (calendar.day_of_week >= 5).any():
            return calendar[-1] + timedelta(microseconds=self._length)
        return calendar[-1] + pd.offsets.BusinessDay()

    def _hours_of(self, symbol: str) -> _Hours:
        own = self._panel.calendar_rows(symbol)
        rows = np.r_[own, own[-1] + 1]
        stamps = _moments(self._stamps.to_numpy())[rows]
        if self._has_clock and self._is_stamped_at_close:
            return _Hours(stamps, stamps - self._length, stamps)
        if self._has_clock:
            assumed = stamps, stamps + self._length
        else:
            is_coin = trades_every_day(self._panel.stamps(symbol))
            usual = COINS_SESSION if is_coin else EARLIEST_SESSION
            opens, closes = self._in_session(self._sessions.get(symbol, usual))
            assumed = opens[rows], closes[rows]
        known = (np.r_[self._panel.moments(symbol, f), np.nan] for f in (Fact.OPENS, Fact.CLOSES))
        return _Hours(
            stamps, *(np.where(np.isnan(a), b, a) for a, b in zip(known, assumed, strict=True))
        )

    def _in_session(self, hours: str) -> tuple[Floats, Floats]:
        """For each stamp. A week or a month spans its whole period, wherever it is stamped."""
        if hours not in self._by_session:
            session, periods = Session.parse(hours), self._stamps.to_period(self._period or "D")

            def at(days: pd.DatetimeIndex, clock: timedelta) -> Floats:
                wall = days.normalize() + clock
                local = wall.tz_localize(session.zone, ambiguous=False, nonexistent="shift_forward")
                return _moments(local.tz_convert(None).to_numpy())

            self._by_session[hours] = (
                at(periods.start_time, session.opens),
                at(periods.end_time, session.closes),
            )
        return self._by_session[hours]


def as_times(moments: Floats) -> Times:
    return moments.astype(np.int64).view("datetime64[us]")


def _moments(times: Times) -> Floats:
    return times.astype("datetime64[us]").view(np.int64).astype(float)


def _usual_length(panel: Panel) -> float:
    """All symbols' bars have one length, which shows best in the symbol that has the most."""
    gaps = np.diff(panel.times(max(panel.symbols, key=panel.size)).asi8)
    return float(np.quantile(gaps, 0.25, method="lower")) if len(gaps) else DAY
