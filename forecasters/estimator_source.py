"""Where the `sklearn` model's estimator comes from: an import path, or an object in Python."""

from collections.abc import Mapping
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

from pydantic import PlainSerializer, PlainValidator, ValidationInfo

from foretest.core.errors import ConfigError, suggest
from foretest.core.plugins import find_class
from foretest.core.user_code import UserCode
from foretest.forecasters.tabular import Model

EXAMPLE = "sklearn.ensemble:HistGradientBoostingRegressor"


@dataclass(frozen=True)
class NamedEstimator:
    name: str
    """`module:Class` or `file.py:Class`."""
    digest: str
    """Of its source. Being part of a setting, it joins the cache key."""
    user_code: UserCode | None

    def create(self, params: Mapping[str, Any]) -> Model:
        home, _, class_name = self.name.rpartition(":")
        module = self.user_code.load() if self.user_code else import_module(home)
        return _with_params(getattr(module, class_name), params)

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Fitted estimators follow in the same pickle, and need their class to be importable.
        vars(self).update(state)
        if self.user_code:
            self.user_code.load()


@dataclass(frozen=True)
class GivenEstimator:
    prototype: Model
    """An estimator or its class. No hash can cover it, so its fits are never cached."""

    @property
    def name(self) -> str:
        return f"<{type(self.prototype).__name__} object>"

    def create(self, params: Mapping[str, Any]) -> Model:
        from sklearn.base import clone

        if isinstance(self.prototype, type):
            return _with_params(self.prototype, params)
        return _set_params(clone(self.prototype), params)


def _with_params(cls: type, params: Mapping[str, Any]) -> Model:
    try:
        return cls(**params)
    except TypeError:
        # Either a name is unknown, which this explains, or it is a part's: `estimator__alpha`.
        return _set_params(cls(), params)


def _set_params(model: Model, params: Mapping[str, Any]) -> Model:
    known = model.get_params()
    if unknown := [name for name in params if name not in known]:
        owner, hint = type(model).__name__, suggest(unknown[0], known)
        raise ValueError(f'params: {owner} has no parameter "{unknown[0]}". {hint}')
    return model.set_params(**params)


def _locate(value: Any, info: ValidationInfo) -> NamedEstimator | GivenEstimator:
    if isinstance(value, NamedEstimator | GivenEstimator):
        return value
    if not isinstance(value, str):
        return GivenEstimator(_checked(value))
    reference = value if ":" in value else ":".join(value.rsplit(".", 1))
    if ":" not in reference or value.endswith(".py"):
        raise ValueError(f'"{value}" is not an import path. Write it like {EXAMPLE}.')
    try:
        plugin = find_class(reference, (info.context or {}).get("folder", Path.cwd()))
    except ConfigError as error:
        raise ValueError(str(error)) from None
    _checked(plugin.cls)
    return NamedEstimator(str(plugin.name), plugin.digest or "", plugin.user_code)


def _checked(estimator: Any) -> Any:
    for method in ("fit", "predict", "get_params"):
        if not hasattr(estimator, method):
            name = getattr(estimator, "__name__", type(estimator).__name__)
            raise ValueError(
                f"{name} has no `{method}`. Give a scikit-learn regressor or classifier, such as "
                f"{EXAMPLE}."
            )
    return estimator


EstimatorSource = Annotated[
    NamedEstimator | GivenEstimator,
    PlainValidator(_locate, json_schema_input_type=str),
    PlainSerializer(lambda source: source.name, return_type=str),
]
