"""foretest: is this forecaster any good, and would trading it have made money after costs?"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from foretest.core.errors import ForetestError
    from foretest.core.forecast import Forecast
    from foretest.forecasters.base import Forecaster
    from foretest.marketdata.load import load_bars
    from foretest.reports.result import Result
    from foretest.strategies.base import Strategy
    from foretest.study.audit import audit
    from foretest.study.compare import compare
    from foretest.study.run_folder import load_run
    from foretest.study.runner import run
    from foretest.study.signal import signal

__all__ = [
    "Forecast",
    "Forecaster",
    "ForetestError",
    "Result",
    "Strategy",
    "audit",
    "compare",
    "load_bars",
    "load_run",
    "run",
    "signal",
]

# Imported on first use, so that `foretest --help` does not wait for pandas or torch.
_HOMES = {
    "Forecast": "core.forecast",
    "Forecaster": "forecasters.base",
    "ForetestError": "core.errors",
    "Result": "reports.result",
    "Strategy": "strategies.base",
    "audit": "study.audit",
    "compare": "study.compare",
    "load_bars": "marketdata.load",
    "load_run": "study.run_folder",
    "run": "study.runner",
    "signal": "study.signal",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'foretest' has no attribute {name!r}")
    return getattr(import_module(f"foretest.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
