"""The arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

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
