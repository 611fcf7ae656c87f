"""The look-ahead audit: replace the future, run again, and expect the same past."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from foretest.core.errors import InputError, Note
from foretest.core.kinds import KINDS
from foretest.core.market.calendar import format_time
from foretest.core.market.facts import FACTS, Fact
from foretest.core.market.panel import PRICE_COLUMNS, Bars, Market, Panel
from foretest.study.config.resolve import resolve_study
from foretest.study.config.source import ConfigLike
from foretest.study.config.study import Study
from foretest.study.folds import Fold, make_folds
from foretest.study.jobs.cache import Cache
from foretest.study.jobs.memory import minding_memory
from foretest.study.jobs.progress import Progress
from foretest.study.jobs.scheduler import Scheduler, start_scheduler
from foretest.study.lookahead import ORDER_REQUEST, first_difference
from foretest.study.pipeline import Stages, load_data, require_scorable, run_stages

_FORECAST = ["time", "symbol", "step", *(kind.column for kind in KINDS), "lower", "upper", "side"]
_INSTANT = pd.Timedelta(microseconds=1)
_TRADING = {
    "orders": ORDER_REQUEST,
    "fills": ["time", "symbol", "size", "price", "fee"],
    "equity": ["time", "equity"],
}


@dataclass(frozen=True)
class Audit:
    cuts: tuple[pd.Timestamp, ...]
    """The bars after which everything was replaced."""
    subjects: tuple[str, ...]
    """The forecasters and backtests that passed."""
    findings: tuple[Note, ...]
    """The first difference of each that did not, or why it could not be run."""

    @property
    def passed(self) -> bool:
        return not self.findings


@minding_memory()
def audit(
    config: ConfigLike | Study,
    *,
    cuts: int = 8,
    overrides: Sequence[str] = (),
    jobs: int | None = None,
    cache: bool = True,
    cluster: str | None = None,
    progress: bool = False,
) -> Audit:
    """Check a study for look-ahead at `cuts` bars: half on fold edges, and half at random."""
    if cuts < 1:
        raise InputError(f"cuts is {cuts}, but must be at least 1.")
    study, market, folds = load_data(resolve_study(config, overrides))
    require_scorable(market, folds)
    times = _choose_cuts(market.calendar, folds, cuts, study.config.seed)
    with (
        start_scheduler(jobs, cache, cluster, progress) as scheduler,
        TemporaryDirectory() as scratch,
    ):
        # The folds before a cut are served from the cache, so there has to be one.
        scheduler = scheduler if cache else replace(scheduler, cache=Cache(Path(scratch)))
        original = run_stages(study, market, folds, scheduler)
        findings = _findings(original, times, scheduler)
    subjects = [*original.tables, *(pair.label for pair in original.backtests)]
    passed = tuple(subject for subject in subjects if subject not in findings)
    return Audit(times, passed, tuple(Note(*finding) for finding in findings.items()))


def _choose_cuts(
    calendar: pd.DatetimeIndex, folds: list[Fold], count: int, seed: int
) -> tuple[pd.Timestamp, ...]:
    rng = np.random.default_rng(seed)
    first, *later = calendar.searchsorted([fold.begins for fold in folds])
    edges = [first, *(row + side for row in rng.permutation(later) for side in (-1, 0))]
    on_edges = edges[: (count + 1) // 2]
    anywhere = rng.integers(first, len(calendar) - 1, size=count - len(on_edges))
    return tuple(calendar[sorted({*on_edges, *anywhere})])


def _findings(
    original: Stages, cuts: Sequence[pd.Timestamp], scheduler: Scheduler
) -> dict[str, str]:
    findings = {subject: failure.message for subject, failure in scheduler.failures.items()}
    study = _to_rerun(original.study, set(findings))
    moments = [(cut, late) for cut in cuts for late in _still_open(original.market.panel, cut)]
    with scheduler.progress.stage("Cuts", len(moments), 0) as advance:
        for cut, late in moments:
            rerun = Scheduler(
                scheduler.workers, replace(scheduler.cache, writable=False), Progress(False)
            )
            market = _with_another_future(original, cut, late)
            folds = make_folds(market, study.config.walk_forward, original.study.takes_new_symbols)
            altered = run_stages(study, market, folds, rerun)
            failures = [(subject, each.message) for subject, each in rerun.failures.items()]
            when = "an early close of " * bool(late) + format_time(cut, market.calendar)
            for subject, text in (*_differences(original, altered, cut, late), *failures):
                findings.setdefault(subject, f"with the bars after {when} replaced, {text}")
            advance()
    return findings


def _still_open(panel: Panel, cut: pd.Timestamp) -> list[list[str]]:
    """At the last close of that stamp, and at each earlier one, whose bars are yet to close."""
    closes = panel.table(Fact.CLOSES)[panel.calendar.searchsorted(cut)]
    earlier = np.unique(closes[~np.isnan(closes)])[:-1]
    return [[], *(np.compress(closes > each, panel.symbols).tolist() for each in earlier)]


def _to_rerun(study: Study, failed: set[str]) -> Study:
    return replace(
        study,
        forecasters=tuple(
            replace(each, settings=each.settings.for_made_up_bars())
            for each in study.forecasters
            if each.label not in failed
        ),
        ensembles=tuple(each for each in study.ensembles if each.label not in failed),
    )


def _with_another_future(original: Stages, cut: pd.Timestamp, late: list[str]) -> Market:
    """Later folds cannot touch the past unless the next one can, so the bars end with that one."""
    market, calendar = original.market, original.market.calendar
    next_bar = calendar[min(calendar.searchsorted(cut) + 1, len(calendar) - 1)]
    later_folds = [fold.begins for fold in original.folds if fold.begins > next_bar]
    end = calendar[calendar.searchsorted(later_folds[0]) - 1] if later_folds else calendar[-1]
    rng = np.random.default_rng([original.study.config.seed, calendar.searchsorted(cut)])

    def altered(bars: Bars) -> Bars:
        return {
            symbol: _scrambled(frame.loc[:end], cut - _INSTANT if symbol in late else cut, rng)
            for symbol, frame in bars.items()
        }

    return replace(
        market,
        panel=Panel.of(altered(market.panel.bars_with_facts())),
        benchmark=altered(market.benchmark),
    )


def _scrambled(bars: pd.DataFrame, cut: pd.Timestamp, rng: np.random.Generator) -> pd.DataFrame:
    """Redraw the later rows at random, chained from the cut so that they stay plausible."""
    kept = max(int(bars.index.searchsorted(cut, side="right")), 1)
    if kept >= len(bars):
        return bars
    rows = rng.integers(1, len(bars), size=len(bars) - kept)
    close = bars["close"].to_numpy()
    moves = np.log(close[rows] / close[rows - 1]) + rng.normal(0, 1e-3, len(rows))
    path = close[kept - 1] * np.exp(np.cumsum(moves * rng.choice([-1, 1], len(rows))))
    future = bars.iloc[rows].set_axis(bars.index[kept:])
    for fact in (set(FACTS) - {Fact.FLAWS}).intersection(bars):  # these belong to the time
        future[fact] = bars[fact]
    future[PRICE_COLUMNS] = future[PRICE_COLUMNS].mul(path / close[rows], axis=0)
    return pd.concat([bars.iloc[:kept], future])


def _differences(
    original: Stages, altered: Stages, cut: pd.Timestamp, late: list[str]
) -> Iterator[tuple[str, str]]:
    changed = set()
    for label, table in altered.tables.items():
        both = original.tables[label], table
        steps = min(each["step"].max() for each in both)  # naive's depend on who else has failed
        first, second = (
            _with_sides(each[(each["step"] <= steps) & ~each["symbol"].isin(late)]) for each in both
        )
        if (time := first_difference(first, second, _FORECAST, cut)) is not None:
            changed.add(label)
            yield label, _sentence("forecasts", time)
    for pair in () if late else altered.backtests:  # a strategy decides after the last close
        if pair.forecaster in changed or pair not in original.backtests:
            continue  # the forecaster is to blame, or the backtest is already reported
        backtests = original.backtests[pair].backtest, altered.backtests[pair].backtest
        for name, columns in _TRADING.items():
            first, second = (getattr(backtest, name) for backtest in backtests)
            if (time := first_difference(first, second, columns, cut)) is not None:
                yield pair.label, _sentence(name, time)


def _with_sides(forecasts: pd.DataFrame) -> pd.DataFrame:
    """Rules trade the side of a forecast, even if its move is within the tolerance."""
    return forecasts.assign(side=np.sign(forecasts["predicted"] - forecasts["close"]))


def _sentence(what: str, time: pd.Timestamp) -> str:
    return (
        f"its {what} first changed at {format_time(time)}. "
        "It reads the future, or does not give the same answer twice."
    )
