"""The manual's reference, from the docstrings: `scripts/python scripts/reference.py`."""

import inspect
import pydoc
import re
import textwrap
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

PAGE = Path(__file__).parents[1] / "docs/python.md"
HEAD = """# Python reference

`scripts/reference.py` writes this page from the docstrings. The first section needs only the light
install. `help()` gives each member's arguments.
For worked examples, see [staging](staging.md) and [your own method](your-method.md).
"""
MODELS = "Measurements Pixels EntropyCNN CNNDF TripodNet Stacking CVnet ShapeStager ShippedStager"
#: By section: each public name, and those of its members that users call.
NAMES = {
    "Staging a film": {"cvmlib.stage": "", "cvmlib.staging.result.Staging": "meaning"},
    "Studies": {
        "cvmlib.Study": "cases films shapes marked read_parameters cross_validate stage models "
        "out_of_fold add choose declare save note best_shot smaller",
        "cvmlib.Variant": "",
        "cvmlib.study.results.Results": "scores compare plot_confusion plot_roc models on",
    },
    "Estimators": {
        f"cvmlib.models.{name}": "" for name in f"{MODELS} Backbone ImageClassifier BySex".split()
    },
    "Reports": {
        "cvmlib.reporting.Report": "show_run on landmarks claims table figure note finish",
        "cvmlib.reporting.scores.Scores": "finding headline confusion roc per_class curves by "
        "select variants paired level difference similar",
    },
}


def format_call(name: str, value: Any) -> str:
    """Format a signature with its defaults and without its types."""
    if isinstance(value, property | cached_property):
        return name
    parameters = inspect.signature(value).parameters.values()
    untyped = [p.replace(annotation=p.empty) for p in parameters if p.name != "self"]
    return name + re.sub(r"Scheme\(name='(\w+)'.*?\)\)", r"\1", str(inspect.Signature(untyped)))


def list_paragraphs(value: Any) -> list[str]:
    """Split a docstring into Markdown paragraphs. A section such as "Args:" stays preformatted."""
    paragraphs = (inspect.getdoc(value) or "").split("\n\n")
    return [
        textwrap.indent(text, "    ") if re.match(r"\w+:\n", text) else " ".join(text.split())
        for text in paragraphs
    ]


def generate_blocks() -> Iterator[str]:
    """Yield the page, a Markdown block at a time."""
    yield HEAD.strip()
    for title, names in NAMES.items():
        yield f"## {title}"
        for name, members in names.items():
            value = pydoc.locate(name)
            yield f"### `{name}`\n\n    {format_call(name.rpartition('.')[2], value)}"
            yield from list_paragraphs(value)
            rows = ["| Member | Gives or does |", "|---|---|"]
            for member in members.split():
                attribute = getattr(value, member)
                rows.append(
                    f"| `{format_call(member, attribute)}` | {list_paragraphs(attribute)[0]} |"
                )
            if members:
                yield "\n".join(rows)


def format_reference() -> str:
    """Format the whole page."""
    return "\n\n".join(generate_blocks()) + "\n"


if __name__ == "__main__":
    PAGE.write_text(format_reference(), encoding="utf-8")
