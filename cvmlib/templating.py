"""The one Jinja environment.

The template "staging/sheet.html" is cvmlib/staging/templates/sheet.html. A name with no package,
such as "page.html" or "base.css", is in cvmlib/templates. Values are escaped in every template
but a .txt one, and an undefined value is an error.
"""

from importlib.metadata import version
from pathlib import Path
from typing import Any

import jinja2

from cvmlib.errors import escape_unprintable

_PACKAGE_DIRECTORY = Path(__file__).parent


def _read_template(name: str) -> str:
    package, _, file_name = name.rpartition("/")
    return (_PACKAGE_DIRECTORY / package / "templates" / file_name).read_text("utf-8")


def _format_sentence(text: str) -> str:
    return text and f"{text[0].upper()}{text[1:]}."


_ENVIRONMENT = jinja2.Environment(
    loader=jinja2.FunctionLoader(_read_template),
    autoescape=jinja2.select_autoescape(disabled_extensions=["txt"], default=True),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_ENVIRONMENT.globals["version"] = version("cvmlib")
_ENVIRONMENT.filters |= {
    "as": format,
    "printable": escape_unprintable,
    "sentence": _format_sentence,
}


def render_template(template_name: str, /, **values: Any) -> str:
    """Render a template.

    Args:
        template_name: The package and file name, such as "staging/sheet.html".
        **values: The template's variables. An imported template needs `with context` to see them.

    Returns:
        The rendered text.
    """
    return _ENVIRONMENT.get_template(template_name).render(values)


def render_macro(template_name: str, macro_name: str, /, *arguments: Any) -> str:
    """Call one macro of a template.

    Args:
        template_name: The package and file name, such as "explore/parts.html".
        macro_name: The macro to call.
        *arguments: Its positional arguments.

    Returns:
        The rendered text.
    """
    return str(getattr(_ENVIRONMENT.get_template(template_name).module, macro_name)(*arguments))
