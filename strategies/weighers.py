"""The logic of the built-in rules. They read a forecast as its lean, and so trade any kind. NaN is
flat. Each table has a row a decision and a column a member."""

from collections.abc import Container, Iterator
from math import copysign
from typing import Any

import numpy as np

from foretest.core.arrays import Flags, Floats, Rows
from foretest.core.errors import ConfigError
from foretest.core.kinds import DECIMALS, DIRECTION, Kind, leading
from foretest.core.market.facts import Fact
from foretest.core.market.panel import Panel
from foretest.sim.engine.sizing import DUST
from foretest.sim.venue.outlook import Outlook
from foretest.sim.venue.venue import Desk
from foretest.strategies.batch import Weigher
from foretest.strategies.ranking import buckets, counts, cross_sections, highest, kept, standings

SMALLEST_TRADE = 0.05
"""As a share of the holding. To resize hundreds of holdings by a hair each would cost more in
minimum commissions, and in undoing their overnight moves, than any index fund pays."""


class EachAlone(Weigher):
    """Each member gets its signal's part of an equal share."""

    def kind_read(self, settings: Any, kinds: Container[Kind], leader: Kind) -> Kind | None:
        """Of a symbol that has those. None to read its standing among the others."""
        return None if self.outlook.is_relative else leader

    def signals(self, settings: Any, kind: Kind | None, leans: Any) -> Any:
        """For a table of leans, or for one."""
        raise NotImplementedError

    def standings(self, rows: Rows, members: Rows) -> Floats:
        return standings(cross_sections(self.outlook.rivalling_leans, rows, members))

    def weights(self, settings: Any, rows: Rows, members: Rows) -> Floats:
        signals: Any = None
        for kinds, has_them in self.outlook.symbols_by_kinds.items():
            if (kind := self.kind_read(settings, kinds, leading(kinds))) is None:
                leans = self.standings(rows, members)
            else:
                leans = cross_sections(self.outlook.leans(kind), rows, members)
            own = self.signals(settings, kind, leans)
            signals = own if signals is None else np.where(has_them[members], own, signals)
        return np.asarray(signals / len(members))


class Threshold(EachAlone):
    def kind_read(self, settings: Any, kinds: Container[Kind], leader: Kind) -> Kind | None:
        if settings.probability and DIRECTION in kinds:
            return DIRECTION
        return None if self.outlook.is_relative else leader

    def signals(self, settings: Any, kind: Kind | None, leans: Any) -> Any:
        probability = settings.probability or 0.5
        if kind is None:
            hurdle = round(2 * probability - 1, DECIMALS)
        else:
            hurdle = kind.lean_at(settings.threshold_bps, probability)
        longs = 1.0 * (leans > hurdle)
        return longs - (leans < -hurdle) if settings.short else longs


class Proportional(EachAlone):
    def signals(self, settings: Any, kind: Kind | None, leans: Any) -> Any:
        full = kind.lean_at(settings.full_size_bps, settings.full_size_probability) if kind else 1.0
        sizes = np.fmin(np.fmax(leans / full, -1.0 if settings.short else 0.0), 1.0)
        return sizes * (leans == leans)


class TopK(Weigher):
    def weights(self, settings: Any, rows: Rows, members: Rows) -> Floats:
        by_name = self.desk.venue.alphabetical_places[members].argsort()
        leans = cross_sections(self.outlook.rivalling_leans, rows, members[by_name])
        weights, k = np.empty_like(leans), min(settings.k, len(members))
        is_relative = self.outlook.is_relative
        if settings.short:
            places, weight = (
                np.minimum(k, counts(leans) // 2),
                0.5 / max(min(k, len(members) // 2), 1),
            )
            shorts = highest(-leans[:, ::-1], places, is_relative)[:, ::-1]
            weights[:, by_name] = weight * highest(leans, places, is_relative) - weight * shorts
        else:
            weights[:, by_name] = highest(leans, np.minimum(k, counts(leans)), is_relative) * (
                1 / k
            )
        return weights


Columns = Rows | slice


class Quantile(Weigher):
    def __init__(self, desk: Desk, outlook: Outlook) -> None:
        super().__init__(desk, outlook)
        self._last_weights = np.zeros(len(desk.venue.symbols))

    def weights(self, settings: Any, rows: Rows, members: Rows) -> Floats:
        leans = cross_sections(self.outlook.rivalling_leans, rows, members)
        if not self.outlook.is_relative:  # one return, from two prices, differs by rounding
            leans = leans.round(DECIMALS)
        groups: list[tuple[Columns, Floats]] = [(slice(None), leans)]
        if settings.neutral:
            groups = list(self._groups(leans, rows, members))
        picked, sizes = np.zeros((2, *leans.shape), bool), []
        for columns, own in groups:
            picked[:, :, columns] |= (sides := np.array(buckets(own, settings.share)))
            sizes.append(counts(own) * (sides[0] | sides[1]).any(axis=1, keepdims=True))
        held = self._with_buffer(settings, picked, groups, members) if settings.buffer else picked
        signs = (1, -1) if settings.short else (1,)
        weights, ranked = np.zeros_like(leans), np.maximum(sum(sizes), 1)
        for (columns, own), size in zip(groups, sizes, strict=True):
            for sign, side in zip(signs, held, strict=False):
                side = side[:, columns] & (own == own)
                places = np.maximum(np.count_nonzero(side, axis=1, keepdims=True), 1)
                weights[:, columns] += side * (sign * (size / ranked) / len(signs) / places)
        self._last_weights[:] = 0.0
        self._last_weights[members] = weights[-1]
        return weights

    def _with_buffer(
        self, settings: Any, picked: Flags, groups: list[tuple[Columns, Floats]], members: Rows
    ) -> Flags:
        """`picked` has a table for the top bucket, and one for the bottom."""
        near = np.zeros_like(picked)
        for columns, own in groups:
            near[:, :, columns] |= np.array(buckets(own, settings.share + settings.buffer))
        may_stay, last = near & ~picked.any(axis=0), self._last_weights[members]
        return np.array(list(map(kept, picked, may_stay, (last > 0, last < 0))))

    def _groups(self, leans: Floats, rows: Rows, members: Rows) -> Iterator[tuple[Columns, Floats]]:
        """Each with the members that are ever in it, and their leans while they are."""
        require_groups(self.desk.venue.panel)
        groups = cross_sections(self.desk.venue.groups, rows, members)
        for group in np.unique(groups):
            columns = np.flatnonzero((groups == group).any(axis=0))
            yield columns, np.where(groups[:, columns] == group, leans[:, columns], np.nan)


class BuyAndHold(Weigher):
    def __init__(self, desk: Desk, outlook: Outlook) -> None:
        super().__init__(desk, outlook)
        self._is_bought = np.zeros(len(desk.venue.symbols), bool)
        self._bought = np.zeros(len(self._is_bought))
        self._behind = np.ones(len(self._is_bought))
        """Each holding as it would be after exactly proportional trades, over what it is."""
        self._has_freed_cash = False
        """Until a symbol has left, any cash is what a cap, a stop or a lot has kept idle."""

    def weights(self, settings: Any, rows: Rows, members: Rows) -> Floats:
        is_member = np.zeros_like(self._is_bought)
        is_member[members] = True
        if settings.schedule:
            self._bought[members] = 1 / len(members)
        elif (is_member != self._is_bought).any():
            self._make_room(settings, members, is_member)
        self._is_bought = is_member
        return self._bought[None, members]

    def _make_room(self, settings: Any, members: Rows, is_member: Flags) -> None:
        stayers, joiners = members[self._is_bought[members]], is_member & ~self._is_bought
        weights = self._bought.copy()
        if not settings.target_volatility:
            self.desk.exchange.account.read_weights(weights)
        self._has_freed_cash |= bool((self._is_bought & ~is_member).any())
        whole = min(self.desk.venue.broker.max_leverage, 1.0)
        invested = whole if self._has_freed_cash else weights[stayers].sum()
        self._bought[joiners], self._behind[~is_member] = 1 / len(members), 1.0
        self._resize(stayers, weights, invested * len(stayers) / len(members))

    def _resize(self, symbols: Rows, weights: Floats, total: float) -> None:
        """Bring their sum to `total`. For a small change they take turns, most overdue first."""
        if not (held := weights[symbols].sum()):
            return
        scale, left = total / held, total - held
        step = copysign(max(abs(scale - 1), SMALLEST_TRADE), left)
        self._behind[symbols] *= scale
        holdings = self.desk.exchange.account.holdings
        for symbol in symbols[np.argsort(-np.sign(left) * self._behind[symbols], kind="stable")]:
            if abs(left) <= DUST:
                return
            if weight := weights[symbol]:
                change = min(step * weight, left, key=abs)
                left -= change
                self._bought[symbol] = weight + change
                self._behind[symbol] *= weight / self._bought[symbol]
                holdings[int(symbol)].target.renew()


def require_groups(panel: Panel) -> None:
    if Fact.GROUP not in panel.facts:
        raise ConfigError(
            "neutral is set, but the symbols have no groups. Name a table of symbols and their "
            "groups in data.groups, or remove neutral."
        )
