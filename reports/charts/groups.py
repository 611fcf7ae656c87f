"""How a ranking, or a backtest's positions, lean towards groups of symbols such as sectors."""

import numpy as np
import pandas as pd

from foretest.core.arrays import Floats, Rows
from foretest.core.labels import HOLDING
from foretest.core.market.facts import Fact
from foretest.core.market.panel import Market
from foretest.core.scores import QUANTILES
from foretest.evaluation.forecasts.ranks import quantiles
from foretest.reports.charts import parts
from foretest.reports.charts.parts import Figure, Trace, axis
from foretest.reports.view import SAMPLED_DATES, RunIndex, View

MOST_GROUPS = 25
NO_GROUP = "No group"
_NET = {
    "mode": "markers",
    "marker": {"color": parts.INK, "size": 7},
    "hovertemplate": "%{y}<br>Net: %{x:+.1%}<extra></extra>",
}


def group_tilt(view: View) -> Figure | None:
    """Of one unit long in the ranking's top fifth, and one short in its bottom fifth."""
    if not _has_groups(view.run.market):
        return None
    by_date, times, ranks = view.index.ranked(view.ranking)
    if not len(times):
        return None
    fifths = quantiles(ranks)
    top, bottom = (fifths == fifth for fifth in (len(QUANTILES) - 1, 0))
    top, bottom = (each / np.maximum(each.sum(axis=1, keepdims=True), 1) for each in (top, bottom))
    _, groups = _standing(view.run.market, times)
    sides = "Top fifth", "Bottom fifth"
    return _by_group(view, top - bottom, groups, sides, "Share of the fifth", len(by_date))


def group_exposure(view: View) -> Figure | None:
    """Its positions are rebuilt from its fills. They must come to the exposure that the account
    recorded, as futures and foreign currencies do not."""
    equity, fills = (view.run.ledgers[view.backtest][name] for name in ("equity", "fills"))
    if not _has_groups(view.run.market) or not len(fills["size"]):
        return None
    rows, closes, groups = view.index.once(_sampled_closes)
    columns = pd.Index(view.run.market.panel.symbols).get_indexer(list(fills["symbol"].labels))
    dates = equity["time"][rows].searchsorted(fills["time"])
    cells = dates * closes.shape[1] + columns[fills["symbol"].codes]
    bought = np.bincount(cells, fills["size"], closes.size)[: closes.size].reshape(closes.shape)
    value = equity["equity"][rows, None]
    weights = np.nan_to_num(bought.cumsum(axis=0) * closes) / np.where(value > 0, value, np.inf)
    if not np.allclose(np.abs(weights).sum(axis=1), equity["gross_exposure"][rows], atol=1e-4):
        return None
    sides = "Long", "Short"
    return _by_group(view, weights, groups, sides, "Share of equity", len(equity["time"]))


def _has_groups(market: Market) -> bool:
    return bool(market.groups) and Fact.GROUP in market.panel.facts


def _sampled_closes(index: RunIndex) -> tuple[Rows, Floats, Rows]:
    times = index.curve(HOLDING).index
    rows = parts.keep_evenly(SAMPLED_DATES, len(times))
    return rows, *_standing(index.run.market, times[rows])


def _standing(market: Market, times: pd.DatetimeIndex) -> tuple[Floats, Rows]:
    """Each symbol's last close and its group, time by symbol. To have none is the last group."""
    panel, moments = market.panel, times.to_numpy()
    closes, groups = np.empty((2, len(times), len(panel.symbols)))
    for column, symbol in enumerate(panel.in_turn(panel.symbols)):
        rows = np.maximum(panel.stamps(symbol).searchsorted(moments, "right") - 1, 0)
        closes[:, column] = panel.values(symbol, "close")[rows]
        groups[:, column] = panel.fact(symbol, Fact.GROUP)[rows]
    return closes, np.nan_to_num(groups, nan=len(market.groups)).astype(np.intp)


def _by_group(
    view: View, weights: Floats, groups: Rows, sides: tuple[str, str], title: str, dates: int
) -> Figure:
    """The mean of each side as bars, and the net as a dot with its range, largest at the top."""
    names = [*view.run.market.groups, NO_GROUP]
    cells = (groups + len(names) * np.arange(len(groups))[:, None]).ravel()
    long, short = (
        np.bincount(cells, side(weights, 0).ravel(), len(groups) * len(names)).reshape(
            -1, len(names)
        )
        for side in (np.maximum, np.minimum)
    )
    net, present = long + short, np.unique(groups)
    mean = net.mean(axis=0)
    shown = present[np.argsort(-np.abs(mean[present]), kind="stable")[:MOST_GROUPS]]
    shown = shown[np.argsort(mean[shown], kind="stable")]
    y, below = [parts.text(names[each]) for each in shown], (mean - net.min(axis=0))[shown]
    reach = parts.whiskers((net.max(axis=0) - mean)[shown], parts.INK) | {"arrayminus": below}
    traces = [
        *(
            _side(name, held.mean(axis=0)[shown], y, colour)
            for name, held, colour in zip(sides, (long, short), ("#8fb2dc", "#eeb072"), strict=True)
            if held.any()
        ),
        {"name": "Net, and its range", "x": mean[shown], "y": y, "error_x": reach, **_NET},
    ]
    note = f"On {len(groups)} dates, evenly spread. " * (len(groups) < dates)
    note += f"The {len(shown)} largest of {len(present)} groups." * (len(shown) < len(present))
    layout = {"barmode": "relative", "bargap": 0.35, "height": parts.rows_height(len(shown))}
    x = axis(f"{title}, mean over time", "~%", ".1%")
    return parts.figure(traces, x, parts.names_axis(), note.strip(), **layout)


def _side(name: str, shares: Floats, groups: list[str], colour: str) -> Trace:
    hover = f"%{{y}}<br>{name}: %{{x}}<extra></extra>"
    bars = {"type": "bar", "orientation": "h", "marker": {"color": colour}, "hovertemplate": hover}
    return {"name": name, "x": shares, "y": groups, **bars}
