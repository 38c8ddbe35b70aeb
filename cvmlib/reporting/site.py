"""Executed report notebooks as the pages of a site that needs no network."""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from bs4 import BeautifulSoup
from markupsafe import Markup, escape

from cvmlib.data.outputs import replace_file
from cvmlib.reporting.downloads import METADATA_KEY, get_links, is_empty
from cvmlib.reporting.formatting import format_duration
from cvmlib.reporting.markdown import render_markdown
from cvmlib.study.params import format_yaml, read_study_titles
from cvmlib.study.run import BUILT_IN, RECORD, Run
from cvmlib.templating import render_template

#: A piece of a page: its `kind`, its `html`, and perhaps a `name` for the front page to find it by.
Block = dict[str, Any]
#: CSS pixels to a point of a figure, on a wide screen.
ZOOM = 1.4
RESULT_FILES = (
    "predictions.csv",
    "repeats.csv",
    "landmark-errors.csv",
    "metrics.json",
    "claims.json",
)
#: The words that terms.html explains.
TERMS = re.compile(
    r"(?i)\b(kappa|out.of.fold|holm|intervals|paired|auc|unanswered|model-labelled|phantom"
    r"|verdict|seeds|balanced.accuracy|best.shot)\b"
)


def _link_terms(text: str) -> Markup:
    """Escape plain text, and link each term's first use to its explanation."""
    linked = set()

    def link_term(match: re.Match[str]) -> str:
        term = match[0].lower().replace(" ", "-")
        if term in linked:
            return match[0]
        linked.add(term)
        return f'<a class="term" href="terms.html#{term}">{match[0]}</a>'

    return Markup(TERMS.sub(link_term, escape(text)))


def _render_output(output: Any, study: str, results: Path) -> Block:
    """Render a cell's output. The block has no `html` if the page does not show it."""
    shown = output.metadata.get(METADATA_KEY)
    if not shown:
        html = render_template("reporting/output.html", data=output.data, markdown=render_markdown)
        return {"kind": "other", "html": Markup(html)}
    if shown["kind"] not in ("figure", "table", "note"):
        return {"kind": shown["kind"]}
    values = shown | {key: _link_terms(shown[key]) for key in ("caption", "text") if key in shown}
    values["links"] = get_links(study, shown)
    if shown["kind"] == "figure":
        svg = (results / values["links"]["SVG"]).read_text(encoding="utf-8")
        width, height = re.findall(r'"([\d.]+)pt"', svg)[:2]
        values |= {"width": round(ZOOM * float(width)), "height": round(ZOOM * float(height))}
    return values | {"html": Markup(render_template(f"reporting/{shown['kind']}.html", **values))}


def _render_section(cells: Sequence[Any], study: str, results: Path) -> list[Block]:
    """Render a section's prose, code and outputs; nothing if all its outputs are absent."""
    blocks: list[Block] = []
    for cell in cells:
        if cell.cell_type == "markdown":
            name = "interpretation" if "interpretation" in cell.metadata.get("tags", []) else ""
            blocks.append({"kind": "prose", "name": name, "html": render_markdown(cell.source)})
        elif cell.cell_type == "code":
            code = render_markdown(f"````python\n{cell.source}\n````")
            if blocks and blocks[-1]["kind"] == "code":
                code = blocks.pop()["html"] + code
            blocks.append({"kind": "code", "html": code})
            blocks += [_render_output(output, study, results) for output in cell.outputs]
    if {block["kind"] for block in blocks} - {"prose", "code"} == {"absent"}:
        return []
    return [block for block in blocks if "html" in block]


def _build_page(study: str, notebook: Any, run: Run) -> dict[str, Any]:
    """Build the variables of a study's templates."""
    sections: list[list[Any]] = []
    for cell in notebook.cells:
        if not sections or cell.source.startswith("## "):
            sections.append([])
        if not {"notebook-only", "parameters"} & set(cell.metadata.get("tags", [])):
            sections[-1].append(cell)
    blocks = [block for cells in sections for block in _render_section(cells, study, run.results)]
    prose = "".join(block["html"] for block in blocks if block["kind"] == "prose")
    soup = BeautifulSoup(prose.replace("&#182;", ""), "html.parser")  # less the anchors' ¶
    heading, citation, summary = (
        soup.find(tag, recursive=False) for tag in ("h1", "blockquote", "p")
    )
    files = [run.results / study / name for name in RESULT_FILES]
    files = [file for file in files if file.exists() and not is_empty(file.read_bytes())]
    files.append(run.get_notebook_copy(study))
    record_file = run.results / ("data" if study == "comparison" else study) / RECORD
    record = json.loads(record_file.read_bytes())
    return {
        "blocks": blocks,
        "parts": {block.get("name"): block["html"] for block in blocks},
        "heading": heading and heading.get_text(),
        "citation": citation and citation.get_text(),
        "idea": summary and re.split(r"(?<=\.)\s", summary.get_text())[0],
        "contents": {tag["id"]: tag.get_text() for tag in soup.select("h2")},
        "files": {file.name: file.relative_to(run.results).as_posix() for file in files},
        "record": record,
        "parameters": format_yaml(record["parameters"]) if record.get("parameters") else "",
    }


def write_site(run: Run, titles: Mapping[str, str], notebooks: Mapping[str, Any]) -> None:
    """Write a page for each study, and the front page that sums them up.

    Args:
        run: The run. The pages go to its `results`.
        titles: The navigation's title of each study, in order.
        notebooks: By study, its executed report notebook. A study without one gets no page.
    """
    pages = {name: _build_page(name, notebooks[name], run) for name in titles if name in notebooks}
    shared = {
        "run": run,
        "run_name": run.name if run.cohort in BUILT_IN else "your cohort",
        "studies": {study: titles[study] for study in pages},
        "pages": pages,
        "methods": read_study_titles(),
        "format_duration": format_duration,
    }
    templates = {study: ("study", page) for study, page in pages.items()}
    if "comparison" in pages:
        templates |= {name: (name, pages["comparison"]) for name in ("index", "terms")}
    for name, (template, page) in templates.items():
        html = render_template(f"reporting/{template}.html", name=name, **shared, **page)
        replace_file(run.results / f"{name}.html", html.encode())
    replace_file(
        run.results / "references.bib", Path(__file__).with_name("references.bib").read_bytes()
    )
