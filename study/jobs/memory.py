"""What is said when memory runs out, or is about to."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from foretest.core.errors import RunError

ADVICE = (
    "Use fewer symbols, bars, features or variants, make walk_forward.window rolling, or run it "
    "with more memory."
)
NEARLY_FULL = 0.05
"""The share of memory that is left."""
CHECK_SECONDS = 0.25
CGROUP = Path("/sys/fs/cgroup")


class OutOfMemoryError(RunError, MemoryError):
    pass


def ran_out(error: MemoryError) -> str:
    asked = f" ({str(error).rstrip('.')})" if str(error) else ""
    return f"ran out of memory{asked}. {ADVICE}"


@contextmanager
def minding_memory() -> Iterator[None]:
    """Linux seldom refuses memory. It kills the process without a word, so one comes before."""
    is_over = threading.Event()
    threading.Thread(target=_warn_if_nearly_full, args=(is_over,), daemon=True).start()
    try:
        yield
    except OutOfMemoryError:
        raise
    except MemoryError as error:
        raise OutOfMemoryError(f"foretest {ran_out(error)}") from error
    finally:
        is_over.set()


def _warn_if_nearly_full(is_over: threading.Event) -> None:
    while not is_over.wait(CHECK_SECONDS):
        left, total = _memory()
        if left < NEARLY_FULL * total and (held := _held()) > left:
            with suppress(BrokenPipeError):
                print(
                    f"Memory is nearly full: foretest holds {held / 1e9:.1f} GB, and "
                    f"{left / 1e9:.1f} GB are left. If it is killed, that is why. Finished fits "
                    f"are cached. Lower --jobs. If that is not enough: {ADVICE}",
                    file=sys.stderr,
                    flush=True,
                )
            return


def _memory() -> tuple[int, int]:
    """The bytes that are left, and all of them: the machine's, or the container's if fewer."""
    machine = psutil.virtual_memory()
    with suppress(OSError, ValueError, KeyError):  # there is no container, or it has no limit
        limit = int((CGROUP / "memory.max").read_text())
        kinds = dict(map(str.split, (CGROUP / "memory.stat").read_text().splitlines()))
        left = limit - int(kinds["anon"]) - int(kinds["shmem"])
        return min((left, limit), (machine.available, machine.total))
    return machine.available, machine.total


def _held() -> int:
    own, held = psutil.Process(), 0
    for process in (own, *own.children(recursive=True)):
        with suppress(psutil.Error):
            held += process.memory_info().rss
    return held
