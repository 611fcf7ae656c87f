"""The base of every block of settings, and the field types that several blocks share."""

import re
from collections.abc import Callable
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Annotated, Any
from zoneinfo import ZoneInfo

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    GetJsonSchemaHandler,
    ValidationInfo,
    WrapValidator,
    field_validator,
)


class Unquoted(str):
    """A YAML scalar as it was typed. The field it lands in decides what it means.

    That is how the ticker `000660` stays text while `1e-4` becomes a number.
    """


class FromCommandLine(str):
    """Text from `--set`. If it is a path, it starts at the current folder."""


def infer_types(value: Any) -> Any:
    """Give unquoted scalars their evident type, for settings that declare none."""
    if isinstance(value, Unquoted):
        return _evident_value(str(value))
    if type(value) is dict:
        return {infer_types(key): infer_types(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(infer_types, value))
    return value


def _evident_value(text: str) -> bool | int | float | str:
    if text in ("true", "True", "false", "False"):
        return text.lower() == "true"
    if re.fullmatch(r"[-+]?(0|[1-9]\d*)", text):
        return int(text)
    if re.fullmatch(r"[-+]?((0|[1-9]\d*)(\.\d*)?|\.\d+)([eE][-+]?\d+)?", text):
        return float(text)
    return text


class Settings(BaseModel):
    """Frozen, with no unknown keys. A field's docstring is its entry in the reference."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        arbitrary_types_allowed=True,
        defer_build=True,
    )

    @field_validator("*")
    @classmethod
    def _type_the_untyped(cls, value: Any) -> Any:
        return infer_types(value)


def starting_folder(path: Any, info: ValidationInfo) -> Path:
    """Where that path starts, if it is relative."""
    folder = None if isinstance(path, FromCommandLine) else (info.context or {}).get("folder")
    return folder or Path.cwd()


def _in_full(value: Any, as_path: Callable[[Any], Path], info: ValidationInfo) -> Path:
    return starting_folder(value, info) / as_path(value).expanduser()


def parse_moment(value: Any) -> date | datetime:
    """A date, or a date and time. A zone offset is turned into UTC, the clock of intraday bars."""
    if isinstance(value, datetime):
        return value.astimezone(UTC).replace(tzinfo=None) if value.tzinfo else value
    if isinstance(value, date):
        return value
    try:
        if day := re.fullmatch(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)", value):
            return date(*map(int, day.groups()))
        if ":" in value:
            return parse_moment(datetime.fromisoformat(value))
    except (TypeError, ValueError):
        pass
    raise ValueError(f'"{value}" is not a date. Write it like 2020-01-31 or 2020-01-31 09:30.')


def fraction_or_count(value: float) -> float:
    if value >= 1 and value != int(value):
        raise ValueError(f"{value} is neither a fraction below 1 nor a whole number of bars.")
    return value


def known_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError(f'"{name}" is not a time zone. Write it like America/New_York.') from None
    return name


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str | Path) else value


class _OneOrMore(BeforeValidator):
    def __get_pydantic_json_schema__(self, core: Any, handler: GetJsonSchemaHandler) -> Any:
        several = handler(core)
        return {"anyOf": [several["items"], several]}


ConfigPath = Annotated[Path, WrapValidator(_in_full)]
"""A path, relative to the config file that names it."""

Horizon = Annotated[int, Field(ge=1, le=1000)]

Validation = Annotated[float, Field(ge=0), AfterValidator(fraction_or_count)]

Moment = Annotated[date | datetime, BeforeValidator(parse_moment)]

Day = Annotated[
    date, BeforeValidator(lambda value: date.fromordinal(parse_moment(value).toordinal()))
]

TimeZone = Annotated[str, AfterValidator(known_zone)]

OneOrMore = _OneOrMore(_as_list)
"""Lets a list of one be written without brackets: `Annotated[tuple[str, ...], OneOrMore]`."""
