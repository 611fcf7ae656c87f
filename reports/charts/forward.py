"""A forward test's return, within what its backtest led one to expect."""

from foretest.evaluation.forward.expectation import BAND
from foretest.reports.charts import parts
from foretest.reports.charts.parts import Figure, Trace, axis, line, over_time
from foretest.reports.view import View


def expected_band(view: View) -> Figure | None:
    if view.run.forward is None:
        return None
    rows = view.index.rows(view.run.forward.band, **view.backtest._asdict())
    if not rows.count:
        return None
    times, name = rows["time"], f"{BAND:.0%} band"
    shade: Trace = {"width": 0, "legendgroup": name, "fillcolor": parts.PALE_BLUE}
    traces = [
        line(name, times, rows["band_low"], parts.GREY, view.points, showlegend=False, **shade),
        line(name, times, rows["band_high"], parts.GREY, view.points, fill="tonexty", **shade),
        line("Expected from the backtest", times, rows["backtest"], parts.GREY, view.points),
        line("Live", times, rows["live"], parts.BLUE, view.points, width=2),
    ]
    return over_time(traces, axis("Return so far", "~%", ".1%"))
