"""Real weights from the model hub, for the tests that need them."""

from functools import cache

import pytest

from foretest.core.errors import ForetestError
from foretest.forecasters.weights import find_weights

TINY = "amazon/chronos-bolt-tiny"


@cache
def _weights_or_error(name):
    try:
        return find_weights(name)
    except ForetestError as error:
        return error


def weights_or_skip(name=TINY):
    pytest.importorskip("chronos")
    if isinstance(found := _weights_or_error(name), ForetestError):
        pytest.skip(str(found))
    return found
