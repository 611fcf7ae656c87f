"""A first study for a new user."""

from importlib.resources import files
from pathlib import Path

from foretest.core.errors import InputError
from foretest.study.schema import schema_text


def write_starter(path: Path) -> Path:
    """Write the study, with the schema beside it. A folder gets a study.yaml."""
    try:
        path = path if path.suffix and not path.is_dir() else path / "study.yaml"
        if path.exists():
            raise InputError(f"{path} exists already. Name another file: foretest init other.yaml")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.with_name("foretest.schema.json").write_text(schema_text(), encoding="utf-8")
        path.write_bytes(files("foretest.configs").joinpath("starter.yaml").read_bytes())
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another folder.") from None
    return path
