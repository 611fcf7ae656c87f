"""What was tested, in words."""

from foretest.core.calendar import format_time
from foretest.core.run import Run
from foretest.reports.formats import amount, counted


def describe_span(run: Run) -> str:
    times = run.equity["time"] if len(run.equity) else run.forecasts["time"]
    span = f"{format_time(times.min())} to {format_time(times.max())}"
    symbols = counted(len(run.market.bars), "symbol")
    return f"{symbols}, out of sample {span}, {amount(run.market.bars_per_year)} bars per year."
