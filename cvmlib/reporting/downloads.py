"""A notebook's tables and figures as files beside its page."""

import re
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from cvmlib.data.outputs import replace_file
from cvmlib.data.spreadsheet import encode_csv_text

#: The key of an output's metadata that its page and its files are made from.
METADATA_KEY = "cvmlib"
#: By the kind of output: its directory, and the suffix of each of its formats.
FORMATS = {
    "figure": ("figures", {"SVG": "svg"}),
    "table": ("tables", {"CSV": "csv", "LaTeX": "tex"}),
}


def slugify_name(name: str) -> str:
    """Turn a name into a file's stem. A long one ends in a checksum of the whole."""
    stem = re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")
    return stem if len(stem) <= 70 else f"{stem[:61].rstrip('-')}-{zlib.crc32(stem.encode()):08x}"


def is_empty(contents: bytes) -> bool:
    """Tell whether a result file is only a row of headings, or an empty JSON value."""
    return contents.count(b"\n") <= 1


def get_links(study: str, output: Mapping[str, Any]) -> dict[str, str]:
    """Get the path of each format of an output of `show`, from the directory of the pages."""
    directory, suffixes = FORMATS.get(output["kind"], ("", {}))
    stem = f"{study}/{directory}/{slugify_name(output.get('name', ''))}"
    return {name: f"{stem}.{suffix}" for name, suffix in suffixes.items()}


def format_latex(rows: list[list[str]], caption: str) -> str:
    """Format headings and rows as a longtable whose columns wrap to fit the line."""
    cells = pd.DataFrame(rows)
    longest_words = cells.map(lambda cell: max(map(len, cell.split()), default=0)).max()
    weights = 3 + longest_words + cells.map(len).max() ** 0.5
    column = r">{{\scriptsize\raggedright\arraybackslash}}p{{\dimexpr{:.3f}\linewidth-2\tabcolsep}}"
    table = pd.DataFrame(rows[1:], columns=rows[0]).style.hide()
    table.format("{{{}}}", escape="latex")  # in braces, since a row must not begin with "["
    escaped = pd.DataFrame([caption]).style.hide().hide(axis=1).format(escape="latex").to_string()
    latex = table.format_index(escape="latex", axis="columns").to_latex(
        environment="longtable",
        column_format="".join(map(column.format, 0.99 * weights / weights.sum())),
        caption=escaped.strip(),
        hrules=True,
    )
    return "\\begingroup\\tabcolsep=2pt\n" + latex.replace("<", "$<$") + "\\endgroup\n"


def write_downloads(notebook: Any, study: str, results: Path) -> None:
    """Write the files of an executed notebook's outputs, and remove their contents from it."""
    for directory, _ in FORMATS.values():
        (results / study / directory).mkdir(parents=True, exist_ok=True)
        (results / study / directory / ".gitkeep").touch()  # git drops an empty directory
    for cell in notebook.cells:
        for output in cell.get("outputs", []):
            shown = output.get("metadata", {}).get(METADATA_KEY, {"kind": None})
            for name, link in get_links(study, shown).items():
                if name == "LaTeX":
                    text = format_latex(shown["rows"], shown["caption"])
                else:
                    text = shown.pop(name.lower())
                replace_file(
                    results / link, encode_csv_text(text) if name == "CSV" else text.encode()
                )
