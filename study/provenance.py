"""What it takes to repeat a run: every setting resolved, and the versions and hashes."""

import platform
from collections.abc import Sequence
from datetime import UTC, datetime
from importlib.metadata import version
from itertools import groupby
from typing import Any

from foretest.core.market import Market
from foretest.core.settings import Settings
from foretest.study.fingerprint import fingerprint, own_source
from foretest.study.plan import Planned, Study

BARS_FILE = "bars.parquet"

_LIBRARIES = (
    *("arch", "backtrader", "numpy", "optuna", "pandas", "prophet", "pydantic", "quantstats"),
    *("scikit-learn", "scipy", "statsmodels", "torch", "yfinance"),
)


def resolved_config(study: Study) -> dict[str, Any]:
    """A config that repeats the study from the bars saved beside it."""
    config = study.config
    forecasters = [*study.forecasters, *study.ensembles] if config.forecasters else []
    return _plain(config, exclude={"data", "forecasters", "strategies"}) | {
        "data": config.data.for_saved_bars(BARS_FILE),
        "forecasters": _entries(forecasters, "model"),
        "strategies": _entries(study.strategies, "rule"),
    }


def _entries(planned: Sequence[Planned], class_key: str) -> dict[str, Any]:
    families = groupby(planned, key=lambda each: each.variant.family)
    return {family: _entry(list(variants), class_key) for family, variants in families}


def _entry(variants: list[Planned], class_key: str) -> dict[str, Any]:
    """The settings that all variants share, and the grid that tells them apart."""
    first = variants[0]
    dumps = [{class_key: each.plugin.name, **_plain(each.settings)} for each in variants]
    shared = {
        key: value
        for key, value in dumps[0].items()
        if all(key in d and d[key] == value for d in dumps)
    }
    own_keys = _plain(first.entry)
    return shared | {key: value for key, value in own_keys.items() if value}


def _plain(settings: Settings, exclude: set[str] | None = None) -> dict[str, Any]:
    return settings.model_dump(mode="json", exclude=exclude, fallback=repr, warnings=False)


def manifest(study: Study, market: Market) -> dict[str, Any]:
    planned = (*study.forecasters, *study.strategies)
    return {
        **stamp(study.source.name),
        "data": _plain(study.config.data),
        "hashes": {
            "bars": fingerprint(market.bars, market.benchmark),
            "foretest": own_source(),
            **{each.plugin.name: each.plugin.digest for each in planned if each.plugin.digest},
        },
    }


def stamp(name: str) -> dict[str, Any]:
    return {
        "name": name,
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "foretest": version("foretest"),
        "python": platform.python_version(),
        "libraries": {library: version(library) for library in _LIBRARIES},
    }
