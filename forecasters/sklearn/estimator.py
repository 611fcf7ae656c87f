"""Any scikit-learn regressor or classifier as a forecaster, by import path or as an object."""

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import Field, PlainSerializer, PlainValidator, ValidationInfo, model_validator

from foretest.core.arrays import Floats, Rows
from foretest.core.errors import ConfigError, RunError, suggest
from foretest.core.kinds import Forecast
from foretest.forecasters.base import FitLog
from foretest.forecasters.sklearn.base import (
    DirectionClassifier,
    MaxRows,
    Model,
    catching_warnings,
    in_chunks,
    table,
)
from foretest.forecasters.sklearn.variance import VarianceRegressor
from foretest.forecasters.supervised.base import Inputs, Regressor, Window
from foretest.forecasters.supervised.importance import Losses, few_of
from foretest.forecasters.supervised.samples import Samples, Split, Windows
from foretest.plugins.catalog import find_class
from foretest.plugins.user_code import UserCode

EXAMPLE = "sklearn.ensemble:HistGradientBoostingRegressor"

KNOWN_LIBRARIES = ("sklearn", "lightgbm", "xgboost", "catboost")
"""Their estimators learn from the rows that they are given, and open no file."""
SLOW_FAMILIES = ("sklearn.svm", "sklearn.neighbors", "sklearn.gaussian", "sklearn.kernel_ridge")
"""Their time grows faster than their rows."""
TREE_FAMILIES = (
    *("lightgbm", "xgboost", "catboost", "sklearn.tree"),
    *(f"sklearn.ensemble.{module}" for module in ("_forest", "_gb", "_hist_gradient_boosting")),
)
"""They only compare inputs, so single precision serves, and each call has a high fixed cost."""
SYMBOLS_A_CALL = 50
UNCONVERGED = "The estimator had not converged in some training window. See its params."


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
    return NamedEstimator(str(plugin.name), plugin.digest, plugin.user_code)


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


class Estimator(DirectionClassifier, Regressor):
    """Any scikit-learn estimator. A regressor forecasts prices, and a classifier direction."""

    estimator: EstimatorSource = Field("sklearn.linear_model:BayesianRidge", validate_default=True)
    """An import path: `module:Class`, `module.Class` or `file.py:Class`. In Python, an object."""
    params: dict[str, Any] = Field({})
    """The estimator's own parameters. An unset `random_state` gets the study's seed, and an unset
    `n_jobs` gets `threads`."""
    inputs: Inputs = ("close",)
    """What the model reads: any of close, ohlcv, indicators (Kim's twelve) and ranges."""
    window: Window = 5
    """How many bars of inputs each forecast reads."""
    calibrate: bool = False
    """Scale a classifier's probabilities to the skill shown on the validation bars."""
    max_rows: MaxRows = 100_000
    """Train on at most this many recent rows of each symbol; for kernel and neighbour models, of
    all symbols together."""

    trusted: ClassVar[bool] = False

    _regressors: list[Model]

    def outside_code(self) -> tuple[type, ...]:
        subclass = () if type(self) is Estimator else (type(self),)
        is_named = isinstance(self.estimator, NamedEstimator)
        model = self._create()
        is_known = is_named and _library_of(model) in KNOWN_LIBRARIES
        return subclass if is_known else (*subclass, type(model))

    @property
    def _needs_few_rows(self) -> bool:
        model = self._create()
        cls = type(model.steps[-1][1] if hasattr(model, "steps") else model)  # of a pipeline
        return cls.__module__.startswith(SLOW_FAMILIES) and not cls.__name__.startswith("Linear")

    @property
    def _grows_trees(self) -> bool:
        return type(self._create()).__module__.startswith(TREE_FAMILIES)

    @property
    def _symbols_a_call(self) -> int:
        return SYMBOLS_A_CALL if self._grows_trees else super()._symbols_a_call

    def learn(self, split: Split) -> FitLog:
        from sklearn.base import is_classifier
        from sklearn.exceptions import ConvergenceWarning

        self._regressors = []
        with catching_warnings() as caught:
            log = super().learn(split) if is_classifier(self._create()) else self._regress(split)
        if any(issubclass(warning.category, ConvergenceWarning) for warning in caught):
            return replace(log, notes=(*log.notes, UNCONVERGED))
        return log

    def fit_model(self, inputs: Floats, labels: NDArray[np.int_] | Floats) -> Model:
        from joblib import parallel_config

        model = self._create()
        n_jobs = _unset(model, "n_jobs")
        # The inputs may be gigabytes, and are its own to write to.
        copies = ["copy_X"] if model.get_params().get("copy_X") and not self.outside_code() else []
        model.set_params(**dict.fromkeys(_innermost(n_jobs), self.threads))
        model.set_params(**dict.fromkeys(copies, False))
        try:
            with parallel_config(backend="threading") if n_jobs else nullcontext():
                model.fit(inputs, labels)
        except (ValueError, ArithmeticError) as error:
            raise RunError(
                f"{self.estimator.name} could not be fitted: {error}\nChange its params."
            ) from error
        # A forest's threads would add up its trees' forecasts in whatever order they finished.
        model.set_params(**dict.fromkeys(n_jobs, 1), **dict.fromkeys(copies, True))
        return model

    def _outputs(self, windows: Windows) -> Floats:
        with catching_warnings():
            if not self._regressors:
                return super()._outputs(windows)
            outputs = np.column_stack([in_chunks(m.predict, windows) for m in self._regressors])
        if not np.isfinite(outputs).all():
            raise RunError(f"{self.estimator.name} diverged: it predicts NaN. Change its params.")
        return outputs

    def _forecast_from(self, bars: pd.DataFrame, origins: Rows, outputs: Floats) -> Forecast:
        decode = self.forecast if self._regressors else super()._forecast_from
        return decode(bars, origins, outputs)

    @property
    def estimators(self) -> list[Model]:
        return self._regressors or super().estimators

    def _importance(self, split: Split) -> Mapping[str, float]:
        with catching_warnings():
            return super()._importance(split)

    def _held_out_losses(self, train: Samples) -> Losses:
        if not self._regressors:
            return super()._held_out_losses(train)
        few = few_of(self._capped(train), self.seed)
        model = self._regressor(table(few), few.targets[:, -1].astype(np.float64))
        return lambda samples: self._losses_of(in_chunks(model.predict, samples), samples)

    def _regress(self, split: Split) -> FitLog:
        samples = self._capped(split.everything)
        inputs: NDArray[Any] = samples.flat() if self._grows_trees else table(samples)
        *earlier, last = samples.targets.astype(np.float64).T
        self._regressors = [self._regressor(inputs.copy(), targets) for targets in earlier]
        self._regressors.append(self._regressor(inputs, last))  # which it may write to
        return FitLog(notes=split.notes + self._cap_notes(split.everything))

    def _regressor(self, inputs: Floats, targets: Floats) -> Model:
        if self.target == "volatility":
            return VarianceRegressor.fitted(self.fit_model, inputs, targets)
        return self.fit_model(inputs, targets)

    def _create(self) -> Model:
        model = self.estimator.create(self.params)
        model.set_params(**dict.fromkeys(_unset(model, "random_state"), self.seed))
        if _library_of(model) == "lightgbm":
            model.set_params(**_repeatable_lightgbm(model.get_params()))
        return model

    @model_validator(mode="after")
    def _can_be_created(self) -> Self:
        from sklearn.base import is_classifier, is_regressor

        try:
            model = self._create()
        except TypeError as error:
            raise ValueError(f"params: {error}. Add what is missing.") from None
        if not (is_classifier(model) or is_regressor(model)):
            raise ValueError(
                f"{self.estimator.name} is neither a regressor nor a classifier. If it is yours, "
                "put RegressorMixin or ClassifierMixin first among its bases."
            )
        if is_classifier(model) and self.target in ("rank", "volatility"):
            name = self.estimator.name
            raise ValueError(f"target {self.target} needs a regressor, which {name} is not.")
        # scikit-learn has no public way to check values short of a fit.
        if hasattr(model, "_parameter_constraints"):
            model._validate_params()
        return self


def _library_of(model: Model) -> str:
    return type(model).__module__.partition(".")[0]


def _repeatable_lightgbm(given: dict[str, Any]) -> dict[str, Any]:
    """Left to itself, it times two ways of adding up, takes the quicker, and prints which."""
    layout = {} if "force_row_wise" in given else {"force_col_wise": True}
    quiet = {} if "verbosity" in given else {"verbose": -1}
    return {"deterministic": True, **layout, **quiet} | given


def _unset(model: Model, parameter: str) -> list[str]:
    """Its names in the model and in the model's parts, where it has no value."""
    return [
        name
        for name, value in model.get_params().items()
        if name.rpartition("__")[2] == parameter and value is None
    ]


def _innermost(n_jobs: list[str]) -> list[str]:
    """If a whole and its parts both ran in parallel, their threads would multiply."""
    owners = {name: name.removesuffix("n_jobs") for name in n_jobs}
    return [
        name
        for name, owner in owners.items()
        if not any(other != name and other.startswith(owner) for other in n_jobs)
    ]
