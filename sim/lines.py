"""backtrader lines that show only the past, and that advance together at no cost."""

import array
import datetime as dt
import sys
from math import nan
from typing import Any, NoReturn, TypeAlias

import backtrader as bt

from foretest.core.calendar import format_time
from foretest.core.errors import ConfigError, LookAheadError, RunError
from foretest.sim.tape import Clock, Tape

Values: TypeAlias = "array.array[float]"


class Line(bt.LineBuffer):
    """A column of a feed. A later bar raises, and a bar before the first is NaN."""

    useislice = False
    extension = 0
    mode = bt.LineBuffer.UnBounded
    was_read_raw = False

    def __init__(self, name: str, cursor: Tape | Clock, values: Values) -> None:
        self.name = name
        self.cursor = cursor
        self._values = values
        self.lines = [self]
        self.bindings: list[bt.LineBuffer] = []
        self._tz = None

    def __getitem__(self, ago: int) -> float:
        if ago > 0:
            raise self._look_ahead(ago)
        bar = self.cursor.bar + ago
        return self._values[bar] if bar >= 0 else nan

    def __len__(self) -> int:
        return self.cursor.bar + 1

    @property
    def array(self) -> Values:
        """The future too, as backtrader's indicators need it. Any other reader is noted."""
        reader = sys._getframe(1).f_globals.get("__name__", "")
        self.was_read_raw |= not reader.startswith("backtrader.")
        return self._values

    @property
    def idx(self) -> int:
        return self.cursor.bar

    def get(self, ago: int = 0, size: int = 1) -> Values:
        if ago > 0:
            raise self._look_ahead(ago)
        end = self.cursor.bar + ago + 1
        return self._values[end - size : end] if end >= size else array.array("d")

    def datetime(self, ago: int = 0, tz: Any = None, naive: bool = True) -> dt.datetime:
        if self.cursor.bar < 0 and ago == 0 and self._values:  # for a log line in start()
            return bt.num2date(self._values[0])  # type: ignore[no-any-return]
        if self.cursor.bar + ago < 0:
            raise RunError(
                f"The strategy asked for the time of a bar before {self.cursor.symbol}'s first. "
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
        """Only the engine moves the cursor."""

    def _look_ahead(self, ago: int) -> LookAheadError:
        bar, symbol = self.cursor.bar, self.cursor.symbol
        when = f"on {format_time(self.cursor.times[bar])}" if bar >= 0 else "before any bar"
        return LookAheadError(
            f"The strategy read {self.name}[{ago}] of {symbol} {when}, which lies in the "
            f"future. [0] is the current bar and [-{ago}] an earlier one."
        )


class MissingLine(Line):
    """Stands in for a forecast line where there is no forecaster."""

    def __init__(self, name: str, tape: Tape) -> None:
        super().__init__(name, tape, array.array("d"))

    def __getitem__(self, ago: int) -> float:
        self._refuse()

    def get(self, ago: int = 0, size: int = 1) -> Values:
        self._refuse()

    def _refuse(self) -> NoReturn:
        raise ConfigError(
            f"The strategy reads data.{self.name}, but the study has no forecaster. "
            "Add one under `forecasters`."
        )
