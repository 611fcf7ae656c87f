"""foretest: is this forecaster any good, and would trading it have made money after costs?"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from foretest.core.errors import ForetestError as ForetestError
    from foretest.core.kinds import Forecast as Forecast
    from foretest.forecasters.base import Forecaster as Forecaster
    from foretest.forecasters.networks.base import Network as Network
    from foretest.forecasters.panel import PanelForecaster as PanelForecaster
    from foretest.marketdata.load import load_bars as load_bars
    from foretest.reports.result import Result as Result
    from foretest.strategies.base import Strategy as Strategy
    from foretest.study.audit import audit as audit
    from foretest.study.compare import compare as compare
    from foretest.study.fit import fit as fit
    from foretest.study.forward.track import track as track
    from foretest.study.run import run as run
    from foretest.study.signal import signal as signal
    from foretest.study.store.run_folder import load_run as load_run

# Imported on first use, so that `foretest --help` does not wait for pandas or torch.
_HOMES = {
    "Forecast": "core.kinds",
    "Forecaster": "forecasters.base",
    "ForetestError": "core.errors",
    "Network": "forecasters.networks.base",
    "PanelForecaster": "forecasters.panel",
    "Result": "reports.result",
    "Strategy": "strategies.base",
    "audit": "study.audit",
    "compare": "study.compare",
    "fit": "study.fit",
    "load_bars": "marketdata.load",
    "load_run": "study.store.run_folder",
    "run": "study.run",
    "signal": "study.signal",
    "track": "study.forward.track",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'foretest' has no attribute {name!r}")
    return getattr(import_module(f"foretest.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
