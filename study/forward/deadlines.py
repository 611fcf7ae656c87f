"""By when an entry must be written: before the next bar opens. All moments are in UTC."""

from datetime import timedelta
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from foretest.core.arrays import Flags, Floats
from foretest.core.forward import Timing
from foretest.core.market.calendar import is_intraday, trades_every_day
from foretest.core.market.facts import Fact
from foretest.core.market.instruments import Session
from foretest.core.market.panel import Market
from foretest.evaluation.forward.gaps import has_real_open, shows_gaps
from foretest.marketdata.timing import whole_period

Times = NDArray[np.datetime64]

MINUTE = 60e6
DAY = 1440 * MINUTE
"""In microseconds, as `Panel.moments` counts."""
GRACE_SHARE, MOST_GRACE = 0.01, 10 * MINUTE
"""Where the next bar opens at the very close, a job still needs a moment: this share of a bar."""
LONGEST_WAIT = 4 * DAY
"""After a close. A longer wait for the next bar may be a hole in the data."""
COINS_SESSION, OTHER_SESSION = "00:00-24:00 UTC", "21:00-21:00 UTC"
"""Guesses, by which entries are marked as late, but on which no verdict may rest."""
NO_ZONE = (
    "There can be no verdict until the bars' time zone is known, since it decides when an entry "
    "is due. Set data.timezone, such as UTC."
)
NO_SESSION = (
    "There can be no verdict until every symbol's session is known, since it decides when an entry "
    'is due. Give it, as in instruments: {"*": {session: "09:30-16:00 America/New_York"}}.'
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
    def __init__(self, market: Market, is_stamped_at_close: bool) -> None:
        self._panel, self._sessions, self._has_zone = market.panel, market.sessions, market.is_utc
        self._is_stamped_at_close = is_stamped_at_close
        panel, calendar = market.panel, market.calendar
        # All symbols' bars have one length, which shows best in the symbol that has the most.
        longest = panel.times(max(panel.symbols, key=panel.size))
        self._length, self._period = _usual_length(longest), whole_period(longest)
        self._grace = min(GRACE_SHARE * self._length, MOST_GRACE)
        self._has_clock = is_intraday(calendar) and self._length < 0.8 * DAY
        self._stamps = calendar.append(pd.DatetimeIndex([self._next_stamp(calendar)])).as_unit("us")
        self._by_session: dict[str, tuple[Floats, Floats]] = {}
        self._hours = {symbol: self._hours_of(symbol) for symbol in panel.symbols}

    @property
    def unknown_hours(self) -> str:
        """How to give the bars' hours, if they had to be guessed. The next bar may then have been
        under way for any time when an entry was written."""
        if self._has_clock:
            return "" if self._has_zone else NO_ZONE
        return "" if self._sessions.keys() >= self._hours.keys() else NO_SESSION

    def of_forecasts(self, symbol: str, origins: Times, is_ranking: Flags) -> Window:
        """A forecast is due when its symbol's next bar opens, as it must hold from there. If that
        price is not known, it is due at once. But a ranking must then hold from the next close."""
        hours = self._hours[symbol]
        bars = hours.stamps[:-1].searchsorted(_moments(origins), "right") - 1
        closes, next_opens = hours.closes[bars], hours.opens[bars + 1]
        if not shows_gaps(has_real_open(self._panel, symbol)):
            next_opens = np.where(is_ranking, next_opens, closes)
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

    def _between(self, close: Floats, next_open: Floats) -> Floats:
        return np.asarray(close + np.clip(next_open - close, self._grace, LONGEST_WAIT))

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
            usual = COINS_SESSION if is_coin else OTHER_SESSION
            opens, closes = self._in_session(self._sessions.get(symbol, usual))
            assumed = opens[rows], closes[rows]
        known = (np.r_[self._panel.moments(symbol, f), np.nan] for f in (Fact.OPENS, Fact.CLOSES))
        return _Hours(
            stamps, *(np.where(np.isnan(a), b, a) for a, b in zip(known, assumed, strict=True))
        )

    def _in_session(self, hours: str) -> tuple[Floats, Floats]:
        """For each stamp. Any other long bar than a whole period may end on its stamp."""
        if hours not in self._by_session:
            session, periods = Session.parse(hours), self._stamps.to_period(self._period or "D")
            firsts = periods.start_time
            if not self._period and self._length > 1.5 * DAY:
                firsts = (firsts[:-1] + timedelta(days=1)).insert(0, firsts[0])

            def at(days: pd.DatetimeIndex, clock: timedelta) -> Floats:
                wall = days.normalize() + clock
                local = wall.tz_localize(session.zone, ambiguous=False, nonexistent="shift_forward")
                return _moments(local.tz_convert(None).to_numpy())

            self._by_session[hours] = (
                at(firsts, session.opens),
                at(periods.end_time, session.closes),
            )
        return self._by_session[hours]


def as_times(moments: Floats) -> Times:
    return moments.astype(np.int64).view("datetime64[us]")


def _moments(times: Times) -> Floats:
    return times.astype("datetime64[us]").view(np.int64).astype(float)


def _usual_length(times: pd.DatetimeIndex) -> float:
    gaps = np.diff(times.asi8)
    return float(np.quantile(gaps, 0.25, method="lower")) if len(gaps) else DAY
