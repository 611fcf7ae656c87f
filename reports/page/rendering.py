"""The templates, which escape all that they print."""

from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jinja2 import Environment


def render(template: str, **values: Any) -> str:
    return environment().get_template(template).render(values)


def render_macro(name: str, *arguments: Any) -> str:
    """One of `listings.html`."""
    return str(getattr(environment().get_template("listings.html").module, name)(*arguments))


def plotly_script() -> str:
    from plotly.offline import get_plotlyjs

    return str(get_plotlyjs())


def asset(name: str) -> str:
    return (files("foretest.reports") / "templates" / name).read_text(encoding="utf-8")


@cache
def environment() -> "Environment":
    from jinja2 import Environment, FunctionLoader, StrictUndefined

    jinja = Environment(
        loader=FunctionLoader(asset),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    jinja.globals["asset"] = asset
    return jinja
