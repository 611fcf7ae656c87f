"""A forecaster that seems better is tested again under each doubtful reading of the data."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from foretest.core.kinds import KINDS, Kind, leading_column
from foretest.core.labels import VerdictKey
from foretest.core.run import Record
from foretest.evaluation.doubts.base import Doubt, rows_of
from foretest.evaluation.forecasts.outcomes import Outcomes, outcomes_of
from foretest.evaluation.forecasts.ranks import CrossSection, Ranking
from foretest.evaluation.forecasts.skill import Comparison, compare_losses, compare_ranks


def tested_losses(
    families: Mapping[VerdictKey, Sequence[Outcomes]], doubts: Sequence[Doubt]
) -> list[Comparison]:
    """One for each family of blocks. All are of one forecaster, which a doubt rereads only once."""
    found = {key: compare_losses(blocks) for key, blocks in families.items()}
    for doubt in doubts:
        standing = [key for key, each in found.items() if each.is_promising and doubt.bears_on(key)]
        if standing and (reread := _outcomes(doubt, standing[0].forecaster)):
            for key in standing:
                again = compare_losses([reread[each.symbol, each.step] for each in families[key]])
                found[key] = found[key].doubted(doubt.reason, again.gain, again.hardest_p)
            del reread  # before the next is made
    return list(found.values())


def tested_ranks(ranking: Ranking, doubts: Sequence[Doubt]) -> Comparison:
    found, key = compare_ranks(ranking), VerdictKey(ranking.forecaster)
    for doubt in doubts:
        if found.is_promising and doubt.bears_on(key) and (again := _ranks_again(doubt, ranking)):
            found = found.doubted(doubt.reason, again.gain, again.hardest_p)
    return found


def with_only(kind: Kind, record: Record) -> Record:
    """A doubt goes by a forecaster's leading kind, so one that stands beside it is read alone."""
    others = {each.column: np.nan for each in KINDS if each is not kind}
    return replace(record, forecasts=record.forecasts.assign(**others))


def _outcomes(doubt: Doubt, label: str) -> dict[tuple[str, int], Outcomes]:
    if not (record := doubt.reread(label)):
        return {}
    own = rows_of(label, record)
    blocks = outcomes_of(own, *leading_column(own), record.market.panel)
    return {(block.symbol, block.step): block for block in blocks}


def _ranks_again(doubt: Doubt, ranking: Ranking) -> Comparison | None:
    if not (record := doubt.reread(label := ranking.forecaster)):
        return None
    market = ranking.market if record.market is doubt.record.market else CrossSection(record.market)
    return compare_ranks(market.ranking(label, rows_of(label, record)))
