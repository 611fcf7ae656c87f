"""Settings for the processes that foretest owns: the command and its workers."""

import atexit
import gc


def collect_garbage_seldom() -> None:
    """Our libraries make a million lasting objects on import. By default the collector would
    scan them over and over, and once more at exit."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
