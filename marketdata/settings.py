"""The `data:` block of a config. It imports no pandas, so that a config error comes quickly."""

import re
from datetime import date, datetime, time, timedelta
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from foretest.core.market.timeframes import MONTH, Timeframe
from foretest.core.settings import Moment, OneOrMore
from foretest.marketdata.extras.settings import Groups, Inputs, Universe
from foretest.marketdata.sources import Column, Files, Name
from foretest.tables.options import TableOptions

Role = Literal["time", "symbol", "open", "high", "low", "close", "adj_close", "volume"]
Interval = Literal["1m", "2m", "5m", "15m", "30m", "1h", "1d", "1wk", "1mo"]

_UNITS = {
    **dict.fromkeys(("s", "sec"), timedelta(seconds=1)),
    **dict.fromkeys(("m", "min"), timedelta(minutes=1)),
    **dict.fromkeys(("h", "H"), timedelta(hours=1)),
    **dict.fromkeys(("d", "D"), timedelta(days=1)),
    **dict.fromkeys(("w", "W", "wk"), timedelta(weeks=1)),
}


def bar_length(text: str) -> timedelta:
    """The length that `resample` spells."""
    spelled = re.fullmatch(r"([1-9]\d{0,4})? ?([a-zA-Z]+)", text)
    if spelled and spelled[2] in _UNITS:
        length = int(spelled[1] or 1) * _UNITS[spelled[2]]
        if length == timedelta(weeks=1) or not timedelta(days=1) % length:
            return length
    raise ValueError(
        f'"{text}" is not a bar length. Write 1d, 1w, or a part of a day such as 5m, 1h or 4h.'
    )


def _timeframe_length(text: str) -> timedelta:
    try:
        return MONTH if text == "1mo" else bar_length(text)
    except ValueError:
        raise ValueError(
            f'"{text}" is not a timeframe. Write 1d, 1w, 1mo, or a part of a day such as 15m or 4h.'
        ) from None


def _as_ratio(value: Any) -> Any:
    if isinstance(value, str) and (ratio := re.fullmatch(r"([\d.]+):([\d.]*[1-9][\d.]*)", value)):
        return float(ratio[1]) / float(ratio[2])
    return value


Names = Annotated[tuple[Name, ...], OneOrMore]
Ratio = Annotated[float, Field(ge=1e-6, le=1e6), BeforeValidator(_as_ratio)]
Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class DataSettings(TableOptions):
    """Where the bars come from, and how to read them."""

    files: Files | None = None
    """A path, a list of paths or globs, or a mapping from symbol to them. Later files win."""
    yahoo: Annotated[Names, Field(min_length=1)] | None = None
    """Tickers to fetch from Yahoo Finance."""
    sample: Literal["nasdaq", "sp500"] | None = None
    """A bundled index, daily from 1999 to 2018, without dividends."""
    symbols: Names = ()
    """Keep only these of the files' symbols. Default: all."""
    interval: Interval = "1d"
    """The bar length to ask Yahoo for."""
    start: Moment | None = None
    """The first date or time to keep."""
    end: Moment | None = None
    """The last date or time to keep, inclusive."""
    adjust: bool = True
    """Scale prices by the data's adjusted close, splits and dividends, so that each counts once."""
    resample: str | None = None
    """Join bars into longer ones: 1d, 1w, or a part of a day such as 5m or 1h."""
    stamped_at: Literal["open", "close"] = "open"
    """Whether an intraday bar's time is its start or its end, for `resample` and `timeframes`."""
    timeframes: Annotated[tuple[str, ...], OneOrMore] = ()
    """Longer bars of each symbol for your strategies to read, such as `[4h, 1d, 1w, 1mo]`."""
    keep_times: bool = False
    """Keep the time of day of daily bars, in place of giving each its exchange's date."""
    bars_per_year: Annotated[float, Field(gt=0, le=366 * 86_400_000)] | None = None
    """What annualises returns and Sharpe ratios. Default: measured from the bars."""
    splits: dict[Name, dict[Moment, Ratio]] = Field(default_factory=dict)
    """Splits to adjust for, as `{SYMBOL: {date: new shares per old}}`. 1 accepts a real jump."""
    dividends: dict[Name, dict[Moment, Amount]] = Field(default_factory=dict)
    """Cash a share, as `{SYMBOL: {ex-date: amount}}`, in place of the data's for that day."""
    renamed: dict[Name, Name] | None = None
    """Tickers that are one holding, as `{OLD: NEW}`. `{}` says that there are none."""
    accept_jumps: bool = False
    """Take every jump that looks like an unadjusted split as a real move."""
    inputs: Inputs = Field(default_factory=dict)
    """Series that are read and never traded, by name, such as `{cpi: {files: a.csv, lag: 45d}}`."""
    universe: Universe | None = None
    """A table of symbol, start and end: who is a member when. Default: every symbol, always."""
    groups: Groups | None = None
    """A table of symbol and group, such as its sector."""
    columns: dict[Role, Column | None] = Field(default_factory=dict)
    """Which column is which, by header or by number from 1, such as `{close: Settle}`.
    `null` says that there is none."""
    where: dict[Column, Annotated[tuple[Column, ...], OneOrMore, Field(min_length=1)]] = Field(
        default_factory=dict
    )
    """Read only the rows with these values in these columns, such as `{BOARDID: TQBR}`."""
    delisting_return: float | None = Field(default=None, ge=-1, le=10)
    """Earned on its last close when a held symbol's bars end for good. -0.3 loses 30%. Default: 0,
    but a good verdict must then also hold if all but plain takeovers were worthless."""

    key_prefix: ClassVar[str] = "data."

    def for_saved_bars(self, path: str) -> dict[str, Any]:
        """The block that reads these settings' bars back, unchanged, from a long table."""
        block: dict[str, Any] = {
            "files": [path],
            "adjust": False,
            "accept_jumps": True,
            "keep_times": True,
        }
        # Whatever the extra columns are called, and even if the volume is empty.
        block["columns"] = {role: role for role in ("time", "symbol", "volume")}
        if self.delisting_return is not None:
            block["delisting_return"] = self.delisting_return
        if self.timeframes:
            block["timeframes"] = list(self.timeframes)
            block["stamped_at"] = "close" if self.is_stamped_at_close else "open"
        return block | ({"bars_per_year": self.bars_per_year} if self.bars_per_year else {})

    def last_name(self, symbol: str) -> str:
        """What it is called after all its renames."""
        while self.renamed and symbol in self.renamed:
            symbol = self.renamed[symbol]
        return symbol

    def entries(self, setting: dict[str, dict[date, float]], symbol: str) -> dict[date, float]:
        """Its `splits` or its `dividends`, under any of its names."""
        names = [old for old in self.renamed or () if self.last_name(old) == symbol]
        return {
            day: each for name in (*names, symbol) for day, each in setting.get(name, {}).items()
        }

    @property
    def span(self) -> tuple[datetime, datetime]:
        """`start` and `end` as the first and the last instant to keep."""
        return _instant(self.start or date.min, time.min), _instant(self.end or date.max, time.max)

    @property
    def is_stamped_at_close(self) -> bool:
        """Of the loaded bars. `resample` stamps its own at their starts."""
        return self.stamped_at == "close" and not self.resample

    @property
    def longer_bars(self) -> tuple[Timeframe, ...]:
        return tuple(
            Timeframe(name, _timeframe_length(name), self.is_stamped_at_close)
            for name in self.timeframes
        )

    @field_validator("timeframes")
    @classmethod
    def _are_timeframes(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        if len(set(map(_timeframe_length, names))) < len(names):
            raise ValueError("a length is listed twice. Remove one.")
        return names

    @field_validator("resample")
    @classmethod
    def _is_a_bar_length(cls, text: str | None) -> str | None:
        if text is not None:
            bar_length(text)
        return text

    @field_validator("renamed")
    @classmethod
    def _has_no_circle(cls, renamed: dict[str, str] | None) -> dict[str, str] | None:
        try:
            TopologicalSorter({old: [new] for old, new in (renamed or {}).items()}).prepare()
        except CycleError as error:
            raise ValueError(
                f"{error.args[1][0]} is renamed to itself. Remove one entry."
            ) from None
        return renamed

    @field_validator("end")
    @classmethod
    def _follows_start(cls, end: date | None, info: ValidationInfo) -> date | None:
        start = info.data.get("start")
        if start and end and _instant(end, time.max) < _instant(start, time.min):
            raise ValueError(f"{end} is before start, {start}. Swap them.")
        return end

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        given = [name for name in ("files", "yahoo", "sample") if getattr(self, name) is not None]
        if len(given) != 1:
            found = " and ".join(given) or "none"
            raise ValueError(f"give exactly one of files, yahoo and sample, not {found}.")
        if self.interval != "1d" and not self.yahoo:
            raise ValueError("interval is only for yahoo. To lengthen a file's bars, use resample.")
        return self


def _instant(moment: date, time_of_day: time) -> datetime:
    return moment if isinstance(moment, datetime) else datetime.combine(moment, time_of_day)
