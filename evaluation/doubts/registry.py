"""Every doubt that a good verdict must outlast, besides that of the prices inside bars."""

from foretest.core.run import Record
from foretest.evaluation.doubts.base import Doubt
from foretest.evaluation.doubts.holding import Carry, Delistings, ExchangeRates, Interest
from foretest.evaluation.doubts.prices import BadPrices, LateRanges, RollGaps, StaleOpens
from foretest.evaluation.doubts.withheld import WholeGain

# fmt: off
DOUBTS: tuple[type[Doubt], ...] = (
    BadPrices,
    StaleOpens,
    RollGaps,
    LateRanges,
    Delistings,
    ExchangeRates,
    Carry,
    Interest,
)
# fmt: on


def doubts_about(record: Record) -> list[Doubt]:
    withheld = (WholeGain(record, each) for each in record.withheld)
    return [*withheld, *(doubt(record) for doubt in DOUBTS)]
