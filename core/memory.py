"""Hands freed memory back to the system, between stages that need it in different shapes."""

import ctypes
import sys
from contextlib import suppress


def give_back() -> None:
    """Allocators keep what thousands of small arrays held, and one large array cannot use it."""
    if arrow := sys.modules.get("pyarrow"):
        arrow.default_memory_pool().release_unused()
    with suppress(AttributeError, OSError, TypeError):  # only glibc has it
        ctypes.CDLL(None).malloc_trim(0)
