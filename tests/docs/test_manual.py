"""The manual says what the product does."""

import re
import shlex
from pathlib import Path

import pytest
import typer
from synthetic import random_walk

from foretest.cli import reference
from foretest.cli.main import app
from foretest.study.config.model import Config
from foretest.study.config.resolve import resolve_study
from foretest.study.config.source import parse_yaml

ROOT = Path(__file__).parents[2]
README = ROOT / "README.md"
MANUAL = sorted((ROOT / "docs").rglob("*.md"))
PAGES = [README, *MANUAL]


def text_of(page):
    return page.read_text(encoding="utf-8")


def blocks(page, language):
    """Without the guides' files, which test_guides.py saves and runs."""
    found = re.findall(rf"^```{language}\n(.*?)^```", text_of(page), re.DOTALL | re.MULTILINE)
    return [block for block in found if not re.match(r"# \w+\.\w+\n", block)]


def pages_with(language):
    return [pytest.param(page, id=page.stem) for page in PAGES if blocks(page, language)]


def test_the_reference_is_what_the_settings_say():
    assert text_of(ROOT / "docs/reference.md") == reference.markdown(), (
        "Run: foretest list --markdown > docs/reference.md"
    )


def test_every_setting_is_explained():
    assert not re.findall(r"^\| (`\w+`) \|.*\| +\|$", reference.markdown(), re.MULTILINE)


@pytest.mark.parametrize("page", pages_with("yaml"))
def test_yaml_blocks_are_valid_configs(page, monkeypatch):
    monkeypatch.chdir(ROOT / "examples")
    rest = {"data": {"sample": "nasdaq"}, "forecasters": {"drift": "drift"}}
    for block in blocks(page, "yaml"):
        config = rest | parse_yaml(block, page.name).data
        if re.search(r"\bmy_\w+|file:", block):  # it names a file of the reader's
            Config.model_validate(config)
        else:
            resolve_study(config)


@pytest.mark.parametrize("page", pages_with("python"))
def test_python_blocks_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")  # workers would take longer to start than to work
    (tmp_path / "prices").mkdir()
    random_walk(1300).to_csv(tmp_path / "prices/AAPL.csv")
    (tmp_path / "study.yaml").write_text("data: {sample: nasdaq}\nforecasters: {drift: drift}")
    names = {"__name__": __name__}
    for block in blocks(page, "python"):
        exec(block, names)


@pytest.mark.parametrize("page", pages_with("sh"))
def test_commands_and_their_options_exist(page):
    commands = typer.main.get_command(app).commands
    script = "".join(blocks(page, "sh")).replace("\\\n", " ")
    for line in re.findall(r"^(?:\S*/)?foretest (.*)", script, re.MULTILINE):
        name, *words = shlex.split(line, comments=True)
        options = {option for parameter in commands[name].params for option in parameter.opts}
        assert {word for word in words if word.startswith("--")} <= options


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text_of(page)):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", text_of(target).lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]


def test_the_readme_lists_every_page():
    links = [page.relative_to(ROOT).as_posix() for page in MANUAL]
    assert [link for link in links if link not in text_of(README)] == []
