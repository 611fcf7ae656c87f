"""A config as the user gave it, with the line of each key, so that messages can point to it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from foretest.core.errors import ConfigError
from foretest.core.settings import FromCommandLine, Unquoted
from foretest.core.validation import Key, explain
from foretest.study.config.model import REFIT_KEYS

MAX_BYTES = 256 * 1024
MAX_DEPTH = 20
MAX_VALUES = 100_000
"""Counted after aliases are expanded, which a few hundred bytes can make explode."""

Model = TypeVar("Model", bound=BaseModel)
ConfigLike = str | PathLike[str] | Mapping[str, Any]
_RIVALS = {
    "data": [{"files"}, {"yahoo"}, {"sample"}],
    "walk_forward": [{"holdout"}, set(REFIT_KEYS)],
}


@dataclass(frozen=True)
class Document:
    name: str
    data: Any
    lines: dict[Key, int] = field(default_factory=dict)


def read_yaml(path: Path) -> Document:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise ConfigError(
            f"{path}: {error.strerror}. Name a YAML file; `foretest init` writes one."
        ) from None
    if len(content) > MAX_BYTES:
        raise ConfigError(f"{path} is over {MAX_BYTES // 1024} kB, the limit for a config.")
    return parse_yaml(content, str(path))


def parse_yaml(text: bytes | str, name: str) -> Document:
    try:
        _refuse_deep_nesting(text, name)
        root = yaml.compose(text, Loader=yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        raise ConfigError(_syntax_message(error, name)) from None
    except yaml.reader.ReaderError as error:
        raise ConfigError(
            f"{name}: not UTF-8 text ({error.reason}, at byte {error.position}). Save it as UTF-8."
        ) from None
    builder = _Builder(name)
    return Document(name, builder.build(root, ()) if root else None, builder.lines)


def _refuse_deep_nesting(text: bytes | str, name: str) -> None:
    depth = 0
    for event in yaml.parse(text, Loader=yaml.BaseLoader):
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_DEPTH and (mark := event.start_mark):
            raise ConfigError(f"{name}:{mark.line + 1}: nested over {MAX_DEPTH} deep, the limit.")


def _syntax_message(error: yaml.MarkedYAMLError, name: str) -> str:
    mark = error.problem_mark or error.context_mark
    problem = ", ".join(part for part in (error.context, error.problem) if part)
    if "'\\t'" in problem:
        fix = "Indent with spaces, not tabs."
    elif error.context_mark and "\N{NO-BREAK SPACE}" in (error.context_mark.get_snippet() or ""):
        fix = "There is a no-break space, as pasted from a web page. Type a plain one."
    elif "double-quoted" in problem:
        fix = "Put a path that has backslashes in single quotes."
    else:
        fix = "Check the indentation, brackets and quotes on this line and the one before."
    return f"{name}:{mark.line + 1 if mark else 1}: invalid YAML: {problem}. {fix}"


class _Builder:
    """Stands in for PyYAML's constructor, which guesses types and lets duplicate keys pass."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.lines: dict[Key, int] = {}
        self.values = 0

    def build(self, node: yaml.Node, key: Key) -> Any:
        self._count(node, len(key))
        self.lines.setdefault(key, node.start_mark.line + 1)
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, key)
        if isinstance(node, yaml.SequenceNode):
            return [self.build(item, (*key, index)) for index, item in enumerate(node.value)]
        if getattr(node, "style", None):
            return node.value
        return None if node.value in ("", "~", "null") else Unquoted(node.value)

    def _mapping(self, node: yaml.MappingNode, key: Key) -> dict[str, Any]:
        mapping = {}
        for name_node, value in self._pairs(node, key, depth=len(key)):
            self.lines[(*key, name_node.value)] = name_node.start_mark.line + 1
            name = name_node.value if name_node.style else Unquoted(name_node.value)
            mapping[name] = self.build(value, (*key, name_node.value))
        return mapping

    def _pairs(self, node: yaml.Node, key: Key, depth: int) -> Iterator[tuple[Any, yaml.Node]]:
        """A mapping's pairs, those merged in with `<<` first so that its own win."""
        self._count(node, depth)
        if not isinstance(node, yaml.MappingNode):
            raise self._error(node, "`<<` merges mappings only, as in `<<: *defaults`.")
        self._check_keys(node, key)
        for name, value in node.value:
            if name.value == "<<":
                for merged in reversed(value.value if value.id == "sequence" else [value]):
                    yield from self._pairs(merged, key, depth + 1)
        yield from (pair for pair in node.value if pair[0].value != "<<")

    def _check_keys(self, node: yaml.MappingNode, key: Key) -> None:
        first_lines: dict[str, int] = {}
        for name, _ in node.value:
            if not isinstance(name, yaml.ScalarNode):
                raise self._error(name, "a key must be plain text. Put it in quotes.")
            if name.value in first_lines:
                raise self._error(
                    name,
                    f"{dotted((*key, name.value))}: duplicate key, first given on line "
                    f"{first_lines[name.value]}. Remove or rename one.",
                )
            first_lines[name.value] = name.start_mark.line + 1

    def _count(self, node: yaml.Node, depth: int) -> None:
        self.values += 1
        if depth > MAX_DEPTH:
            raise self._error(node, f"aliases nest this over {MAX_DEPTH} deep, the limit.")
        if self.values > MAX_VALUES:
            raise self._error(node, f"aliases expand this past {MAX_VALUES:,} values, the limit.")

    def _error(self, node: yaml.Node, problem: str) -> ConfigError:
        return ConfigError(f"{self.name}:{node.start_mark.line + 1}: {problem}")


def dotted(key: Key) -> str:
    return ".".join(map(str, key))


@dataclass(frozen=True)
class Source:
    data: Mapping[str, Any]
    name: str
    folder: Path
    """Where relative paths start."""
    places: Mapping[Key, str] = field(default_factory=dict)
    timezone: str | None = None
    """The data's, once known. A setting that names a file of times has to agree with it."""
    is_file: bool = False

    def error(self, key: Key, problem: str) -> ConfigError:
        known = (key[:length] for length in range(len(key), -1, -1))
        place = next((self.places[part] for part in known if part in self.places), "")
        return ConfigError(": ".join(filter(None, [place, dotted(key), problem])))

    @contextmanager
    def at(self, *key: str | int) -> Iterator[None]:
        """Give this place to a ConfigError from code that knows nothing of the file."""
        try:
            yield
        except ConfigError as error:
            raise self.error(key, str(error)) from None

    def validate(self, model: type[Model], data: Any, key: Key = ()) -> Model:
        context = {"folder": self.folder, "timezone": self.timezone}
        try:
            return model.model_validate(data, context=context)
        except ValidationError as error:
            inner_key, problem = explain(error, model, data)
            raise self.error((*key, *inner_key), problem) from None

    def redirect(self, key: Key, to: Key) -> "Source":
        """Report `key` at the line of `to`, where its value really stands."""
        if to not in self.places:
            return self
        return replace(self, places={**self.places, key: self.places[to]})


def read_source(config: ConfigLike, overrides: Sequence[str] = ()) -> Source:
    if isinstance(overrides, str | Mapping):
        raise ConfigError('overrides is a list of texts, such as ["broker.cash=5000"].')
    source = _from_mapping(config) if isinstance(config, Mapping) else _from_file(config)
    for override in overrides:
        source = _overridden(source, override)
    return source


def _from_mapping(config: Mapping[str, Any]) -> Source:
    return Source(config, "study", Path.cwd())


def _from_file(config: str | PathLike[str]) -> Source:
    if not isinstance(config, str | PathLike):
        raise ConfigError(f"A config is a YAML file's path or a dict, not {type(config).__name__}.")
    path = Path(config).expanduser()
    document = read_yaml(path)
    if not isinstance(document.data, dict):
        state = "is empty" if document.data is None else "is not a mapping of keys to values"
        raise ConfigError(
            f"{path}:1: the config {state}. It needs `data:` and `forecasters:`; "
            "`foretest init` writes an example."
        )
    places = {key: f"{path}:{line}" for key, line in document.lines.items()}
    return Source(document.data, path.stem, path.absolute().parent, places, is_file=True)


def _overridden(source: Source, override: str) -> Source:
    name, equals, text = override.partition("=")
    if not (name and equals):
        raise ConfigError(f'--set "{override}": write key=value, as in broker.commission_bps=5.')
    key = tuple(name.strip().split("."))
    value = _from_command_line(parse_yaml(text, f"--set {name}").data)
    places = {known: place for known, place in source.places.items() if known[: len(key)] != key}
    new_keys = [key[:length] for length in range(1, len(key) + 1) if key[:length] not in places]
    return replace(
        source,
        data=assigned(_without_rivals(source.data, key), name.strip(), value),
        places={**places, **dict.fromkeys(new_keys, "--set")},
    )


class _UnquotedFromCommandLine(Unquoted, FromCommandLine):
    pass


def _from_command_line(value: Any) -> Any:
    """Only its setting can tell whether a text is a path, unless it names code in a file."""
    if isinstance(value, dict):
        return {key: _from_command_line(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(_from_command_line, value))
    if value is None:
        return None
    if re.fullmatch(r".+\.py:\w+", value):
        return str(Path(value).expanduser().absolute())
    return (_UnquotedFromCommandLine if isinstance(value, Unquoted) else FromCommandLine)(value)


def _without_rivals(data: Mapping[str, Any], key: tuple[str, ...]) -> Mapping[str, Any]:
    """An override replaces the keys that it cannot stand beside, as `files` does `yahoo`."""
    block = data.get(key[0])
    if len(key) < 2 or not isinstance(block, Mapping):
        return data
    sides = _RIVALS.get(key[0], [])
    if not any(key[1] in side for side in sides):
        return data
    rivals = {name for side in sides if key[1] not in side for name in side}
    return {**data, key[0]: {name: block[name] for name in block if name not in rivals}}


def assigned(data: Mapping[str, Any], name: str, value: Any) -> dict[str, Any]:
    """A copy of `data` with a value set under a dotted name such as `params.max_depth`."""
    head, dot, rest = name.partition(".")
    if not dot:
        return {**data, head: value}
    inner = data.get(head)
    return {**data, head: assigned(inner if isinstance(inner, Mapping) else {}, rest, value)}
