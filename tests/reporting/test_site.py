import json
import re

import pandas as pd
import pytest
from bs4 import BeautifulSoup
from nbformat.v4 import new_code_cell, new_markdown_cell

from cvmlib.reporting import show
from cvmlib.study.paths import ROOT

BANNERS = ("Synthetic data", "no verdict on a paper", "Not safe to publish")


@pytest.mark.parametrize(
    ("run", "shown"),
    [
        ({}, []),
        ({"cohort": "phantom"}, [BANNERS[0]]),
        ({"profile": "quick"}, [BANNERS[1]]),
        ({"galleries": True}, [BANNERS[2]]),
    ],
)
def test_banners(scratch, run, shown):
    scratch.create_report(**run)
    html = scratch.render_page("cnndf")
    assert [banner for banner in BANNERS if banner in html] == shown


def test_the_footer_gives_the_fits_own_cost_and_versions(scratch):
    scratch.create_report(seed=7)
    file = scratch.directory / "cnndf/train/record.json"
    earlier = {"seconds": {"H100 GPU": 180}, "versions": ["torch 1.0"]}
    file.write_text(json.dumps(json.loads(file.read_bytes()) | earlier))
    footer = BeautifulSoup(scratch.render_page("cnndf"), "html.parser").footer.get_text(" ")
    for part in ("seed 7", "Data hash abc", "3 min on H100 GPU", "Versions torch 1.0"):
        assert part in footer
    assert "numpy" not in footer


def test_equations_are_typeset_without_a_script(scratch):
    scratch.create_report()
    cell = new_markdown_cell("With $a_1 < b_1$:\n\n$$\\frac{x}{y}$$")
    soup = BeautifulSoup(scratch.render_page("cnndf", cell), "html.parser")
    assert [math["display"] for math in soup.select("math")] == ["inline", "block"]
    assert [tag.text for tag in soup.select("mfrac mi")] == ["x", "y"]
    assert not soup.select("script")


def test_a_section_with_nothing_to_show_leaves_the_page_and_its_contents(scratch):
    scratch.create_report()
    show.absent()
    empty, scratch.outputs = new_code_cell("ablations()", outputs=scratch.outputs), []
    show.absent()
    show.note("Something.")
    page = scratch.render_page(
        "cnndf", new_markdown_cell("## Empty"), empty, new_markdown_cell("## A & B")
    )
    soup = BeautifulSoup(page, "html.parser")
    [link] = soup.select(".contents li a")
    assert link.get_text() == "A & B"
    assert soup.find("h2", id=link["href"][1:])
    assert "Empty" not in page
    assert not re.search(r"<a [^>]*/>", page)  # a browser would take what follows as the link


def test_the_front_page_ranks_the_methods_that_were_run(site):
    soup = BeautifulSoup((site / "index.html").read_text(encoding="utf-8"), "html.parser")
    methods = [cell.get_text() for cell in soup.select(".wide tbody th")]
    assert methods == ["CVnet", "CNNDF", "Stacking", "Commonest class"]
    figures = [image["src"].split("/")[-1] for image in soup.select("img")]
    assert {"claimed-against-found.svg", "p-values.svg"} <= set(figures)


def test_no_figure_or_caption_says_main(site):
    page = BeautifulSoup((site / "cvnet.html").read_text(encoding="utf-8"), "html.parser")
    shown = [tag.get_text(" ") for tag in page.select("figure")]
    shown += [svg.read_text() for svg in site.glob("cvnet/figures/*.svg")]
    assert len(shown) > 10
    assert not [text for text in shown if " main" in text or ">main" in text]


def test_each_linked_term_is_explained(site):
    def parse_page(name):
        return BeautifulSoup((site / name).read_text(encoding="utf-8"), "html.parser")

    linked = {
        tag["href"]
        for name in ("index.html", "cvnet.html")
        for tag in parse_page(name).select(".term")
    }
    explained = {f"terms.html#{tag['id']}" for tag in parse_page("terms.html").select("dt[id]")}
    assert {"terms.html#kappa", "terms.html#out-of-fold", "terms.html#holm"} <= linked <= explained


def test_whatever_a_notebook_cites_is_in_the_references(site):
    notebooks = "".join(
        path.read_text(encoding="utf-8") for path in ROOT.glob("notebooks/0*/*.ipynb")
    )
    cited = set(re.findall(r"(?:doi|arXiv) (\d[\w./-]+\w)", notebooks))
    assert len(cited) == 6
    assert not [doi for doi in cited if doi not in (site / "references.bib").read_text()]


def test_no_number_in_a_download_is_guarded_as_text(site):
    tables = list(site.glob("*/tables/*.csv"))
    assert not [table.name for table in tables if re.search(r"(^|,)\"?'", table.read_text())]
    claims = pd.read_csv(site / "cvnet/tables/claims.csv")
    assert claims.select_dtypes("number").shape[1] == 2 + 3 * 3  # paper, p, and three with ends
