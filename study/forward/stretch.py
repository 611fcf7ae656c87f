"""One stretch of a journal: its entries scored and traded, all of them and those on time."""

from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from foretest.core.backtest import Backtest
from foretest.core.forward import BandColumns, EntryColumns, ResultColumns, Timing
from foretest.core.kinds import KINDS, leading_column
from foretest.core.labels import HOLDING, NAIVE, Pair, Variant
from foretest.core.market.facts import Fact
from foretest.core.market.panel import Market
from foretest.core.run import FORECAST_COLUMNS, Record
from foretest.evaluation.doubts.base import Doubt
from foretest.evaluation.doubts.registry import doubts_about
from foretest.evaluation.forward import verdicts
from foretest.evaluation.forward.expectation import TOTAL_RETURN, Expectation, measures
from foretest.study.forward.bars import History, history_of
from foretest.study.forward.deadlines import Deadlines, as_times
from foretest.study.forward.follower import Accounts, Day, days_by_backtest
from foretest.study.forward.journal import Entry, Sealed, Setup, stacked

FORECAST_KEYS = ["forecaster", "symbol", "step", "time"]


@dataclass(frozen=True, eq=False)
class Stretch:
    sealed: Sequence[Sealed]
    written: pd.Series
    """By entry. None is earlier than one before it, whatever was done to the clock."""
    today: Market | None
    """Its data as it is now, if that can still be read."""

    @cached_property
    def entries(self) -> list[Entry]:
        """With each symbol under its present name."""
        renamed = self.sealed[-1].entry.setup.config["data"]["renamed"] or {}
        return [each.entry.renamed(renamed) for each in self.sealed]

    @property
    def number(self) -> int:
        return self.entries[0].stretch

    @property
    def setup(self) -> Setup:
        return self.entries[-1].setup

    @cached_property
    def history(self) -> History:
        """It ends where the last forecast's outcome is known."""
        steps = self.entries[-1].forecasts["step"]
        return history_of(self.entries, self.today, int(steps.max(initial=1)))

    @property
    def market(self) -> Market:
        return self.history.market

    @cached_property
    def deadlines(self) -> Deadlines:
        return Deadlines(self.market, self.setup.is_stamped_at_close)

    @cached_property
    def entry_table(self) -> pd.DataFrame:
        numbers = [each.number for each in self.entries]
        times = np.array([each.time for each in self.entries], "datetime64[us]")
        window, written = self.deadlines.of_entries(times), self.written[numbers].to_numpy()
        return EntryColumns.of(
            entry=numbers,
            stretch=self.number,
            time=times,
            written=written,
            deadline=as_times(window.deadline),
            timing=window.timing(written),
            seal=[each.seal for each in self.sealed],
        )

    @cached_property
    def recorded(self) -> pd.DataFrame:
        """The forecasts as they were written, in the order of a run's."""
        table = stacked(self.entries, "forecasts").rename_axis("entry").reset_index()
        table = table.astype({"step": int, "fold": int, "symbol": "str", "forecaster": "str"})
        timing = np.full(len(table), Timing.LATE.value, object)
        origins, written = table["time"].to_numpy(), self.written[table["entry"]].to_numpy()
        is_ranking = np.zeros(len(table), bool)
        for rows in table.groupby("forecaster").indices.values():
            is_ranking[rows] = leading_column(table.iloc[rows])[0].is_relative
        for symbol, rows in table.groupby("symbol").indices.items():
            window = self.deadlines.of_forecasts(symbol, origins[rows], is_ranking[rows])
            timing[rows] = window.timing(written[rows])
        table.insert(1, "timing", pd.array(timing, "str"))
        table.insert(0, "stretch", self.number)
        labels = pd.Index([each.label for each in self.setup.forecasters])
        places = labels.get_indexer(table["forecaster"]), table["symbol"].factorize()[0]
        order = np.lexsort((origins, table["step"], *reversed(places)))
        return table.iloc[order].reset_index(drop=True)

    @cached_property
    def backtests(self) -> dict[Pair, Backtest]:
        return _traded(self._accounts, self._days)

    @cached_property
    def record(self) -> Record:
        """Of all its entries, late ones too."""
        forecasts = _beside_outcomes(self.recorded, self.market)
        forecasters, traded = set(forecasts["forecaster"]), {s for _, s in self.backtests}
        return Record(
            self.market,
            _variants(self.setup.forecasters, forecasters),
            _variants(self.setup.strategies, traded),
            forecasts[FORECAST_COLUMNS].reset_index(drop=True),
            {pair: each.tables for pair, each in self.backtests.items()},
        )

    @cached_property
    def on_time(self) -> Record:
        """As if what was late had never been written. To leave out only the bars that followed it
        would let a late entry erase a loss."""
        forecasts, entries = self.recorded, self.entry_table
        if not (is_kept := forecasts["timing"] == Timing.ON_TIME).all():
            forecasts = _beside_outcomes(forecasts[is_kept], self.market).reset_index(drop=True)
        else:
            forecasts = self.record.forecasts
        kept = entries[entries["timing"] == Timing.ON_TIME]
        backtests = self.backtests if len(kept) == len(entries) else {}
        if 0 < len(kept) < len(entries):
            numbers = set(kept["entry"])
            days = {
                pair: [d for d in own if d.entry in numbers] for pair, own in self._days.items()
            }
            backtests = _traded(self._accounts.since(kept["time"].iloc[0]), days)
        ledgers = {pair: each.tables for pair, each in backtests.items()}
        return replace(self.record, forecasts=forecasts, ledgers=ledgers)

    @cached_property
    def trials(self) -> list[Pair]:
        """Each forecaster, and each backtest but those in which `naive` has never had an order."""
        forecasters = [
            Pair(each.label, "") for each in self.setup.forecasters if each.label != NAIVE
        ]
        return forecasters + [
            pair
            for pair, days in self._days.items()
            if pair.forecaster != NAIVE or any(day.orders or day.positions for day in days)
        ]

    @property
    def can_earn_a_verdict(self) -> bool:
        tables = self.entry_table, self.recorded
        is_any_on_time = any((each["timing"] == Timing.ON_TIME).any() for each in tables)
        return is_any_on_time and not self.deadlines.unknown_hours

    def results(self, place: int) -> pd.DataFrame:
        """`place` is its own among the stretches that can earn a verdict, from 1."""
        live, on_time = measures(self.record), measures(self.on_time)
        allowed = verdicts.allowance(place, len(self.trials))
        rows, unknown_hours = [], self.deadlines.unknown_hours
        for pair in filter(live.__contains__, [*self.trials, HOLDING]):
            finding = verdicts.untested(pair, unknown_hours or verdicts.NOTHING_ON_TIME)
            if pair in on_time and not unknown_hours:
                finding = self._finding(pair, allowed)
            metric, bars = live[pair].metric, len(live[pair].values)
            figures = live[pair].figure, on_time[pair].figure if pair in on_time else np.nan
            band = map(float, self._expected(pair).band(metric, np.array(float(bars))))
            rows.append((self.number, *pair, metric, bars, *figures, *band, *finding))
        return ResultColumns.of_rows(rows)

    def _finding(self, pair: Pair, allowed: int) -> verdicts.Finding:
        finding = verdicts.judge(pair, self._claims.get(pair), allowed)
        for retest, reason in self._retests(pair, allowed) if finding.is_good else ():
            if not retest.is_good:
                return finding.undone_by(retest, reason)
        return finding

    def _retests(self, pair: Pair, allowed: int) -> Iterator[tuple[verdicts.Finding, str]]:
        """Today's data may correct the journal's bars, but cannot win a verdict by overruling them:
        it was made, and may have been edited, with the outcomes in sight."""
        yield from verdicts.retests(pair, self._doubts, allowed)
        if self.today:
            reason = "It would pass on today's data, but not on the bars as recorded."
            yield self._on_own_bars._finding(pair, allowed), reason

    @cached_property
    def _claims(self) -> dict[Pair, verdicts.Claim]:
        return verdicts.claims(self.on_time)

    @cached_property
    def _doubts(self) -> list[Doubt]:
        return doubts_about(self.on_time)

    @cached_property
    def _on_own_bars(self) -> "Stretch":
        return replace(self, today=None)

    def band(self) -> pd.DataFrame:
        return pd.concat(self._bands(), ignore_index=True)

    def _bands(self) -> Iterator[pd.DataFrame]:
        for pair in filter(self.backtests.__contains__, [*self.trials, HOLDING]):
            table = self.backtests[pair].tables["equity"]
            equity = table["equity"]
            middle, low, high = self._expected(pair).band(
                TOTAL_RETURN, np.arange(len(equity), dtype=float)
            )
            yield BandColumns.of(
                **pair._asdict(),
                time=table["time"],
                live=equity / equity[0] - 1,
                backtest=middle,
                band_low=low,
                band_high=high,
            )

    def _expected(self, pair: Pair) -> Expectation:
        return self._expectations.get(pair, Expectation())

    @cached_property
    def _expectations(self) -> dict[Pair, Expectation]:
        rows = stacked(self.entries[:1], "expected")[[*Pair._fields, *Expectation.names()]]
        return {Pair(*row[:2]): Expectation(*row[2:]) for row in rows.to_numpy()}

    @cached_property
    def _days(self) -> dict[Pair, list[Day]]:
        return days_by_backtest(self.entries, self.history.factors(self.entries))

    @cached_property
    def _accounts(self) -> Accounts:
        """A symbol is traded from the entry that first forecast it."""
        firsts = self.recorded.groupby("symbol", sort=False)["entry"].min()
        times = self.entry_table.set_index("entry")["time"].clip(upper=self.market.calendar[-1])
        return Accounts.of(
            self.market, {s: times[entry] for s, entry in firsts.items()}, self.setup
        )


def _variants(variants: Sequence[Variant], labels: Set[str]) -> tuple[Variant, ...]:
    """When a model was published does not matter, as none can have seen what was yet to come."""
    return tuple(replace(each, published=None) for each in variants if each.label in labels)


def _traded(accounts: Accounts, days: Mapping[Pair, Sequence[Day]]) -> dict[Pair, Backtest]:
    backtests, idle = {}, None
    for pair, own in days.items():
        if any(day.orders or day.positions for day in own):
            backtests[pair] = accounts.following(own)
        else:
            backtests[pair] = idle = idle or accounts.following([])
    return backtests | {HOLDING: accounts.holding()}


def _beside_outcomes(recorded: pd.DataFrame, market: Market) -> pd.DataFrame:
    """In today's prices. A forecast keeps its value in its kind's units, such as its return."""
    table, panel = recorded.reindex(columns=FORECAST_COLUMNS), market.panel
    times, steps = table["time"].to_numpy(), table["step"].to_numpy()
    close, actual = np.full((2, len(table)), np.nan)
    for symbol, rows in table.groupby("symbol").indices.items():
        known = np.where(panel.fact(symbol, Fact.LIFT) > 0, np.nan, panel.values(symbol, "close"))
        origins, padded = panel.times(symbol).get_indexer(times[rows]), np.r_[known, np.nan]
        close[rows], actual[rows] = padded[origins], padded.take(origins + steps[rows], mode="clip")
    then = table["close"].where(table["close"] > 0).to_numpy()
    said = {
        kind.column: kind.to_column(kind.from_column(table[kind.column].to_numpy(), then), close)
        for kind in KINDS
    }
    bounds = {name: table[name] * (close / then) for name in ("lower", "upper")}
    return table.assign(**said, **bounds, close=close, actual=actual)[~np.isnan(close)]
