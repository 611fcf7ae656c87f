"""The columns of a feed, which show only the past."""

import array
import datetime as dt
from math import nan
from typing import Any, NoReturn, TypeAlias

import backtrader as bt
import numpy as np

from foretest.core.arrays import Floats
from foretest.core.errors import ConfigError, LookAheadError, RunError
from foretest.core.market.calendar import format_bar
from foretest.sim.bt.refusals import refused
from foretest.sim.bt.timelines import Clock, Timeline, packed

Values: TypeAlias = "array.array[float]"


class _BuiltDirectly(type(bt.LineBuffer)):  # type: ignore[misc]
    """backtrader's metaclass searches the stack for each line's owner, a dozen times a feed."""

    __call__ = type.__call__


class Line(bt.LineBuffer, metaclass=_BuiltDirectly):
    """A column of a feed. A later bar raises, and a bar before the first is NaN."""

    useislice = False
    extension = 0
    mode = bt.LineBuffer.UnBounded
    was_read_raw = False
    _owner: Any = None

    def __init__(self, name: str, cursor: Timeline | Clock, values: Values) -> None:
        self.name = name
        self._cursor = cursor
        self._values = values
        self.lines = [self]
        self.bindings: list[bt.LineBuffer] = []
        self._tz = None

    def __getitem__(self, ago: int) -> float:
        if ago > 0:
            raise self._look_ahead(ago)
        bar = self._cursor.bar + ago
        return self._values[bar] if bar >= 0 else self._before_first(ago)

    __setitem__ = set = refused(
        "Writing to a feed's line", "Keep the value in an attribute, or in a line of an indicator."
    )

    def __len__(self) -> int:
        return self._cursor.bar + 1

    @property
    def array(self) -> Values:
        """The future too, as backtrader's indicators need it. So each reading is noted."""
        self.was_read_raw = True
        return self._values

    def _all_values(self) -> Values:
        """For built-in code that is known to use each at its own bar."""
        return self._values

    @property
    def idx(self) -> int:
        return self._cursor.bar

    def get(self, ago: int = 0, size: int = 1) -> Values:
        if ago > 0:
            raise self._look_ahead(ago)
        end = self._cursor.bar + ago + 1
        return self._values[end - size : end] if end >= size > 0 else array.array("d")

    def datetime(self, ago: int = 0, tz: Any = None, naive: bool = True) -> dt.datetime:
        if self._cursor.bar < 0 and ago == 0 and self._values:  # for a log line in start()
            return bt.num2date(self._values[0], tz or self._tz, naive)  # type: ignore[no-any-return]
        if self._cursor.bar + ago < 0:
            raise RunError(
                f"The strategy asked for the time of a bar before {self._cursor.symbol}'s first. "
                "Check len(data) first."
            )
        moment: dt.datetime = bt.num2date(self[ago], tz=tz or self._tz, naive=naive)
        return moment

    def date(self, ago: int = 0, tz: Any = None, naive: bool = True) -> dt.date:
        return self.datetime(ago, tz, naive).date()

    def time(self, ago: int = 0, tz: Any = None, naive: bool = True) -> dt.time:
        return self.datetime(ago, tz, naive).time()

    def dt(self, ago: int = 0) -> int:
        return self.date(ago).toordinal()

    def home(self) -> None:
        """Only the clock moves the cursor."""

    def _before_first(self, ago: int) -> float:
        if ago < 0 and isinstance(cursor := self._cursor, Timeline):
            cursor.early_read = cursor.early_read or (self.name, ago)
        return nan

    def _look_ahead(self, ago: int) -> LookAheadError:
        bar, symbol = self._cursor.bar, self._cursor.symbol
        when = f"on {format_bar(self._cursor.times, bar)}" if bar >= 0 else "before any bar"
        return LookAheadError(
            f"The strategy read {self.name}[{ago}] of {symbol} {when}, which lies in the "
            f"future. [0] is the current bar and [-{ago}] an earlier one."
        )


class MissingLine(Line):
    """Stands in for a line that has no values. `why` follows "The strategy reads data.x, but"."""

    def __init__(self, name: str, timeline: Timeline, why: str) -> None:
        super().__init__(name, timeline, array.array("d"))
        self._why = why

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise ConfigError(f"The strategy reads data.{self.name}, but {self._why}")

    __getitem__ = get = _all_values = _refuse


def late_line(name: str, timeline: Timeline, values: Floats) -> Line:
    """Indicators of it start at its first value. An EMA that started on NaN would stay NaN."""
    line = Line(name, timeline, packed(values))
    is_known = np.isfinite(values)
    line.updateminperiod(1 + (int(is_known.argmax()) if is_known.any() else len(values)))
    return line
