"""The order of the page: its sections, their tables, and which comes first for each study."""

from dataclasses import dataclass, replace

from foretest.core.labels import NAIVE
from foretest.core.run import Run
from foretest.evaluation.forward.expectation import BAND
from foretest.reports.formats import PUBLICATION_TITLE
from foretest.reports.leaderboard import scorers, symbol_forecasters, volatility_forecasters
from foretest.reports.page import panels, tables
from foretest.reports.page.panels import BACKTEST, BOTH, FORECAST, ONCE, RANKING, SYMBOL, PagePanel


@dataclass(frozen=True)
class Section:
    name: str
    title: str
    selectors: tuple[str, ...]
    panels: tuple[PagePanel, ...]
    opens_page: bool = False
    """Whether it stands even before the leaderboard."""


PUBLICATION = PagePanel(
    tables.publication, ONCE, PUBLICATION_TITLE,
    "A pretrained model may have learned the earlier bars by heart. The other tables and the "
    "charts cover both spans, but verdicts, p-values and places only the later.",
    wide=True,
)  # fmt: skip

FORWARD = Section("forward", "Forward test", BACKTEST, (
    *panels.FORWARD,
    PagePanel(
        tables.forward_results, ONCE, "Live, beside the backtest",
        f"What the backtest led one to expect over as many bars, and its {BAND:.0%} band.",
        wide=True, leads=True,
    ),
    PagePanel(tables.stretches, ONCE, "Stretches", "Each is one config and one code.", wide=True),
    PagePanel(tables.late_entries, ONCE, "Late entries", "Written and due in UTC.", wide=True),
    PagePanel(
        tables.disagreements, ONCE, "Disagreements",
        "Where today's bars, or a fresh backtest, differ from the journal.",
        wide=True, leads=True,
    ),
), opens_page=True)  # fmt: skip

FITS = (
    PagePanel(tables.picks, ONCE, "What the searches picked", "In each fold, from its past alone."),
    PagePanel(tables.seeds, ONCE, "Spread over seeds", "Each seed scored by itself."),
)

RANKINGS = Section("rankings", "Rankings", RANKING, (
    PagePanel(
        tables.ranking_summary, RANKING, "Scores", "At its horizon, before costs.",
        wide=True, leads=True,
    ),
    PagePanel(tables.all_ranking_scores, RANKING, "All scores", wide=True),
    *panels.RANKINGS,
))  # fmt: skip

FORECASTS = Section("forecasts", "Forecasts", ("forecaster", "symbol", "step"), (
    PagePanel(tables.forecast_summary, FORECAST, "Scores", wide=True, leads=True, pools=BOTH),
    PagePanel(tables.all_forecast_scores, FORECAST, "All scores", wide=True, pools=BOTH),
    *panels.FORECASTS,
    PagePanel(
        tables.symbol_scores, ("forecaster",), "By symbol and step",
        "Each verdict allows for all the others.",
        wide=True,
    ),
    PagePanel(tables.forecast_scores, SYMBOL, "All forecasters", "Over all steps.", wide=True),
    PagePanel(
        tables.pairs, ("symbol", "step"), "Pairwise tests of direction",
        "McNemar's test that two forecasters are right equally often. Not corrected for the "
        "number of pairs.",
        wide=True,
    ),
))  # fmt: skip

TRADING = Section("trading", "Trading", ("backtest", "symbol"), (
    PagePanel(tables.backtest_summary, BACKTEST, "Scores", wide=True, leads=True),
    PagePanel(tables.all_backtest_scores, BACKTEST, "All scores", wide=True),
    *panels.TRADING,
    PagePanel(
        tables.trades, BACKTEST, "Trades", "Round trips, after costs.", wide=True, leads=True,
    ),
    PagePanel(tables.order_outcomes, BACKTEST, "What became of the orders", wide=True),
    PagePanel(
        tables.unfilled_orders, BACKTEST, "Orders refused, cut or left unfilled",
        "The refused and the cut come first, with the rarest cause at the top.",
        wide=True,
    ),
))  # fmt: skip

METHOD = Section("method", "Data and method", SYMBOL, (
    PagePanel(tables.costs, ONCE, "Costs and limits", wide=True, leads=True),
    *panels.METHOD,
    PagePanel(tables.symbols, ONCE, "Data", "Training bars included."),
    PagePanel(
        tables.stationarity, SYMBOL, "Augmented Dickey-Fuller test",
        "A small p-value is evidence that the series is stationary. Prices seldom are.",
    ),
))  # fmt: skip


@dataclass(frozen=True)
class Layout:
    above: tuple[PagePanel, ...]
    """What stands between the verdict and the leaderboard, as it says how to read that."""
    below: tuple[PagePanel, ...]
    sections: tuple[Section, ...]

    @property
    def panels(self) -> list[PagePanel]:
        return [*self.above, *self.below, *(each for part in self.sections for each in part.panels)]


def layout_of(run: Run) -> Layout:
    """What the study asked comes first: equity, unless it asked for a forward test, a ranking or
    only volatility."""
    judged = set(symbol_forecasters(run)) - {NAIVE}
    is_ranking = bool(scorers(run))
    is_volatility = bool(judged) and judged == set(volatility_forecasters(run))
    is_trading = not (run.forward or is_ranking or is_volatility)
    trading = TRADING if is_trading else _with(TRADING, panels.OVERVIEW)
    if is_ranking:
        order = [_with(RANKINGS, FITS), *([FORECASTS] if judged else []), trading]
    else:
        order = [_with(FORECASTS, FITS), trading, RANKINGS] if judged else [_with(trading, FITS)]
    below = panels.OVERVIEW if is_trading else ()
    return Layout((PUBLICATION,), below, (FORWARD, *order, METHOD))


def _with(section: Section, more: tuple[PagePanel, ...]) -> Section:
    """With these among what is a click away."""
    folded = [replace(each, leads=False) for each in more]
    return replace(section, panels=(*section.panels, *folded))
