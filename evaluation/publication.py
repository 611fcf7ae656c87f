"""Verdicts for forecasters that may have seen their test bars, as pretrained models have.

No audit can find what a model learned before the study. So the record is cut at the day on which
the model was published, and every test is made on what is left.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property

import numpy as np
import pandas as pd

from foretest.core.arrays import Flags
from foretest.core.labels import HOLDING, NAIVE, UNKNOWN_DAY, Pair, Verdict
from foretest.core.run import Record
from foretest.core.scores import BACKTESTS, FORECASTERS, FORECASTS, PUBLICATION_COLUMNS, Era, Scores
from foretest.evaluation.backtests.curves import equity_curves
from foretest.evaluation.backtests.table import backtest_table, performance_table
from foretest.evaluation.score import headline, listed, overfitting_of, score

TESTS = ["direction_p", "deflated_sharpe", "p_value", "verdict", "reason"]
"""The columns that claim something, where the others only describe."""
UNKNOWN = "Nothing says when it was published, so it may have seen every bar. Set `published`."


def judge(record: Record, seed: int) -> Scores:
    """The scores of all bars, with the tests of only those that each contender cannot have seen."""
    scores, seen = score(record, seed), Seen(record)
    if not seen.forecasters and not seen.backtests:
        return scores
    unseen = score(seen.forecasts_in(Era.AFTER), seed)
    traded, overfitting = _backtests_after(seen, seed)
    forecasters = _retested(scores.forecasters, unseen.forecasters, FORECASTERS.keys, seen)
    steps = _retested(scores.forecasts, unseen.forecasts, FORECASTS.keys, seen)
    memberships = unseen.all_steps[["symbol", "forecaster", "in_confidence_set"]]
    verdict = headline(
        forecasters.assign(
            rank_ic=_matched(forecasters, unseen.forecasters, ["forecaster"]).rank_ic
        ),
        steps,
        traded,
        scores.trials,
    )
    return replace(
        scores,
        forecasters=forecasters,
        forecasts=steps,
        all_steps=scores.all_steps.drop(columns="in_confidence_set").merge(memberships, "left"),
        pairs=unseen.pairs,
        backtests=_retested(scores.backtests, traded, BACKTESTS.keys, seen),
        publication=_before_and_after(seen, unseen, seed),
        overfitting_probability=overfitting,
        headline=f"{verdict} {_caveat(seen)}",
    )


def is_seen(times: pd.Series | pd.DatetimeIndex, day: date | None) -> Flags:
    """Whether each bar is from that day or before."""
    if day is None:
        return np.zeros(len(times), bool)
    return np.asarray(times.to_numpy() < np.datetime64(day) + 1)


@dataclass(frozen=True, eq=False)
class Seen:
    """Who in a record may have seen some of its bars, and until which day."""

    record: Record

    @cached_property
    def forecasters(self) -> dict[str, date]:
        days = {each.label: each.seen_until for each in self.record.forecasters}
        return {label: day for label, day in days.items() if day and day >= self._first_day}

    @cached_property
    def backtests(self) -> dict[Pair, date]:
        """A strategy has seen as much as the forecaster that sizes its positions."""
        own = {each.label: each.seen_until or date.min for each in self.record.strategies}
        if not self.forecasters and max(own.values(), default=date.min) == date.min:
            return {}
        days = {
            pair: max(self.forecasters.get(pair.forecaster, date.min), own[pair.strategy])
            for pair in self.pairs
        }
        return {pair: day for pair, day in days.items() if day >= self._first_day}

    @cached_property
    def pairs(self) -> list[Pair]:
        return list(
            map(Pair._make, self.record.equity[BACKTESTS.keys].drop_duplicates().to_numpy())
        )

    @cached_property
    def _first_day(self) -> date:
        day: date = self.record.forecasts["time"].min().date()
        return day

    def forecasts_in(self, era: Era) -> Record:
        """With nothing traded but the yardstick. Those that saw nothing are all `AFTER`."""
        table = self.record.forecasts
        seen = np.zeros(len(table), bool)
        for label, day in self.forecasters.items():
            seen |= (table["forecaster"] == label).to_numpy() & is_seen(table["time"], day)
        kept = ~seen if era is Era.AFTER else seen | (table["forecaster"] == NAIVE).to_numpy()
        equity = self.record.equity
        holding = _with_equity(self.record, equity[_is_among(equity, {HOLDING})])
        return replace(holding, forecasts=table[kept].reset_index(drop=True))

    def backtests_in(self, era: Era, day: date | None) -> Record | None:
        """Those that saw until that day, beside buy-and-hold; None if the era has no return.

        The others stay in cash, so that they still count as trials and can sway nothing else.
        """
        equity = self.record.equity
        equity = equity[is_seen(equity["time"], day) == (era is Era.BEFORE)].reset_index(drop=True)
        if equity["time"].nunique() < 2:
            return None
        is_other = ~_is_among(equity, {HOLDING, *self.until(day)})
        amounts = equity.select_dtypes(float).columns.drop("cash_rate")
        equity.loc[is_other, amounts] = 0.0
        equity.loc[is_other, "equity"] = 1.0
        return _with_equity(self.record, equity)

    def until(self, day: date | None) -> set[Pair]:
        return {pair for pair in self.pairs if self.backtests.get(pair) == day}

    def day_of(self, row: Mapping[str, str]) -> date | None:
        if "strategy" in row:
            return self.backtests.get(Pair(row["forecaster"], row["strategy"]))
        return self.forecasters.get(row["forecaster"])


def _with_equity(record: Record, equity: pd.DataFrame) -> Record:
    return replace(record, equity=equity)


def _is_among(table: pd.DataFrame, pairs: set[Pair]) -> Flags:
    return np.asarray(pd.MultiIndex.from_frame(table[BACKTESTS.keys]).isin(pairs))


def _backtests_after(seen: Seen, seed: int) -> tuple[pd.DataFrame, float | None]:
    """The table of each backtest on its own unseen bars, and the overfitting probability among
    the first of those spans that has one."""
    tables, chances = [], []
    for day in [None, *sorted(set(seen.backtests.values()))]:
        if record := seen.backtests_in(Era.AFTER, day):
            table = backtest_table(record, curves := equity_curves(record), seed)
            tables.append(table[[seen.day_of(row) == day for row in _keys(table, BACKTESTS.keys)]])
            chances.append(overfitting_of(record, curves))
    return pd.concat(tables, ignore_index=True), next((c for c in chances if c is not None), None)


def _keys(table: pd.DataFrame, keys: list[str]) -> list[dict[str, str]]:
    return list(table[keys].to_dict("records"))


def _matched(table: pd.DataFrame, other: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """The other's row for each of the table's, and NaN where it has none."""
    return table[keys].merge(other, "left", keys).set_axis(table.index)


def _retested(
    table: pd.DataFrame, unseen: pd.DataFrame, keys: list[str], seen: Seen
) -> pd.DataFrame:
    """Having seen the bars can only help, so `worse` stands until later bars can be tested."""
    later = _matched(table, unseen, keys)
    days = [seen.day_of(row) for row in _keys(table, keys)]
    untested = Verdict.NO_EVIDENCE if "strategy" in keys else Verdict.NO_DIFFERENT
    later["verdict"] = later["verdict"].fillna(str(untested))
    later["reason"] = list(map(_reason, later["reason"], days))
    stays_worse = (table["verdict"] == Verdict.WORSE) & later["p_value"].isna()
    tests = [name for name in TESTS if name in table]
    return table.assign(**{name: table[name].where(stays_worse, later[name]) for name in tests})


def _reason(later: str | float, day: date | None) -> str:
    if day is None:
        return str(later)
    if day == UNKNOWN_DAY:
        return UNKNOWN
    if isinstance(later, str):
        return f"Only the bars after {day} count, as it may have seen the others. {later}"
    return f"It may have seen the bars up to {day}, and there are none to test after that."


def _before_and_after(seen: Seen, unseen: Scores, seed: int) -> pd.DataFrame:
    before = score(seen.forecasts_in(Era.BEFORE), seed)
    rows = [
        {**row, "strategy": "", "published": _spelled(day), "era": str(era)}
        for era, scores in {Era.BEFORE: before, Era.AFTER: unseen}.items()
        for row in scores.forecasters.to_dict("records")
        if (day := seen.forecasters.get(row["forecaster"]))
    ]
    table = pd.DataFrame([*rows, *_backtest_rows(seen)], columns=PUBLICATION_COLUMNS)
    return table.sort_values(["forecaster", "strategy"], kind="stable", ignore_index=True)


def _backtest_rows(seen: Seen) -> Iterator[dict[str, object]]:
    for day in sorted(set(seen.backtests.values())):
        for era in Era:
            if record := seen.backtests_in(era, day):
                curves = {curve.pair: curve for curve in equity_curves(record)}
                own = [curves[pair] for pair in (HOLDING, *sorted(seen.until(day)))]
                held, *rows = performance_table(own, record.market.bars_per_year).to_dict("records")
                for row in rows:
                    row["return_vs_hold"] = row["total_return"] - held["total_return"]
                    yield row | {"published": _spelled(day), "era": str(era)}


def _spelled(day: date) -> str:
    return "unknown" if day == UNKNOWN_DAY else str(day)


def _caveat(seen: Seen) -> str:
    sized = (pair.strategy for pair in seen.backtests if pair.forecaster not in seen.forecasters)
    names = listed([*seen.forecasters, *dict.fromkeys(sized)])
    return (
        f"The figures of {names} include bars that a model may have seen before it was "
        "published. Only later bars count towards a verdict."
    )
