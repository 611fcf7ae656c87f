"""What tells one stretch of a journal from the next: hashes of its config and of its code, by part.

Journals hold these hashes and the names of their parts. So a change in how they are made begins a
new stretch in every journal that is kept, and costs it the evidence that it has gathered.
"""

import hashlib
import inspect
import json
import os
import re
from collections.abc import Iterator, Mapping, Set
from typing import Any

import pandas as pd
from pydantic import BaseModel

from foretest.features.outside import PythonFeature
from foretest.forecasters.chronos import Chronos
from foretest.plugins.user_code import UserCode
from foretest.study.config.study import Resolved, Study

_UPKEEP = {"end", "splits", "dividends", "renamed"}
"""The keys of `data` that keep up with the world, and try nothing new."""
_LIBRARIES = {"sklearn", "lightgbm", "xgboost", "catboost"}
"""To upgrade one of these, like foretest itself, is to try nothing new."""
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")


def config_hashes(study: Study) -> dict[str, str]:
    """Of the settings that differ from their defaults, so that a later foretest's new ones, like
    a comment or another order of keys, change nothing."""
    parts = stated(study.config.model_copy(update={"forecasters": {}, "strategies": {}}))
    parts["data"] = {name: each for name, each in parts["data"].items() if name not in _UPKEEP}
    if parts["data"].get("delisting_return") == 0:  # it was the default, and trades like today's
        del parts["data"]["delisting_return"]
    parts.pop("tearsheets", None)
    entries = {
        "forecasters": (*study.forecasters, *study.ensembles),
        "strategies": study.strategies,
    }
    for section, resolved in entries.items():
        for each in resolved:
            own = [each.plugin.name, stated(each.settings), stated(each.entry)]
            parts.setdefault(f"{section}.{each.variant.family}", {})[each.label] = own
    texts = {name: json.dumps(part, sort_keys=True) for name, part in parts.items()}
    return {name: _hash(_portable(text, study)) for name, text in texts.items()}


def _portable(text: str, study: Study) -> str:
    """Its paths as seen from the config's file, so that their folder can move."""
    folder = study.source.folder
    for spelling in (folder, folder.resolve()) if study.source.is_file else ():
        text = text.replace(json.dumps(f"{spelling}{os.sep}")[:-1], '"')
    return text


def code_hashes(study: Study) -> dict[str, str]:
    """Of the user's own code, and of pretrained weights."""
    codes: dict[str, list[str]] = {}
    for each in (*study.forecasters, *study.strategies):
        codes.setdefault(each.variant.family, []).extend(_code_of(each))
    for name, feature in study.features.definitions.items():
        if isinstance(feature, PythonFeature):
            codes[f"features.{name}"] = _files(feature.user_code) or [_source(feature.function)]
    return {
        f"the code of {name}": _hash(json.dumps(sorted(set(own))))
        for name, own in codes.items()
        if own
    }


def _code_of(resolved: Resolved) -> Iterator[str]:
    plugin, settings = resolved.plugin, resolved.settings
    if plugin.is_outside_code:
        yield from _files(plugin.user_code) or [plugin.digest or _source(plugin.cls)]
    for value in vars(settings).values():
        if hasattr(value, "digest") and re.split("[.:]", value.name)[0] not in _LIBRARIES:
            yield from _files(value.user_code) or [value.digest]
    if isinstance(settings, Chronos):
        yield settings.outside_inputs().decode()


def _files(code: UserCode | None) -> list[str]:
    return [hashlib.sha256(each).hexdigest() for each in code.contents()] if code else []


def _source(live: Any) -> str:
    """Of what was handed over in Python, as far as it can be found."""
    try:
        return inspect.getsource(live)
    except (OSError, TypeError):
        return str(getattr(live, "__qualname__", type(live).__qualname__))


def stated(value: Any) -> Any:
    """As plain data, less each setting that has its default. All tables look alike."""
    if isinstance(value, BaseModel):
        fields = type(value).model_fields
        given = {name: stated(getattr(value, name)) for name in fields}
        usual = {name: each.get_default(call_default_factory=True) for name, each in fields.items()}
        return {name: own for name, own in given.items() if own != stated(usual[name])}
    if isinstance(value, Mapping):
        return {str(key): stated(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(stated, value))
    if isinstance(value, Set):  # whose order differs from one process to the next
        return sorted(map(stated, value), key=str)
    if isinstance(value, pd.DataFrame | pd.Series):
        return "a table"
    if value is None or isinstance(value, str | int | float):
        return value
    return value.name if hasattr(value, "digest") else str(value)


def _hash(text: str) -> str:
    return hashlib.sha256(_ADDRESS.sub("", text).encode()).hexdigest()
