"""A section's entries, with their grids expanded and their classes found."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

from foretest.core.errors import suggest
from foretest.core.plugins import Catalog, Plugin
from foretest.core.run import Variant
from foretest.core.settings import Settings, Unquoted
from foretest.study.catalogs import MODEL_CATALOG
from foretest.study.entries import Entry, ForecasterEntry, variant_label
from foretest.study.plan import fields_of, with_values
from foretest.study.source import Source
from foretest.study.yaml_source import Key

AnyEntry = TypeVar("AnyEntry", bound=Entry)


@dataclass(frozen=True)
class Draft:
    """One point on an entry's grid, with its class found and its settings not yet checked."""

    source: Source
    key: Key
    variant: Variant
    plugin: Plugin
    entry: Entry
    values: Mapping[str, Any]
    given_object: Settings | None

    def validate(self, cls: type[Settings], defaults: Mapping[str, Any]) -> Settings:
        values = {
            **{key: defaults[key] for key in defaults if key in cls.model_fields},
            **self.values,
        }
        for name, value in self.entry.search.extremes() if self.entry.search else ():
            source = self.source.redirect((*self.key, name), (*self.key, "search", name))
            source.validate(cls, with_values(values, {name: value}), self.key)
        settings = self.source.validate(cls, values, self.key)
        if self.given_object is None:
            return settings
        return self.given_object.model_copy(update=fields_of(settings))


def drafts(source: Source, section: str, catalog: Catalog) -> Iterator[Draft]:
    labels = set()
    for family, raw in source.data.get(section, {}).items():
        for draft in _expand(source, (section, str(family)), raw, catalog):
            if draft.variant.label in labels:
                raise source.error(draft.key, f'"{draft.variant.label}" comes twice. Remove one.')
            labels.add(draft.variant.label)
            yield draft


def entries(source: Source, section: str, entry_class: type[AnyEntry]) -> dict[str, AnyEntry]:
    """Each label's own keys, which tell how large the study is before anything is expanded."""
    return {
        str(family): _entry(source, (section, str(family)), raw, entry_class)
        for family, raw in source.data.get(section, {}).items()
    }


def _entry(source: Source, key: Key, raw: Any, entry_class: type[AnyEntry]) -> AnyEntry:
    given = raw if isinstance(raw, Mapping) else {}
    own = {name: given[name] for name in entry_class.model_fields if name in given}
    return source.validate(entry_class, own, key)


def _expand(source: Source, key: Key, raw: Any, catalog: Catalog) -> Iterator[Draft]:
    entry = _entry(source, key, raw, ForecasterEntry if catalog is MODEL_CATALOG else Entry)
    values = dict(raw) if isinstance(raw, Mapping) else {catalog.noun: raw}
    values = {name: values[name] for name in values if name not in type(entry).model_fields}
    for name in entry.grid:
        source = source.redirect((*key, name), (*key, "grid", name))
    find = cache(lambda named: catalog.find(named, source.folder))
    for point in entry.points():
        settings = with_values(values, point)
        named = settings.pop(catalog.noun, None)
        given = named if isinstance(named, Settings) else None
        if given is not None:
            settings = {name: getattr(given, name) for name in given.model_fields_set} | settings
            named = type(given)
        if not isinstance(named, str | type):
            raise _no_class_named(source, key, settings, catalog)
        with source.at(*key, catalog.noun):
            plugin = find(str(named) if isinstance(named, Unquoted) else named)
        family = str(key[-1])
        variant = Variant(variant_label(family, point), family, plugin.name, point)
        yield Draft(source, key, variant, plugin, entry, settings, given)


def _no_class_named(
    source: Source, key: Key, given: Mapping[str, Any], catalog: Catalog
) -> Exception:
    for name in given:
        if (hint := suggest(str(name), [catalog.noun])).endswith("?"):
            return source.error((*key, name), f'unknown key "{name}". {hint}')
    names = ", ".join(catalog.built_in)
    return source.error(key, f"add `{catalog.noun}:` with one of {names}, or file.py:Class.")
