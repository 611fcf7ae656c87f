"""Verdicts for forecasters that may have seen their test bars, as pretrained models have.

No audit can find what a model learned before the study. So the record is cut at the day on which
the model was published, and every test is made on what is left.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from foretest.core.arrays import Flags, as_slice
from foretest.core.backtest import Table
from foretest.core.kinds import KINDS
from foretest.core.labels import HOLDING, NAIVE, UNKNOWN_DAY, Pair, Verdict
from foretest.core.market.calendar import is_intraday
from foretest.core.run import Record
from foretest.core.scores import (
    BACKTESTS,
    FORECASTERS,
    FORECASTS,
    PUBLICATION_COLUMNS,
    SIDE_VERDICT,
    Era,
    Scores,
)
from foretest.evaluation.backtests.curves import EquityCurve, equity_curves
from foretest.evaluation.backtests.table import backtest_table, deflated_sharpes, performance_table
from foretest.evaluation.score import headline, listed, overfitting_of, score

TESTS = ["direction_p", "deflated_sharpe", "p_value", "verdict", "reason"]
"""The columns that claim something, where the others only describe."""
UNKNOWN = "Nothing says when it was published, so it may have seen every bar. Set `published`."


def judge(record: Record, seed: int) -> Scores:
    """The scores of all bars, with the tests of only those that each contender cannot have seen."""
    scores, seen = score(record, seed), Seen(record)
    if not seen.forecasters and not seen.backtests:
        return scores
    later = score(seen.forecasts_in(Era.AFTER), seed)
    traded, overfitting = _backtests_after(seen, seed)
    forecasters = _retested(scores.forecasters, later.forecasters, FORECASTERS.keys, seen)
    steps = _retested(scores.forecasts, later.forecasts, FORECASTS.keys, seen)
    quoted = _matched(forecasters, later.forecasters, FORECASTERS.keys)
    quoted = quoted[[kind.relative_score for kind in KINDS]].combine_first(forecasters)
    memberships = later.all_steps[["symbol", "forecaster", "in_confidence_set"]]
    return replace(
        scores,
        forecasters=forecasters,
        forecasts=steps,
        all_steps=scores.all_steps.drop(columns="in_confidence_set").merge(memberships, "left"),
        pairs=later.pairs,
        backtests=_retested(scores.backtests, traded, BACKTESTS.keys, seen),
        publication=_before_and_after(seen, later, seed),
        overfitting_probability=overfitting,
        headline=f"{headline(quoted, steps, traded, scores.trials)} {_caveat(seen)}",
    )


@dataclass(frozen=True, eq=False)
class Seen:
    """Who in a record may have seen some of its bars, and until which day."""

    record: Record

    def covers(self, times: ArrayLike, day: date | None) -> Flags:
        """Whether each bar is from that day or before."""
        return np.asarray(np.asarray(times) < np.datetime64(day or date.min) + self._length_of_day)

    @cached_property
    def forecasters(self) -> dict[str, date]:
        days = {each.label: each.seen_until for each in self.record.forecasters}
        return {label: day for label, day in days.items() if day and self.covers(self._start, day)}

    @cached_property
    def backtests(self) -> dict[Pair, date]:
        """A strategy has seen as much as the forecaster that sizes its positions."""
        own = {each.label: each.seen_until for each in self.record.strategies}
        days = {
            pair: max(
                self.forecasters.get(pair.forecaster, date.min), own.get(pair.strategy) or date.min
            )
            for pair in self.record.ledgers
        }
        return {pair: day for pair, day in days.items() if self.covers(self._start, day)}

    @cached_property
    def _start(self) -> np.datetime64:
        return np.datetime64(self.record.forecasts["time"].min())

    @cached_property
    def _length_of_day(self) -> np.timedelta64:
        """Intraday stamps may be in UTC, and a day goes on for up to twelve hours further west."""
        return np.timedelta64(36 if is_intraday(self.record.market.calendar) else 24, "h")

    def days_of(self, table: pd.DataFrame) -> list[date | None]:
        """For each row of a table of scores."""
        if "strategy" in table:
            return list(map(self.backtests.get, map(Pair, table["forecaster"], table["strategy"])))
        return list(map(self.forecasters.get, table["forecaster"]))

    def forecasts_in(self, era: Era) -> Record:
        """With nothing traded but the yardstick. Those that saw nothing are all `AFTER`."""
        table = self.record.forecasts
        seen = np.zeros(len(table), bool)
        for label, day in self.forecasters.items():
            seen |= (table["forecaster"] == label).to_numpy() & self.covers(table["time"], day)
        kept = ~seen if era is Era.AFTER else seen | (table["forecaster"] == NAIVE).to_numpy()
        holding = {HOLDING: self.record.ledgers[HOLDING]}
        return replace(self.record, forecasts=table[kept].reset_index(drop=True), ledgers=holding)

    def backtests_in(self, era: Era, day: date | None) -> Record | None:
        """The equity of those that saw until that day, and of buy-and-hold; None if the era has no
        return. The others stay in cash, so that they count as trials but can sway nothing else."""
        ledgers = self.record.ledgers
        is_within = self.covers(ledgers[HOLDING]["equity"]["time"], day) == (era is Era.BEFORE)
        if (bars := np.count_nonzero(is_within)) < 2:
            return None
        rows, zeros = as_slice(np.flatnonzero(is_within)), np.zeros(bars)

        def equity(pair: Pair) -> Table:
            cut = {name: column[rows] for name, column in ledgers[pair]["equity"].items()}
            if pair == HOLDING or self.backtests.get(pair) == day:
                return cut
            return {**dict.fromkeys(cut, zeros), "time": cut["time"], "equity": zeros + 1}

        cut = {pair: {**ledger, "equity": equity(pair)} for pair, ledger in ledgers.items()}
        return replace(self.record, ledgers=cut)


def _backtests_after(seen: Seen, seed: int) -> tuple[pd.DataFrame, float | None]:
    """The table of each backtest on its own unseen bars, and the overfitting probability of the
    longest of those spans that has one."""
    tables, chances = [], []
    own_curves: dict[Pair, EquityCurve] = {}
    for day in [None, *sorted(set(seen.backtests.values()))]:
        if record := seen.backtests_in(Era.AFTER, day):
            table = backtest_table(record, curves := equity_curves(record), seed)
            tables.append(table[[each == day for each in seen.days_of(table)]])
            chances.append(overfitting_of(record, curves))
            own_curves |= {c.pair: c for c in curves if day in (None, seen.backtests.get(c.pair))}
    table = pd.concat(tables, ignore_index=True)
    deflated = dict(zip(own_curves, deflated_sharpes([*own_curves.values()]), strict=True))
    table["deflated_sharpe"] = list(map(deflated.get, map(Pair, table.forecaster, table.strategy)))
    return table, next((chance for chance in chances if chance is not None), None)


def _matched(table: pd.DataFrame, other: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """The other's row for each of the table's, and NaN where it has none."""
    return table[keys].merge(other, "left", keys).set_axis(table.index)


def _retested(
    table: pd.DataFrame, later: pd.DataFrame, keys: list[str], seen: Seen
) -> pd.DataFrame:
    """Having seen the bars can only help, so `worse` stands until later bars can be tested."""
    later = _matched(table, later, keys)
    untested = Verdict.NO_EVIDENCE if "strategy" in keys else Verdict.NO_DIFFERENT
    later["verdict"] = later["verdict"].fillna(str(untested))
    later["reason"] = list(map(_reason, later["reason"], seen.days_of(table)))
    stays_worse = (table["verdict"] == Verdict.WORSE) & later["p_value"].isna()
    tests = [name for name in TESTS if name in table]
    retested = {name: table[name].where(stays_worse, later[name]) for name in tests}
    return table.assign(**retested, **later.filter(SIDE_VERDICT))


def _reason(later: str | float, day: date | None) -> str:
    if day is None:
        return str(later)
    if day == UNKNOWN_DAY:
        return UNKNOWN
    if isinstance(later, str):
        return f"Only the bars after {day} count, as it may have seen the others. {later}"
    return f"It may have seen the bars up to {day}, and there are none to test after that."


def _before_and_after(seen: Seen, later: Scores, seed: int) -> pd.DataFrame:
    earlier = score(seen.forecasts_in(Era.BEFORE), seed)
    rows = [
        {**row, "strategy": "", **_place(day, era)}
        for era, scores in {Era.BEFORE: earlier, Era.AFTER: later}.items()
        for row in scores.forecasters.to_dict("records")
        if (day := seen.forecasters.get(row["forecaster"]))
    ]
    table = pd.DataFrame([*rows, *_backtest_rows(seen)], columns=PUBLICATION_COLUMNS)
    return table.sort_values(BACKTESTS.keys, kind="stable", ignore_index=True)


def _backtest_rows(seen: Seen) -> Iterator[Mapping[str, Any]]:
    for day in sorted(set(seen.backtests.values())):
        for era in Era:
            if record := seen.backtests_in(era, day):
                curves = {curve.pair: curve for curve in equity_curves(record)}
                own = [curves[pair] for pair, each in seen.backtests.items() if each == day]
                table = performance_table([curves[HOLDING], *own], record.market.bars_per_year)
                table["return_vs_hold"] = table["total_return"] - table["total_return"][0]
                yield from table[1:].assign(**_place(day, era)).to_dict("records")


def _place(day: date, era: Era) -> dict[str, str]:
    return {"published": "unknown" if day == UNKNOWN_DAY else str(day), "era": str(era)}


def _caveat(seen: Seen) -> str:
    sized = (pair.strategy for pair in seen.backtests if pair.forecaster not in seen.forecasters)
    names = listed([*seen.forecasters, *dict.fromkeys(sized)])
    return (
        f"The figures of {names} include bars that a model may have seen before it was "
        "published. Only later bars count towards a verdict."
    )
