"""A ticker that ends where another begins may be one holding under two names."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from foretest.core.errors import DataError, Note
from foretest.core.market.calendar import format_bar
from foretest.core.market.panel import union_calendar
from foretest.marketdata.actions.evidence import noise_of, quoted
from foretest.marketdata.cleaning import OFFSET
from foretest.marketdata.settings import DataSettings

NEAR = 20
"""So many bars on each side of the change show a symbol's usual move and volume."""
LONGEST_PAUSE = 3
"""In bars of the other symbols."""


def join_renamed(
    bars: Mapping[str, pd.DataFrame],
    identified: set[str],
    settings: DataSettings,
    notes: list[Note],
) -> dict[str, pd.DataFrame]:
    """Only those that the user lists. In a wide universe, some pairs look alike by chance."""
    names = defaultdict(list)
    for symbol in bars:
        names[settings.last_name(symbol)].append(symbol)
    joined = {
        symbol: _as_one(symbol, {name: bars[name] for name in own}, notes)
        for symbol, own in names.items()
    }
    pairs = [pair for pair in _likely_renames(joined) if not identified.issuperset(pair)]
    if pairs and settings.renamed is None and not settings.accept_jumps:
        raise _refusal(pairs, joined)
    for old, new in pairs:
        text = f"It may have become {new}. {_facts(joined[old], joined[new])}"
        notes.append(Note(old, f"{text} They were kept apart, as data.renamed does not list them."))
    return joined


def _as_one(symbol: str, named: dict[str, pd.DataFrame], notes: list[Note]) -> pd.DataFrame:
    *former, last = sorted(named, key=lambda name: (name == symbol, named[name].index[0]))
    bars = named[last]
    for name in reversed(former):
        old, start = named[name], format_bar(bars.index, 0)
        earlier = old[old.index < bars.index[0]]
        if earlier.empty:
            raise DataError(
                f"data.renamed: {name} has no bar before those of {symbol} begin, on {start}. "
                "Write the old name first, as in {OLD: NEW}."
            )
        if len(old) > len(earlier) + 1:
            notes.append(Note(symbol, f"Left out the bars of its old name, {name}, from {start}."))
        if (OFFSET in old) != (OFFSET in bars):
            raise DataError(
                f"data.renamed: only one of {name} and {symbol} says its time zone. "
                "Set data.timezone."
            )
        if "adj_close" in earlier or "adj_close" in bars:
            # Each name's adjusted close may end at its own last price.
            link = _adjustment(bars, 0) / _adjustment(earlier, -1)
            earlier = earlier.assign(adj_close=earlier.get("adj_close", earlier["close"]) * link)
            earlier = earlier.drop(columns="adj_volume", errors="ignore")
            bars = bars.assign(adj_close=bars.get("adj_close", bars["close"]))
        bars = pd.concat([earlier, bars])
    return bars


def _adjustment(bars: pd.DataFrame, row: int) -> float:
    ratios = (bars.get("adj_close", bars["close"]) / bars["close"]).dropna()
    return float(ratios.iloc[row]) if len(ratios) else 1.0


def _likely_renames(bars: Mapping[str, pd.DataFrame]) -> Iterator[tuple[str, str]]:
    """The closest pairs first, and no name in two."""
    firsts, lasts = (np.array([each.index.asi8[at] for each in bars.values()]) for at in (0, -1))
    if firsts.max() < lasts.min():
        return
    calendar, symbols = union_calendar(bars).asi8, list(bars)
    starts, ends = np.searchsorted(calendar, firsts), np.searchsorted(calendar, lasts)
    opens = np.array([each["open"].iloc[0] for each in bars.values()])
    found = []
    for old in np.flatnonzero(ends < len(calendar) - 1):
        pauses = starts - ends[old] - 1
        follows = (pauses >= -1) & (pauses <= LONGEST_PAUSE) & (starts > starts[old])
        gaps = np.abs(np.log(opens / bars[symbols[old]]["close"].iloc[-1]))
        found += [
            (gaps[new], symbols[old], symbols[new])
            for new in np.flatnonzero(follows & (gaps < 0.15) & (ends > ends[old]))
            if _carries_on(bars[symbols[old]], bars[symbols[new]], gaps[new])
        ]
    ended, begun = set(), set()
    for _, old_name, new_name in sorted(found):
        if old_name not in ended and new_name not in begun:
            ended.add(old_name)
            begun.add(new_name)
            yield old_name, new_name


def _carries_on(old: pd.DataFrame, new: pd.DataFrame, gap: float) -> bool:
    if min(len(old), len(new)) < 2:
        return False
    if old.index[-1] == new.index[0]:
        return bool(np.isclose(old["close"].iloc[-1], new["close"].iloc[0], rtol=1e-4))
    usual_move = noise_of(np.diff(np.log(old["close"].to_numpy()[-NEAR:])))
    shift = _volume_shift(old, new)
    return bool(gap < 4 * usual_move and not (shift < 1 / 4 or shift > 4))


def _volume_shift(old: pd.DataFrame, new: pd.DataFrame) -> float:
    earlier, later = old["volume"].iloc[-NEAR:], new["volume"].iloc[:NEAR]
    return float(later[later > 0].median() / earlier[earlier > 0].median())


def _facts(old: pd.DataFrame, new: pd.DataFrame) -> str:
    shift = _volume_shift(old, new)
    volume = "" if np.isnan(shift) else f", with {shift:.2g} times the volume"
    return (
        f"One ends at {old['close'].iloc[-1]:g} on {format_bar(old.index, -1)}, and the other "
        f"begins at {new['open'].iloc[0]:g} on {format_bar(new.index, 0)}{volume}."
    )


def _refusal(pairs: list[tuple[str, str]], bars: Mapping[str, pd.DataFrame]) -> DataError:
    lines = [
        "A ticker may have been renamed. To join two names into one holding, paste this block "
        "into the config, less any pair that is a coincidence. If all are, set data.renamed: {}.",
        "",
        "data:",
        "  renamed:",
    ]
    for old, new in pairs:
        lines += [f"    # {_facts(bars[old], bars[new])}", f"    {quoted(old)}: {quoted(new)}"]
    return DataError("\n".join(lines))
