"""A forward test's return, within what its backtest led one to expect."""

from foretest.core.labels import HOLDING
from foretest.evaluation.forward.expectation import BAND
from foretest.reports.charts import parts
from foretest.reports.charts.parts import Figure, axis, series
from foretest.reports.charts.timeline import band, over_time
from foretest.reports.view import View


def expected_band(view: View) -> Figure | None:
    if view.run.forward is None:
        return None
    rows, held = (
        view.index.rows(view.run.forward.band, **pair._asdict())
        for pair in (view.backtest, HOLDING)
    )
    if not rows.count:
        return None
    traces = [
        *(band(f"{BAND:.0%} band", rows["band_low"], rows["band_high"]) * rows.has("band_low")),
        series("Expected from the backtest", rows["backtest"], parts.BLUE, width=1, dash="dash"),
        series("Live", rows["live"], parts.BLUE, width=2.5),
    ]
    if view.backtest != HOLDING and held.count == rows.count:
        traces.insert(-1, series(f"{HOLDING.label}, live", held["live"], parts.SLATE, width=1))
    return over_time(view, rows["time"], traces, axis("Return so far", "~%", "+.2%"))
