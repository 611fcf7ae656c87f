"""Every doubt that a good verdict must outlast, besides that of the prices inside bars."""

from foretest.core.run import Record
from foretest.evaluation.doubts import prices
from foretest.evaluation.doubts.base import Doubt
from foretest.evaluation.doubts.holding import Carry, Delistings, ExchangeRates, Interest
from foretest.evaluation.doubts.together import Together
from foretest.evaluation.doubts.withheld import WholeGain

DOUBTS: tuple[type[Doubt], ...] = (
    Delistings,  # before the jump of a bid can be mended away, which would leave it worthless
    prices.BadPrices,
    prices.StaleOpens,
    prices.StaleCloses,
    prices.Bounce,
    prices.RollGaps,
    prices.LateRanges,
    ExchangeRates,
    Carry,
    Interest,
)


def doubts_about(record: Record) -> list[Doubt]:
    withheld = (WholeGain(record, each) for each in record.withheld)
    doubts = [doubt(record) for doubt in DOUBTS]
    return [*withheld, *doubts, Together(record, doubts)]
