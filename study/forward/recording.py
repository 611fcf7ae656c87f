"""What `signal` writes down: where the study stands at its last bar, as one entry."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd

from foretest.core.backtest import Text
from foretest.core.errors import Note
from foretest.core.forward import Timing
from foretest.core.labels import Pair
from foretest.core.ledgers import stack
from foretest.core.market.calendar import format_time
from foretest.core.market.facts import Fact
from foretest.evaluation.forward.expectation import Expectation, measures
from foretest.study.config.study import Study, revised
from foretest.study.forward.bars import bars_to_record, last_bars
from foretest.study.forward.deadlines import Deadlines, as_times
from foretest.study.forward.hashes import code_hashes, config_hashes, stated
from foretest.study.forward.journal import STOPS, Entry, Journal, Sealed, Setup, Table
from foretest.study.jobs.cache import own_source
from foretest.study.pipeline import Stages
from foretest.study.store.run_folder import resolved_config

SEAL_SHOWN = 16
_LINKS = ("oco", "parent")


def now() -> datetime:
    return datetime.now(UTC).replace(tzinfo=None)


def record(journal: Journal, study: Study, stages: Stages) -> Note:
    """Append an entry if there is a new bar, and say what was done.

    `study` is as the user gave it, since what the bars settle may change with each of them.
    """
    setup, panel = _setup(study, stages), stages.market.panel
    lasts = last_bars(panel)
    while True:
        last = journal.last()
        before = last.entry if last and not setup.changes_since(last.entry.setup) else None
        known = _known(before) if before else {}
        new = {s: time for s, time in lasts.items() if s not in known or time > known[s]}
        if before and (not new or panel.calendar[-1] < before.time):
            reached = format_time(pd.Timestamp(before.time), panel.calendar)
            return Note("journal", f"Nothing was added, as entry {before.number} has {reached}.")
        newest = known | new
        entry = Entry(
            number=last.entry.number + 1 if last else 1,
            previous=last.seal if last else "",
            stretch=before.stretch if before else last.entry.stretch + 1 if last else 1,
            time=panel.calendar[-1],
            setup=setup,
            last_bars={"symbol": list(newest), "time": list(newest.values())},
            bars=bars_to_record(stages.market, stages.study.config.instruments, known, new),
            forecasts=_forecasts(stages, new),
            accounts=_accounts(stages),
            positions=_positions(stages),
            orders=_orders(stages),
            expected={} if before else _expected(stages),
            written=now(),  # last, so that it is no earlier than anything that it stamps
        )
        if sealed := journal.append(entry):
            return Note("journal", " ".join(_receipt(sealed, last, stages)))


def _known(entry: Entry) -> dict[str, np.datetime64]:
    return dict(zip(entry.last_bars["symbol"], entry.last_bars["time"], strict=True))


def _receipt(sealed: Sealed, last: Sealed | None, stages: Stages) -> Iterator[str]:
    entry, setup = sealed.entry, sealed.entry.setup
    yield f"Wrote entry {entry.number}, with the seal {sealed.seal[:SEAL_SHOWN]}."
    if last and (changes := setup.changes_since(last.entry.setup)):
        yield f"It begins stretch {entry.stretch}, a new trial. Changed: {', '.join(changes)}."
    deadlines = Deadlines(stages.market, setup.is_stamped_at_close)
    window = deadlines.of_entries(np.array([entry.time], "datetime64[us]"))
    [timing] = window.timing(np.array([entry.written], "datetime64[us]"))
    if deadlines.unknown_hours:
        yield deadlines.unknown_hours
    if timing == Timing.LATE:
        due = pd.Timestamp(as_times(window.deadline)[0])
        yield f"It is late, and earns no verdict: it was due by {due:%Y-%m-%d %H:%M:%S} UTC."
        yield "If the market was shut then, `track` will allow until the next open."
    elif timing == Timing.EARLY:
        yield "It earns no verdict, since its bar has not yet opened by this machine's clock."
    elif entry.written < as_times(window.closes)[0] and not deadlines.unknown_hours:
        yield "Its bar has not closed yet, and a call after the close will add nothing."


def _forecasts(stages: Stages, origins: Mapping[str, np.datetime64]) -> Table:
    table, panel = stages.record.forecasts, stages.market.panel
    latest = _columns(table[table["time"].to_numpy() >= min(origins.values())])
    is_new = [
        origins.get(s) == time for s, time in zip(latest["symbol"], latest["time"], strict=True)
    ]
    rows = {name: values[is_new] for name, values in latest.items() if name != "actual"}
    factors = [panel.fact(symbol, Fact.FACTOR)[-1] for symbol in rows["symbol"]]
    return rows | {"quoted_close": rows["close"] * factors}


def _accounts(stages: Stages) -> Table:
    """A row a backtest. The stops are a rule's, under its search's latest pick."""
    settings = {each.label: each.settings for each in stages.study.strategies}
    rows = []
    for pair, output in stages.backtests.items():
        is_rule = any(each.target is not None for each in output.backtest.positions)
        own = settings[pair.strategy]
        own = revised(own, output.picks[max(output.picks)]) if output.picks else own
        stops = [getattr(own, name) if is_rule else None for name in STOPS]
        rows.append((*pair, output.backtest.tables["equity"]["equity"][-1], is_rule, *stops))
    return _of_rows(rows, "equity", "is_rule", *STOPS)


def _positions(stages: Stages) -> Table:
    rows = [
        (*pair, each.symbol, each.size, each.weight, each.target)
        for pair, output in stages.backtests.items()
        for each in output.backtest.positions
        if each.size or each.target
    ]
    return _of_rows(rows, "symbol", "size", "weight", "target")


def _orders(stages: Stages) -> Table:
    orders = {
        name: np.array(each.labels, object)[each.codes] if isinstance(each, Text) else each
        for name, each in stack(stages.ledgers, "pending").items()
    }
    return orders | {link: np.where(orders[link] < 0, np.nan, orders[link]) for link in _LINKS}


def _expected(stages: Stages) -> Table:
    """Written as a stretch begins, so that nothing that came later can have shaped it."""
    rows = [
        (*pair, measure.metric, *astuple(measure.expectation()))
        for pair, measure in measures(stages.record).items()
    ]
    return _of_rows(rows, "metric", *Expectation.names())


def _of_rows(rows: Sequence[Sequence[Any]], *names: str) -> Table:
    """Each row begins with its pair."""
    return {name: [row[at] for row in rows] for at, name in enumerate((*Pair._fields, *names))}


def _columns(table: pd.DataFrame) -> Table:
    return {str(name): values.to_numpy() for name, values in table.items()}


def _setup(study: Study, stages: Stages) -> Setup:
    market, settled = stages.market, stages.study.config
    return Setup(
        name=study.source.name,
        config=resolved_config(study, market) | {"data": study.config.data.model_dump(mode="json")},
        config_hashes=config_hashes(study),
        code_hashes=code_hashes(study),
        foretest=version("foretest"),
        foretest_hash=own_source(),
        forecasters=tuple(each.variant for each in (*study.forecasters, *study.ensembles)),
        strategies=tuple(each.variant for each in study.strategies),
        broker=settled.broker.model_dump(mode="json"),
        instruments={name: stated(each) for name, each in settled.instruments.items()},
        sessions=dict(market.sessions),
        is_stamped_at_close=settled.data.is_stamped_at_close,
        bars_per_year=market.bars_per_year,
        benchmark=next(iter(market.benchmark), None),
        groups=market.groups,
        inputs=market.inputs,
        delisting_return=market.delisting_return,
        futures=tuple(sorted(market.futures)),
        is_utc=market.is_utc,
        perpetuals=tuple(sorted(market.perpetuals)),
        benchmark_currencies=market.benchmark_currencies,
    )
