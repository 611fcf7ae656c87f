"""Each guide runs as written, and prints what it says.

A block whose first line is a comment with a file's name is saved under that name. Each line of a
shell block is run, and a text block that follows it must be part of the output.
"""

import re
import runpy
import shlex
import sys
from pathlib import Path

import pytest

from foretest.cli.main import main

GUIDES = sorted((Path(__file__).parents[2] / "docs/guides").glob("*.md"))
BLOCK = re.compile(
    r"^```(\w+)\n(.*?)^```\n(?:\n```text\n(.*?)^```)?",  # with the output that directly follows
    re.DOTALL | re.MULTILINE,
)
QUICKER = {"run": ["--set", "tearsheets=0"]}


def wording(text):
    """Figures may differ between machines, and the width of a table with them."""
    return " ".join(re.findall(r"[A-Za-z_]+", text))


def run(line, monkeypatch):
    program, *words = shlex.split(line, comments=True)
    if program == "python":
        runpy.run_path(*words)
        return
    monkeypatch.setattr(sys, "argv", [program, *words, *QUICKER.get(words[0], [])])
    with pytest.raises(SystemExit) as exit_:
        main()
    assert exit_.value.code == int(line.endswith("# exits with 1")), line


@pytest.mark.parametrize("guide", GUIDES, ids=lambda guide: guide.stem)
def test_a_guide_runs_as_written(guide, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "100")
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")  # workers would take longer to start than to work
    outputs = 0
    for language, block, shown in BLOCK.findall(guide.read_text(encoding="utf-8")):
        if name := re.match(r"# (\w+\.\w+)\n", block):
            Path(name[1]).write_text(block, encoding="utf-8")
        elif language == "sh":
            for line in block.splitlines():
                run(line, monkeypatch)
            printed = wording(capsys.readouterr().out)
            for paragraph in filter(None, shown.split("\n\n")):
                assert wording(paragraph) in printed
                outputs += 1
    assert outputs
