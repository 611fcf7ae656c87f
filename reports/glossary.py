"""What each column means: the scores' definitions, and those of the columns that reports add."""

from foretest.evaluation import glossary

DEFINITIONS = glossary.DEFINITIONS | {
    "forecast_verdict": (
        "Whether the forecasts beat their baseline, over all symbols and steps, by more than luck "
        "explains."
    ),
    "return_vs_hold": "The net return less that of buy-and-hold, in percentage points.",
    "unit_root_p": "The chance of a statistic this low if the series has a unit root.",
    "pnl": "The gain or loss of the round trip after costs, in money.",
    "net_return": "The round trip's P&L as a share of what it put in.",
    "is_open": "Whether it was still open at the end, and so is marked to the last close.",
    "target": "The share of equity that the order asked for.",
    "tearsheet": "A page of quantstats' figures. For more: foretest report RUN --tearsheet LABEL.",
}
