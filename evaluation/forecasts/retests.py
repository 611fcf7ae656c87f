"""A forecaster that seems better is tested again under each doubtful reading of the data."""

from collections.abc import Iterable, Sequence
from functools import cache

from foretest.core.kinds import Kind
from foretest.core.run import Record
from foretest.evaluation.doubts.base import Doubt
from foretest.evaluation.forecasts.outcomes import Outcomes, outcomes_of
from foretest.evaluation.forecasts.ranks import CrossSection, Ranking
from foretest.evaluation.forecasts.skill import Comparison, compare_losses, compare_ranks


class Retests:
    def __init__(self, doubts: Sequence[Doubt]) -> None:
        self._doubts = doubts
        self._outcomes = cache(_outcomes)

    def of_losses(self, blocks: Sequence[Outcomes]) -> Comparison:
        """The blocks are of one forecaster."""
        if not (found := compare_losses(blocks)).is_promising:
            return found
        label, kind = blocks[0].forecaster, blocks[0].kind
        again = (
            (doubt, compare_losses([reread[block.symbol, block.step] for block in blocks]))
            for doubt in self._doubts
            if (reread := self._outcomes(doubt, label, kind))
        )
        return _weakest(found, again)

    def of_ranks(self, ranking: Ranking) -> Comparison:
        if not (found := compare_ranks(ranking)).is_promising:
            return found
        again = (
            (doubt, compare_ranks(_ranking(record, ranking.forecaster)))
            for doubt in self._doubts
            if (record := doubt.reread(ranking.forecaster))
        )
        return _weakest(found, again)


def _outcomes(doubt: Doubt, label: str, kind: Kind) -> dict[tuple[str, int], Outcomes]:
    if not (record := doubt.reread(label)):
        return {}
    own = record.forecasts[record.forecasts["forecaster"] == label]
    values = kind.from_column(own[kind.column].to_numpy(float), own["close"].to_numpy(float))
    blocks = outcomes_of(own, kind, values, record.market.panel)
    return {(block.symbol, block.step): block for block in blocks}


def _ranking(record: Record, label: str) -> Ranking:
    own = record.forecasts[record.forecasts["forecaster"] == label]
    return CrossSection(record.market).ranking(label, own)


def _weakest(found: Comparison, retests: Iterable[tuple[Doubt, Comparison]]) -> Comparison:
    for doubt, again in retests:
        found = found.doubted(doubt.reason, again.gain, max(again.p_value, again.p_in_doubt))
    return found
