"""quantstats' statistics, without the rest of it.

Importing the package would also load matplotlib and seaborn for charts that are not used here,
which doubles the time, and would restyle the user's own charts for good.
"""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import find_spec, module_from_spec
from typing import Any

_PACKAGE = "_quantstats_without_charts"


def _imported() -> Any:
    """From an empty package that has the same folder."""
    real, empty = find_spec("quantstats"), ModuleSpec(_PACKAGE, None, is_package=True)
    assert real
    empty.submodule_search_locations = real.submodule_search_locations
    sys.modules[_PACKAGE] = module_from_spec(empty)
    return import_module(f"{_PACKAGE}.stats")


stats = _imported()
