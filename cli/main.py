"""The commands. Each imports what it needs as it runs, so that `--help` comes at once."""

import io
import sys
from contextlib import redirect_stdout
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from foretest.core.errors import ForetestError, fewer_notes
from foretest.core.process import importing_for_good, tune_own_process

if TYPE_CHECKING:
    from foretest.study.config.study import Study


app = typer.Typer(
    help="Is this forecaster any good, and would trading it have made money after costs?",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

ConfigFile = Annotated[Path, Argument(help="The study's YAML file.")]
Out = Annotated[Path | None, Option(help="The run folder. Default: a new one under runs/.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace an earlier run in --out.")]
Set = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Change a setting: broker.cash=5000. Repeatable."),
]
Jobs = Annotated[int | None, Option(min=1, help="Worker processes. Default: one a core.")]
NoCache = Annotated[bool, Option("--no-cache", help="Neither read nor write cached jobs.")]
Cluster = Annotated[
    str | None, Option(metavar="ADDRESS", help="Run the jobs through this Dask scheduler.")
]


def main() -> None:
    tune_own_process()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a path need not fit the terminal
    try:
        app(prog_name="foretest")
    except ForetestError as error:
        typer.echo(str(error), err=True)
        sys.exit(error.exit_status)


def _study(config: Path, overrides: list[str] | None) -> "Study":
    """Called before the slow imports, so that a mistake in the config is reported at once."""
    with importing_for_good():
        from foretest.study.config.resolve import resolve_study

        return resolve_study(config, overrides or ())


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"foretest {version('foretest')}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    pass


@app.command()
def demo(
    out: Out = None,
    overwrite: Overwrite = False,
    set_: Set = None,
    jobs: Jobs = None,
    no_cache: NoCache = False,
) -> None:
    """Run a CNN-LSTM, an SVM and a volatility model on twenty years of the NASDAQ."""
    run(Path(str(files("foretest.configs") / "demo.yaml")), out, overwrite, set_, jobs, no_cache)


@app.command()
def init(
    path: Annotated[Path, typer.Argument(help="The file to write.")] = Path("study.yaml"),
) -> None:
    """Write a short study to start from, and the schema that completes it in editors."""
    from foretest.cli.reference import write_starter

    written = write_starter(path)
    typer.echo(f"Wrote {written}. Next: foretest run {written}")


@app.command()
def run(
    config: ConfigFile,
    out: Out = None,
    overwrite: Overwrite = False,
    set_: Set = None,
    jobs: Jobs = None,
    no_cache: NoCache = False,
    cluster: Cluster = None,
) -> None:
    """Run a study, and write its run folder and report."""
    study = _study(config, set_)
    from foretest.cli import display
    from foretest.study.run import IncompleteRunError
    from foretest.study.run import run as run_study

    try:
        result = run_study(
            study,
            out=out,
            overwrite=overwrite,
            jobs=jobs,
            cache=not no_cache,
            cluster=cluster,
            progress=True,
        )
    except IncompleteRunError as error:
        display.show_run(error.result)
        failed = ", ".join(failure.subject for failure in fewer_notes(error.result.failures))
        raise ForetestError(f"Failed: {failed}. The other results are kept.") from None
    display.show_run(result)


@app.command()
def check(config: ConfigFile, set_: Set = None) -> None:
    """Show the data, its notes and the folds. Trains nothing."""
    study = _study(config, set_)
    from foretest.cli import display
    from foretest.study import check

    display.show_checkup(check.check(study))


@app.command()
def audit(
    config: ConfigFile,
    cuts: Annotated[int, typer.Option(min=1, help="How many bars to cut after.")] = 8,
    set_: Set = None,
    jobs: Jobs = None,
    no_cache: NoCache = False,
    cluster: Cluster = None,
) -> None:
    """Look for leaks: replace the future, and check that the past stays the same."""
    study = _study(config, set_)
    from foretest.cli import display
    from foretest.study import audit

    outcome = audit.audit(
        study, cuts=cuts, jobs=jobs, cache=not no_cache, cluster=cluster, progress=True
    )
    display.show_audit(outcome)
    raise typer.Exit(0 if outcome.passed else 1)


@app.command()
def signal(
    config: ConfigFile,
    holdings: Annotated[
        Path | None, Option(help="What a real account holds: a broker's export, or symbol,size.")
    ] = None,
    equity: Annotated[
        float | None, Option(help="That account's cash and the study's symbols, in money.")
    ] = None,
    alias: Annotated[
        list[str] | None,
        Option(metavar="NAME=SYMBOL", help="The study's symbol for a broker's. Repeatable."),
    ] = None,
    follow: Annotated[
        str | None, Option(help="The backtest to give orders for: a label or FORECASTER/STRATEGY.")
    ] = None,
    json: Annotated[bool, typer.Option("--json", help="Print versioned JSON.")] = False,
    max_age: Annotated[
        str | None,
        typer.Option(help="How old the last bar may be, such as 36h or 5d. Default: as usual."),
    ] = None,
    journal: Annotated[
        Path | None, Option(metavar="DIR", help="Write the signal down in this folder, for track.")
    ] = None,
    set_: Set = None,
    jobs: Jobs = None,
    no_cache: NoCache = False,
    cluster: Cluster = None,
) -> None:
    """Show the forecasts and positions at the last bar, and the orders for a real account."""
    with redirect_stdout(sys.stderr):  # a user's print must not end up in the JSON
        study = _study(config, set_)
        from foretest.study import signal
        from foretest.study.live.account import parse_aliases

        latest = signal.signal(
            study,
            holdings=holdings,
            equity=equity,
            aliases=parse_aliases(alias or ()),
            follow=follow,
            max_age=max_age,
            journal=journal,
            jobs=jobs,
            cache=not no_cache,
            cluster=cluster,
            progress=not json,
        )
    if json:
        typer.echo(latest.to_json(), nl=False)
    else:
        from foretest.cli import display

        display.show_signal(latest)
    latest.require_usable()


@app.command()
def track(
    journal: Annotated[Path, Argument(help="The folder that signal --journal writes to.")],
    out: Out = None,
    overwrite: Overwrite = False,
    stretch: Annotated[
        int | None, Option(min=1, help="The stretch to report in full. Default: the latest.")
    ] = None,
    jobs: Jobs = None,
    no_cache: NoCache = False,
) -> None:
    """Score and trade what a journal holds: a forward test."""
    from foretest.cli import display
    from foretest.study.forward import track

    display.show_run(
        track.track(
            journal,
            out=out,
            overwrite=overwrite,
            stretch=stretch,
            jobs=jobs,
            cache=not no_cache,
            progress=True,
        )
    )


@app.command()
def report(
    run: Annotated[Path, typer.Argument(help="A run folder.")],
    tearsheet: Annotated[
        list[str] | None,
        typer.Option(help="Add tearsheets: a label, FORECASTER/STRATEGY, or all. Repeatable."),
    ] = None,
    csv: Annotated[Path | None, typer.Option(help="Export the tables to this folder.")] = None,
) -> None:
    """Rebuild a run's report from its folder."""
    from foretest.cli import display
    from foretest.study.store.publishing import rebuild_report

    display.show_run(rebuild_report(run, tearsheet or (), csv))


@app.command()
def compare(
    runs: Annotated[list[Path], typer.Argument(help="Run folders on the same data.")],
    out: Out = None,
    overwrite: Overwrite = False,
) -> None:
    """Score runs on their common bars, counting all their trials together."""
    from foretest.cli import display
    from foretest.study import compare

    display.show_run(compare.compare(runs, out=out, overwrite=overwrite))


@app.command()
def runs(
    folder: Annotated[Path, typer.Argument(help="The folder that holds the runs.")] = Path("runs"),
) -> None:
    """List a folder's runs, and whether each finding survives all their trials."""
    from foretest.cli import display
    from foretest.study.trials.count import list_runs

    display.show_runs(list_runs(folder), folder)


@app.command("list")
def list_(
    name: Annotated[str | None, typer.Argument(help="A model or rule to explain.")] = None,
    markdown: Annotated[
        bool, typer.Option("--markdown", help="Print the whole reference.")
    ] = False,
) -> None:
    """Show the models and rules, with their settings and defaults."""
    from foretest.cli import display, reference

    if markdown:
        typer.echo(reference.markdown(), nl=False)
    elif name:
        display.show_settings(reference.describe_any(name))
    else:
        display.show_catalogs()


@app.command()
def schema() -> None:
    """Print the JSON Schema of a config."""
    from foretest.cli.reference import schema_text

    typer.echo(schema_text(), nl=False)


@app.command()
def cache(
    clear: Annotated[bool, typer.Option("--clear", help="Delete the cached jobs.")] = False,
    clear_yahoo: Annotated[
        bool,
        typer.Option("--clear-yahoo", help="Delete Yahoo's bars, even those it no longer serves."),
    ] = False,
) -> None:
    """Show where the cache is and what it holds, or clear it."""
    from foretest.core.storage import cache_folder
    from foretest.study.jobs import cache

    typer.echo(f"Cache: {cache_folder()}")
    for part, wanted_cleared in {"jobs": clear, "yahoo": clear_yahoo}.items():
        if wanted_cleared:
            cache.clear(cache_folder() / part)
        count, size = cache.usage(cache_folder() / part)
        limit = f" of at most {cache.size_limit() / 1e6:,.0f} MB" if part == "jobs" else ""
        typer.echo(f"  {part}: {count} files, {size / 1e6:.1f} MB{limit}")
