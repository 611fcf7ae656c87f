"""When each bar opens and closes, so that no symbol's bar shows another's future.

All symbols' bars have one length. Their stamps are then in the order of their closes, and the
calendar can serve every later stage. Only an order needs more: a bar may have opened before the
last close that the order saw, and `Fact.OPENS` and `Fact.CLOSES` say so.
"""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from foretest.core.arrays import Floats, Microseconds
from foretest.core.errors import DataError, Note
from foretest.core.market.calendar import format_bar, format_time, is_intraday
from foretest.core.market.facts import Fact
from foretest.core.market.instruments import Session
from foretest.core.market.panel import Bars, Panel, union_calendar
from foretest.marketdata.cleaning import OFFSET
from foretest.marketdata.resampling import spoken
from foretest.marketdata.settings import DataSettings, bar_length
from foretest.marketdata.yahoo import periods as yahoo
from foretest.tables.zones import DAY

SECOND = 10**6
STRETCH = 40
"""So many gaps in a row show a steady pace. A symbol that only trades seldom has none."""
LONGER = 1.15
"""Times another pace. Months differ by less than this, and so do uneven stamps."""
PERIODS = {"W": 7, "M": 30.4, "Q": 91.3, "Y": 365.25}
"""In days."""


def ready_for_timing(bars: Bars, sessions: Mapping[str, str], settings: DataSettings) -> Bars:
    """Before resampling, from which a long bar takes the times of its first and last short ones."""
    if len(bars) < 2:
        return bars
    _check_zones(bars)
    if settings.resample:
        for symbol, each in bars.items():
            _check_ends_known(symbol, each.index)
            _check_short_enough(symbol, each.index.asi8, settings.resample)
    else:
        _check_lengths(bars)
    if not (settings.resample or settings.interval in yahoo.PERIODS):
        return bars
    return {s: _short_bars(each, sessions.get(s), settings) for s, each in bars.items()}


def _short_bars(bars: pd.DataFrame, session: str | None, settings: DataSettings) -> pd.DataFrame:
    if Fact.OPENS in bars or len(bars) < 2:
        return bars
    if not is_intraday(bars.index):
        return _in_session(bars, session) if _is_daily(bars.index) else bars
    length = float(np.diff(bars.index.asi8).min())
    opens = -length if settings.stamped_at == "close" else 0.0
    return _with_times(bars, opens, opens + length)


def _check_ends_known(symbol: str, times: pd.DatetimeIndex) -> None:
    if _period_of(times):
        is_unclear = _is_unclear(_usual_place(times, "W"), "W")
    else:
        is_unclear = len(times) > STRETCH and np.diff(times.asi8).min() >= 2 * DAY
    if is_unclear:
        raise DataError(
            f"The bars of {symbol} are several days long, and their stamps may be their starts or "
            "their ends, so they cannot be matched with shorter ones. Give its daily bars, or "
            "leave it out."
        )


def _check_short_enough(symbol: str, times: Microseconds, resample: str) -> None:
    """A file may begin with longer bars. If it has no others, resampling refuses it."""
    length = bar_length(resample).total_seconds() * SECOND
    if len(times) <= STRETCH or np.diff(times).min() > length:
        return
    stretches = _stretches(times)
    for stretch in stretches[np.median(np.diff(stretches), axis=1) >= _longer_than(length)]:
        if _is_steady(np.diff(stretch), length):
            raise DataError(
                f"data.resample: the bars of {symbol} come {_pace(stretch)}, so they cannot make "
                f"bars of {resample}. Leave it out, or {_how_to_match(stretch)}."
            )


def _check_zones(bars: Bars) -> None:
    zoned = {OFFSET in each: symbol for symbol, each in bars.items() if is_intraday(each.index)}
    if len(zoned) > 1:
        raise DataError(
            f"The times of {zoned[True]} have a zone, but those of {zoned[False]} do not. "
            f"Set data.timezone to the zone of {zoned[False]}."
        )


def _check_lengths(bars: Bars) -> None:
    """A long bar is stamped at one moment, while the short ones within it come and go."""
    times = {symbol: each.index.asi8 for symbol, each in bars.items() if len(each) > 2}
    paces = {symbol: np.median(np.diff(_stretches(own)), axis=1) for symbol, own in times.items()}
    if not paces:
        return
    short, calendar = min(paces, key=lambda symbol: paces[symbol].min()), union_calendar(bars).asi8
    finest = paces[short].min()
    for symbol, own in times.items():
        for stretch in _stretches(own)[paces[symbol] >= _longer_than(finest)]:
            rows = np.ptp(calendar.searchsorted(stretch[[0, -1]]))
            is_among_finer = rows >= 1.5 * (len(stretch) - 1) or _is_finer(times[short], stretch)
            if is_among_finer and symbol != short and _is_steady(np.diff(stretch), finest):
                raise DataError(
                    f"The bars of {short} come every {spoken(int(finest))}, but those of {symbol} "
                    f"{_pace(stretch)}, so one would show the other's future. Leave one out, or "
                    f"{_how_to_match(stretch)}. A series that is only to be read, such as a price "
                    "index, belongs in data.inputs. For a strategy to read longer bars of a "
                    "symbol, give only its short ones, and set data.timeframes, such as [1d]."
                )


def _longer_than(pace: float) -> float:
    """A round length is exact, so 65 minutes are not taken for an hour."""
    is_round = pace < DAY and not pace % (5 * 60 * SECOND)
    return pace * (1.03 if is_round else LONGER)


def _pace(stretch: Microseconds) -> str:
    first = format_bar(stretch.view("datetime64[us]"), 0)
    return f"every {spoken(int(np.median(np.diff(stretch))))} from {first}"


def _how_to_match(long_bars: Microseconds) -> str:
    gap = np.median(np.diff(long_bars))
    if gap > 8 * DAY or 1.5 * DAY < gap < 6 * DAY:
        return "give both at one length"
    hours = next(h for h in (1, 2, 4, 6, 12, 24, np.inf) if h * DAY / 24 >= gap)
    return f"set data.resample: {'1w' if gap > 4 * DAY else '1d' if hours >= 24 else f'{hours}h'}"


def _stretches(times: Microseconds) -> Microseconds:
    """A row for each. The last reaches back, so that it is as long as the others."""
    gaps = min(STRETCH, len(times) - 1)
    starts = np.minimum(np.arange(0, len(times) - 1, gaps), len(times) - 1 - gaps)
    return times[starts[:, None] + np.arange(gaps + 1)]


def _is_finer(times: Microseconds, stretch: Microseconds) -> bool:
    inside = times[slice(*times.searchsorted(stretch[[0, -1]]))]
    pace = np.median(np.diff(stretch))
    return len(inside) > 2 and pace >= _longer_than(np.median(np.diff(inside)))


def _is_steady(gaps: Microseconds, finest: float) -> bool:
    if len(gaps) < STRETCH:
        return bool(gaps.min() >= _longer_than(finest))
    alike = np.abs(gaps / np.median(gaps) - 1) < 0.15
    return bool(alike.mean() >= 0.75 or np.gcd.reduce(gaps) >= _longer_than(finest))


def timed(bars: Bars, sessions: Mapping[str, str], notes: list[Note]) -> dict[str, pd.DataFrame]:
    """With the facts of time, where bars can overlap. A file's own are believed."""
    longest = max((each.index for each in bars.values()), key=len)
    if len(bars) < 2 or len(longest) < 2:
        return dict(bars)
    calendar = union_calendar(bars)
    if not is_intraday(calendar) and _is_daily(longest):
        return {symbol: _in_session(each, sessions.get(symbol)) for symbol, each in bars.items()}
    if any(Fact.OPENS in each for each in bars.values()):
        return dict(bars)
    if period := _period_of(longest):
        return _one_bar_a_period(bars, period, notes)
    return _by_length(bars, calendar)


def overlap_notes(panel: Panel) -> Iterator[Note]:
    for symbol in panel.symbols if Fact.OPENS in panel.facts else ():
        seen = np.r_[np.nan, panel.last_closes][panel.calendar_rows(symbol)]
        if (panel.moments(symbol, Fact.OPENS) < seen).any():
            text = (
                "Its bars open before other symbols' have closed. An order waits for the first "
                "open after every close that it could have seen."
            )
            yield Note(symbol, text)


def _with_times(bars: pd.DataFrame, opens: Floats | float, closes: Floats | float) -> pd.DataFrame:
    """Both are microseconds after the stamps."""
    return bars.assign(**{Fact.OPENS.value: opens / SECOND, Fact.CLOSES.value: closes / SECOND})


def _is_daily(times: pd.DatetimeIndex) -> bool:
    return not is_intraday(times) and np.median(np.diff(times.asi8)) < 5 * DAY


def _in_session(bars: pd.DataFrame, hours: str | None) -> pd.DataFrame:
    if not hours:
        return bars
    session = Session.parse(hours)

    def after_stamps(clock: pd.Timedelta) -> Floats:
        wall = bars.index + clock
        local = wall.tz_localize(session.zone, ambiguous=False, nonexistent="shift_forward")
        return np.asarray(local.as_unit("us").asi8 - bars.index.asi8, dtype=float)

    return _with_times(bars, after_stamps(session.opens), after_stamps(session.closes))


def _by_length(bars: Bars, calendar: pd.DatetimeIndex) -> dict[str, pd.DataFrame]:
    """A bar lasts the usual length, or until its own next bar opens."""
    times = {symbol: each.index.asi8 for symbol, each in bars.items()}
    length = max(_usual_lengths([own for own in times.values() if len(own) > 1]))
    if np.diff(calendar.asi8).min() >= length:
        return dict(bars)
    return {
        symbol: _with_times(bars[symbol], 0, np.diff(own, append=np.inf).clip(max=length))
        for symbol, own in times.items()
    }


def _usual_lengths(times: list[Microseconds]) -> Iterator[int]:
    """That of the symbol that trades most often, and any longer pace that is kept up."""
    yield (finest := min(int(np.quantile(np.diff(own), 0.25, method="lower")) for own in times))
    for own in times:
        gaps = np.diff(_stretches(own))
        for slower in gaps[np.median(gaps, axis=1) > finest]:
            if len(slower) == STRETCH and _is_steady(slower, finest):
                yield int(np.quantile(slower, 0.25, method="lower"))


def _period_of(times: pd.DatetimeIndex) -> str | None:
    """The calendar's period that dated bars come once in, if it is a week or longer."""
    if len(times) < 3 or is_intraday(times):
        return None
    days = np.median(np.diff(times.asi8)) / DAY
    return next((period for period, usual in PERIODS.items() if abs(days / usual - 1) < 0.15), None)


def whole_period(times: pd.DatetimeIndex) -> str | None:
    """That period, if the stamps show that each bar covers one from its start to its end."""
    period = _period_of(times)
    return period if period and not _is_unclear(_usual_place(times, period), period) else None


def _usual_place(times: pd.DatetimeIndex, period: str) -> float:
    """How many days into their periods the stamps are."""
    return float(np.median((times - times.to_period(period).start_time).days))


def _is_unclear(place: float, period: str) -> bool:
    """A Sunday or a Wednesday may end one week or begin the next, and so may a month's middle."""
    return place in (1, 2, 3, 6) if period == "W" else 4 < place < PERIODS[period] - 5


def _one_bar_a_period(bars: Bars, period: str, notes: list[Note]) -> dict[str, pd.DataFrame]:
    """Vendors stamp a week at its start or at its end. Each takes the latest stamp that it got.

    A stamp that may be either is taken to close in the next period, and to open as early as if it
    were an end.
    """
    places = {symbol: _usual_place(each.index, period) for symbol, each in bars.items()}
    is_mixed = np.ptp(list(places.values())) >= (1 if period == "W" else 4)
    unclear = {symbol for symbol, at in places.items() if is_mixed and _is_unclear(at, period)}
    periods = {
        symbol: each.index.to_period(period) + int(symbol in unclear)
        for symbol, each in bars.items()
    }
    stamps = pd.concat(each.index.to_series(periods[symbol]) for symbol, each in bars.items())
    latest = stamps.groupby(level=0).max()
    if not unclear and len(union_calendar(bars)) == len(latest):
        return dict(bars)
    moved = {}
    for symbol, each in bars.items():
        _require_one_a_period(symbol, each.index, periods[symbol])
        times = pd.DatetimeIndex(latest[periods[symbol]], name="time")
        if not times.equals(each.index):
            notes.append(Note(symbol, _moved_note(symbol in unclear)))
        moved[symbol] = each.set_axis(times)
        if unclear:
            back = 0 if symbol not in unclear else 1 if (period, places[symbol]) == ("W", 6) else 2
            edges = (periods[symbol] - back, periods[symbol] + 1)
            opens, closes = (e.start_time.as_unit("us").asi8 - times.asi8 for e in edges)
            moved[symbol] = _with_times(moved[symbol], opens, closes)
    return moved


def _require_one_a_period(symbol: str, times: pd.DatetimeIndex, periods: pd.PeriodIndex) -> None:
    if (twice := periods.duplicated()).any():
        second = times[twice.argmax()]
        raise DataError(
            f"{symbol} has a second bar within one period on {format_time(second)}, so its bars "
            "cannot be matched with the other symbols'. If it is an unfinished last bar, set "
            f"data.end: {format_time(second - pd.Timedelta(days=1))}. Otherwise remove it."
        )


def _moved_note(is_unclear: bool) -> str:
    if is_unclear:
        return (
            "Its stamps may be the starts of its bars or their ends. To be safe, each bar is taken "
            "to close in the following period, and orders wait longer."
        )
    return "Its bars take the stamps that other symbols give to the same weeks or months."
