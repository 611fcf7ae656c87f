"""Every doubt that a good verdict must outlast, besides that of the prices inside bars."""

from foretest.core.run import Record
from foretest.evaluation.doubts.base import Doubt

# fmt: off
DOUBTS: tuple[type[Doubt], ...] = (
)
# fmt: on


def doubts_about(record: Record) -> list[Doubt]:
    return [doubt(record) for doubt in DOUBTS]
