"""The published site, and a scratch one, against their own per-case tables."""

import json
import re
import shutil

import matplotlib.pyplot as plt
import pandas as pd
import pytest
from bs4 import BeautifulSoup

from benchmarks.plain_metrics import compute_sklearn_metrics
from cvmlib.anatomy.stages import SCHEMES
from cvmlib.evaluation.answers import Answers
from cvmlib.evaluation.files import read_csv, to_jsonable, write_csv
from cvmlib.evaluation.landmarks import LandmarkErrors
from cvmlib.evaluation.significance import correct_holm
from cvmlib.evaluation.units import describe_metric
from cvmlib.reporting import show
from cvmlib.study.params import read_profile
from cvmlib.study.paths import ROOT
from cvmlib.study.results import collect_leaderboard, list_results
from cvmlib.study.run import Run

PUBLISHED = ROOT / "reports" / "public-full"


@pytest.fixture(params=["scratch", "published"])
def run(request):
    if request.param == "scratch":
        return request.getfixturevalue("site")
    if not (PUBLISHED / "index.html").exists():
        pytest.skip("no run is published in this checkout")
    return PUBLISHED


def assert_same(stored, recomputed):
    stored, recomputed = (
        pd.json_normalize(one).iloc[0] for one in (stored, to_jsonable(recomputed))
    )
    assert stored.to_dict() == {
        key: pytest.approx(value, rel=2e-5, abs=1e-9) if isinstance(value, float) else value
        for key, value in recomputed.to_dict().items()
    }


def read_groups(run, cohort):
    """A cohort that a study joins from others takes its cases' groups from those."""
    cases = read_csv(run / "data" / "cases.csv")
    own = cases[cases["cohort"] == cohort]
    return (own if len(own) else cases.drop_duplicates("case")).set_index("case")["group"]


def check_stages(run, study, stored):
    found, repeats = (
        {},
        read_csv(study / "repeats.csv") if (study / "repeats.csv").exists() else None,
    )
    for (cohort, variant), rows in read_csv(study / "predictions.csv").groupby(
        ["cohort", "variant"]
    ):
        again = (
            None if repeats is None else repeats.query("cohort == @cohort and variant == @variant")
        )
        answers = found[cohort, variant] = Answers.from_rows(rows, read_groups(run, cohort), again)
        entry = stored[cohort][variant]
        assert_same(entry, answers.summarize())
        seeds = [
            compute_sklearn_metrics(a.true, a.predicted, a.probabilities)
            for a in (answers, *answers.repeats)
        ]
        theirs = pd.DataFrame(seeds).mean().to_dict()
        assert_same({name: entry[name]["value"] for name in theirs}, theirs)
    assert set(found) == {(cohort, variant) for cohort in stored for variant in stored[cohort]}
    return found


def check_landmarks(run, study, stored):
    for cohort, variants in stored.items():
        table = read_csv(study / "landmark-errors.csv").set_index(["cohort", "variant", "case"])
        for variant, entry in variants.items():
            errors = table.sort_index().loc[cohort, variant]
            seeds = [errors]
            if (file := study / "train/landmark-repeats.csv").exists():
                again = read_csv(file).query("variant == @variant").set_index("case").sort_index()
                seeds += [own[errors.columns] for _, own in again.groupby("seed")]
            groups = read_groups(run, cohort).combine_first(errors.index.to_series())
            assert_same(
                entry, LandmarkErrors(errors, groups, entry["unit"], tuple(seeds[1:])).summarize()
            )


def recompute_claim(claim, found):
    """A claim's estimate and uncorrected p-value, if it is about staging a whole cohort.

    The per-case tables do not say who is in a subgroup.
    """
    cohort, *parts = (claim["cohort"] or "").split(", ")
    sides = [found.get((cohort, variant)) for variant in claim["variants"]]
    schemes = [one for one in SCHEMES if parts == [f"{one.name} classes"]]
    if not sides or None in sides or (parts and not schemes):
        return None
    sides = [side.regroup(*schemes) if schemes else side for side in sides]
    metric = {describe_metric(one).label: one for one in sides[0].estimates}.get(claim["metric"])
    if metric is None:  # a claim about the same variant's landmarks
        return None
    if claim["kind"] == "level":
        estimate, p = (
            sides[0].estimates[metric],
            sides[0].estimates[metric].compute_p(claim["paper"]),
        )
    else:
        difference = sides[0].compare(sides[1], metric)
        estimate, p = difference.estimate, difference.p
    return None if estimate.is_degenerate else (estimate, p)  # that one gets an exact interval


def check_claims(study, found):
    claims = [one for one in json.loads((study / "claims.json").read_bytes()) if one["found"]]
    family = []
    for claim in claims:
        estimate, p = recompute_claim(claim, found) or (None, None)
        if estimate is not None:
            assert_same(claim["found"], estimate)
        if claim["kind"] == "difference":
            family.append((claim["p"], p))
        elif p is not None:
            assert claim["p"] == pytest.approx(p, rel=2e-5)
    if family and all(p is not None for _, p in family):
        stored, raw = zip(*family, strict=True)
        assert stored == pytest.approx(correct_holm(raw), rel=2e-5, abs=0)


def check_metrics(run):
    """Recompute all, and return how many variants that was."""
    variants = 0
    for path in (file.with_name("metrics.json") for file in run.glob("*/predictions.csv")):
        stored = json.loads(path.read_bytes())
        found = check_stages(run, path.parent, stored.get("stages", {}))
        check_landmarks(run, path.parent, stored.get("landmarks", {}))
        check_claims(path.parent, found)
        variants += len(found)
    return variants


def test_every_metric_follows_from_the_predictions(run):
    assert check_metrics(run) >= 6


def test_the_leaderboards_follow_from_the_predictions(run):
    boards = json.loads((run / "comparison" / "metrics.json").read_bytes())["study"]
    assert boards["films"]
    for board in filter(None, boards.values()):
        studies = list_results(Run(output=str(run), pipeline=True))
        stages = studies[0].on(board["cohort"]).cases["stage"]
        mains = collect_leaderboard(studies, board["cohort"], stages)
        for scheme in SCHEMES:
            for method, entry in board.get(scheme.name, {}).items():
                assert_same(entry, mains[method].regroup(scheme).summarize())


def test_one_changed_prediction_is_noticed(site, tmp_path):
    copy = shutil.copytree(site, tmp_path / "copy")
    rows = read_csv(copy / "cvnet" / "predictions.csv")
    rows.loc[0, "predicted"] = rows.loc[0, "true"]
    write_csv(rows, copy / "cvnet" / "predictions.csv")
    with pytest.raises(AssertionError):
        check_metrics(copy)


@pytest.mark.parametrize("kind", ["level", "difference"])
def test_one_changed_p_value_is_noticed(site, tmp_path, kind):
    path = shutil.copytree(site, tmp_path / "copy") / "cvnet" / "claims.json"
    claims = json.loads(path.read_bytes())
    next(claim for claim in claims if claim["kind"] == kind)["p"] *= 0.5
    path.write_text(json.dumps(claims), encoding="utf-8")
    with pytest.raises(AssertionError):
        check_metrics(tmp_path / "copy")


def test_pages_load_only_their_own_files_and_show_no_local_path(run):
    for path in run.glob("*.html"):
        text = path.read_text(encoding="utf-8")
        soup = BeautifulSoup(text, "html.parser")
        assert "not a medical device" in soup.get_text()
        assert not soup.select("script, iframe, link[rel=stylesheet]")
        assert not re.search(r"url\(|@import|/(home|tmp|Users|work)/", text)
        links = [tag["src"] for tag in soup.select("[src]")]
        links += [tag["href"] for tag in soup.select("nav a, a[download]")]
        for link in set(links):
            assert link.startswith("data:") or (run / link).is_file(), (path.name, link)


def test_the_site_is_under_25_mb(run):
    assert sum(path.stat().st_size for path in run.rglob("*") if path.is_file()) < 25e6


def test_the_manuals_report_runs_on_the_published_results(monkeypatch):
    shown = []
    monkeypatch.setattr(show, "display", lambda data, **_: shown.append(data))
    manual = (ROOT / "docs" / "evaluation.md").read_text(encoding="utf-8")
    exec(re.findall(r"```python\n(.*?)```", manual, re.DOTALL)[1], {})
    assert "Filters help" in shown[-1]["text/html"]


def test_the_manuals_example_gives_the_stored_kappa(site, capsys):
    manual = (ROOT / "docs" / "evaluation.md").read_text(encoding="utf-8")
    code = re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1]
    exec(code.replace("reports/public-full", site.as_posix()).replace("aariz", "films"), {})
    kappa = json.loads((site / "cnndf" / "summary.json").read_bytes())["films"]["kappa"]
    assert capsys.readouterr().out.startswith(f"{kappa:.3f} (")


PAGES = read_profile("full")["pages"]


@pytest.mark.parametrize("study", PAGES)
def test_a_report_notebook_gives_the_published_verdicts_with_no_film_or_model(
    study, execute_report, monkeypatch
):
    monkeypatch.setattr("cvmlib.study.study.load_sources", None)
    monkeypatch.setattr("cvmlib.reporting.show.figure", lambda figure, *_: plt.close(figure))
    monkeypatch.setattr("cvmlib.reporting.Report.figure", staticmethod(show.figure))
    monkeypatch.setattr(show, "display", lambda *_, **__: None)
    run = Run(name="no-such-run", profile="full", output=str(PUBLISHED))
    verdicts = execute_report(PAGES[study]["notebooks"], run)["report"]._verdicts
    stored = json.loads((PUBLISHED / study / "claims.json").read_bytes())
    found = [(verdict.claim.text, verdict.verdict) for verdict in verdicts]
    assert found == [(claim["claim"], claim["verdict"]) for claim in stored]


@pytest.mark.parametrize("study", [study for study in PAGES if study != "data"])
def test_a_page_teaches_its_method_with_equations_and_source(study):
    soup = BeautifulSoup((PUBLISHED / f"{study}.html").read_text(encoding="utf-8"), "html.parser")
    assert len(soup.select("math[display=block]")) >= 3
    assert soup.select("main > .highlight")
    assert not [tag.text for tag in soup.select("math mi") if tag.text.startswith("\\")]
