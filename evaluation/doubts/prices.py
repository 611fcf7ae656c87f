"""A good verdict must also hold without the prices that may be wrong."""

from abc import abstractmethod
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from foretest.core.arrays import Flags, Floats, Rows, frame_of, stretches
from foretest.core.kinds import Kind, leading_kind
from foretest.core.labels import HOLDING
from foretest.core.market.calendar import format_bar
from foretest.core.market.facts import Fact
from foretest.core.market.panel import BAR_COLUMNS, PRICE_COLUMNS, Market, Panel
from foretest.core.run import Record
from foretest.evaluation.backtests.curves import EquityCurve
from foretest.evaluation.backtests.metrics import per_equity
from foretest.evaluation.doubts import wrong_prices
from foretest.evaluation.doubts.base import Doubt


class _Found(NamedTuple):
    """A symbol's `Suspects`, by their rows among its bars."""

    jumped: Rows
    jumps: Floats
    opens: Rows


class _Prices(Doubt):
    mends = True
    """Whether the forecasts that it leaves are judged by other prices."""

    @staticmethod
    @abstractmethod
    def find(panel: Panel, symbol: str) -> wrong_prices.Suspects | None: ...

    def sways(self, kind: Kind) -> bool:
        return True

    def returns(self, curve: EquityCurve) -> Floats | None:
        if not self._found:
            return None
        times, gains = np.asarray(curve.bars["time"]), np.zeros(len(curve.equity))
        for symbol, own in self.fills_by_symbol(curve, self._found):
            stamps, amounts = self._gains(symbol, own)
            shown = (stamps >= times[0]) & (stamps <= times[-1])
            np.add.at(gains, times.searchsorted(stamps[shown]), amounts[shown])
        return per_equity(gains[1:], curve.equity)

    def reread(self, label: str) -> Record | None:
        """A volatility is not set against mended bars: its rivals would be spared the jumps that it
        had to follow."""
        own = self.forecasts_of(label)
        if not (self.sways(kind := leading_kind(own)) and self._found):
            return None
        panel, times = self.record.market.panel, own["time"].to_numpy()
        is_void = np.zeros(len(own), bool)
        for (symbol, step), rows in stretches(own, "symbol", "step"):
            if symbol in self._found:
                origins = panel.stamps(symbol).searchsorted(times[rows])
                is_void[rows] = self.voids(symbol, origins, step, kind)
        record = self.without(label, is_void)
        if not (self.mends and kind.is_traded):
            return record
        return replace(record or self.record, market=self._mended())

    def voids(self, symbol: str, origins: Rows, step: int, kind: Kind) -> Flags:
        """Where a bar's whole move is in doubt, no forecast of it counts, right or wrong."""
        close = self.record.market.panel.values(symbol, "close")
        void, jumps, _ = self._found[symbol]
        if kind.is_traded:
            void = void[jumps == close[void] - close[void - 1]]
        return void.searchsorted(origins + step, "right") > void.searchsorted(origins, "right")

    @property
    def example(self) -> str:
        """The largest jump, or else the first open."""
        panel, places = self.record.market.panel, []
        for symbol, found in self._found.items():
            sizes = np.abs(np.log1p(found.jumps / panel.values(symbol, "close")[found.jumped - 1]))
            row = found.jumped[sizes.argmax()] if len(sizes) else found.opens[0]
            places.append((sizes.max(initial=0), symbol, row))
        _, symbol, row = max(places, key=lambda place: place[0])
        return f"{symbol} on {format_bar(panel.stamps(symbol), row)}"

    @cached_property
    def _found(self) -> dict[str, _Found]:
        """Among the bars that were tested. A lifted price jumps by design."""
        panel, found = self.record.market.panel, {}
        hold = self.record.ledgers.get(HOLDING)
        begins = hold["equity"]["time"][0] if hold else panel.calendar[0].to_datetime64()
        for symbol in panel.in_turn(panel.symbols):
            if not (suspects := self.find(panel, symbol)):
                continue
            jumps, opens = suspects
            is_real = panel.fact(symbol, Fact.LIFT) == 0
            counts = (panel.stamps(symbol) > begins) & is_real & np.r_[False, is_real[:-1]]
            jumped, opened = np.flatnonzero(counts & (jumps != 0)), np.flatnonzero(counts & opens)
            if len(jumped) or len(opened):
                found[symbol] = _Found(jumped, jumps[jumped], opened)
        return found

    def _gains(self, symbol: str, fills: pd.DataFrame) -> tuple[np.ndarray, Floats]:
        """When, and in money: what its position made on the jumps, and its fills by the close."""
        panel, found = self.record.market.panel, self._found[symbol]
        stamps, times = panel.stamps(symbol), fills["time"].to_numpy()
        size, price, point, slippage = (
            fills[name].to_numpy() for name in ("size", "price", "point_value", "slippage")
        )
        held = np.r_[0.0, size.cumsum() * point][times.searchsorted(stamps[found.jumped])]
        moved = np.isin(times, stamps[found.opens])
        close = panel.values(symbol, "close")[stamps.searchsorted(times[moved])]
        traded = (size * point)[moved] * (close - price[moved]) + slippage[moved]
        return np.r_[stamps[found.jumped], times[moved]], np.r_[held * found.jumps, traded]

    def _mended(self) -> Market:
        """Without the jumps, and with the close in the place of each doubtful open."""
        market, panel = self.record.market, self.record.market.panel
        bars = {}
        for symbol in panel.symbols:
            own = {name: panel.values(symbol, name) for name in BAR_COLUMNS}
            if found := self._found.get(symbol):
                close, opening = own["close"], own["open"].copy()
                opening[found.opens] = close[found.opens]
                steps = np.ones(len(close))
                steps[found.jumped] += found.jumps / close[found.jumped - 1]
                own["open"], scale = opening, steps.cumprod()
                own |= {name: own[name] / scale for name in PRICE_COLUMNS}
            facts = {fact.value: panel.fact(symbol, fact) for fact in panel.facts}
            bars[symbol] = frame_of(own | facts, panel.times(symbol))
        return replace(market, panel=Panel.of(bars))


class BadPrices(_Prices):
    rests_on = "jumps that may be bad prices or splits"
    find = staticmethod(wrong_prices.bad_prices)

    @property
    def advice(self) -> str:
        return (
            f"it shows none without them. Check the bars, such as that of {self.example}, and mend "
            "any that are wrong. Only heavy volume shows that a jump was real: data.accept_jumps "
            "does not."
        )


class StaleOpens(_Prices):
    rests_on = "opens that only repeat the last close"
    find = staticmethod(wrong_prices.stale_opens)

    @property
    def advice(self) -> str:
        return (
            "it shows none if trades wait for the close of such bars, as that of "
            f"{self.example}. Test it on data with real opens."
        )

    def sways(self, kind: Kind) -> bool:
        """The others are judged by closes alone."""
        return kind.is_relative


class StaleCloses(_Prices):
    rests_on = "closes that only repeat the one before"
    find = staticmethod(wrong_prices.stale_closes)
    mends = False

    @property
    def advice(self) -> str:
        return (
            f"it shows none without the moves that follow them, as that of {self.example}. "
            "Remove the bars on which nothing traded."
        )

    def sways(self, kind: Kind) -> bool:
        """A volatility's rivals know of them already."""
        return kind.is_traded

    def voids(self, symbol: str, origins: Rows, step: int, kind: Kind) -> Flags:
        return wrong_prices.stood_still(self.record.market.panel, symbol)[origins]


class Bounce(_Prices):
    rests_on = "closes that may bounce between bid and ask"
    advice = "it shows none without the part that the next open takes back. Test it on mid prices."
    find = staticmethod(wrong_prices.bounce)

    def sways(self, kind: Kind) -> bool:
        """A ranking is tested from the next open anyway."""
        return kind.is_traded and not kind.is_relative

    def returns(self, curve: EquityCurve) -> None:
        """An order that is placed at such a close fills after it."""


class RollGaps(_Prices):
    rests_on = "gaps that may be rolls from one contract to the next"
    advice = "it shows none from open to close. Test it on back-adjusted prices."
    find = staticmethod(wrong_prices.roll_gaps)

    def sways(self, kind: Kind) -> bool:
        """Most gaps are real, and a volatility would be too high without them."""
        return kind.is_traded


class LateRanges(_Prices):
    rests_on = "highs and lows that may have come after the close"
    advice = "it shows none without the bars just before those that a note names for this."
    find = staticmethod(wrong_prices.late_ranges)
    mends = False
