"""Python in a process of its own, without the seconds that it takes to import foretest.

Each is forked from a server that has imported the libraries of a plain study, and has run nothing.
It has not imported torch, or any code of a test.
"""

import multiprocessing
import os
import sys
from pathlib import Path
from subprocess import CompletedProcess
from tempfile import TemporaryDirectory

CONTEXT = multiprocessing.get_context("spawn" if os.name == "nt" else "forkserver")
CONTEXT.set_forkserver_preload(["foretest.study.run", "arch.unitroot", "plotly.graph_objects"])


def python(code, *arguments, cwd="."):
    """As `python -c`, with its output as text."""
    with TemporaryDirectory() as folder:
        outputs = [Path(folder, name) for name in ("out", "err")]
        argv, environment = ["-c", *map(str, arguments)], os.environ | {"COLUMNS": "120"}
        process = CONTEXT.Process(target=_run, args=(code, argv, cwd, environment, outputs))
        process.start()
        process.join(timeout=300)
        process.kill()
        texts = [each.read_text(encoding="utf-8") for each in outputs]
    return CompletedProcess(arguments, process.exitcode, *texts)


def _run(code, argv, cwd, environment, outputs):
    for descriptor, path in enumerate(outputs, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT), descriptor)
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(cwd)
    sys.argv = argv
    exec(code, {"__name__": "__main__"})
