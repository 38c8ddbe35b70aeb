"""What a notebook shows. Nothing is written here: each output carries what its page needs."""

import base64
import inspect
import io
import textwrap
from collections.abc import Mapping
from typing import Any

import matplotlib.pyplot as plt
import pandas as pd
from IPython.display import display
from matplotlib.figure import Figure
from PIL import Image

from cvmlib.evaluation.files import format_table_csv
from cvmlib.evaluation.tables import Formats, flatten_index, format_rows, round_numbers
from cvmlib.reporting.downloads import METADATA_KEY
from cvmlib.study.theme import use_theme
from cvmlib.templating import render_template

UNPUBLISHED = "not published"

use_theme()


def _display_output(kind: str, data: dict[str, str] | None = None, **values: Any) -> None:
    """Display `data`; by default, the template `kind` rendered with `values`."""
    data = data or {"text/html": render_template(f"reporting/{kind}.html", links={}, **values)}
    display(data, metadata={METADATA_KEY: {"kind": kind, **values}}, raw=True)


def note(text: str, name: str = "") -> None:
    """Show a sentence of plain text.

    Args:
        text: The sentence.
        name: "finding" highlights it, and repeats it on the front page.
    """
    _display_output("note", text=text, name=name)


def absent(text: str = "This run has nothing to show here.") -> None:
    """Say so in the notebook. The page leaves out a section that shows nothing else."""
    _display_output("absent", {"text/plain": text})


def table(table: pd.DataFrame, name: str, caption: str, *, formats: Formats | None = None) -> None:
    """Show a table, which its page offers as CSV and LaTeX.

    Args:
        table: A cell may be an Estimate.
        name: Names its files.
        caption: Plain text.
        formats: By column, a format string such as "{:.1%}" or a function.
    """
    table = flatten_index(table)
    csv = format_table_csv(round_numbers(table))
    rows = format_rows(table, formats or {})
    _display_output("table", name=name, caption=caption, rows=rows, csv=csv)


def figure(figure: Figure, name: str, caption: str) -> None:
    """Show a figure, which its page has as SVG, and close it.

    Args:
        figure: The figure.
        name: Names its file.
        caption: Plain text.
    """
    svg, png = io.StringIO(), io.BytesIO()
    figure.savefig(svg, format="svg", dpi=130, metadata={"Date": None})
    figure.set_layout_engine("none")
    figure.savefig(png, format="png", dpi=100)  # JupyterLab shows no SVG in an untrusted notebook
    plt.close(figure)
    small_png = io.BytesIO()
    Image.open(png).convert("RGB").quantize().save(small_png, "PNG")
    image = {"image/png": base64.b64encode(small_png.getvalue()).decode()}
    _display_output("figure", image, name=name, caption=caption, svg=svg.getvalue())
    _display_output("caption", caption=caption)


def source(*definitions: Any) -> None:
    """Show the source code of the library's classes or functions."""
    code = "\n\n".join(textwrap.dedent(inspect.getsource(item)) for item in definitions)
    display({"text/markdown": f"````python\n{code}````"}, raw=True)


def schedule(settings: Mapping[str, tuple[Any, Any]]) -> None:
    """Show a table of settings, each as a pair: the paper's, or UNPUBLISHED; and this run's."""
    rows = pd.DataFrame(settings.values(), list(settings), ["Paper", "This run"], dtype=object)
    caption = (
        "This run's settings beside the paper's. Those that it does not publish are our choice."
    )
    table(rows.rename_axis("Setting"), "schedule", caption)
