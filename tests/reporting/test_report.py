import json
import re
from xml.etree import ElementTree

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import torch

from cvmlib.anatomy.stages import FIVE
from cvmlib.errors import InputError
from cvmlib.evaluation.bootstrap import Estimate, estimate_mean
from cvmlib.evaluation.files import read_csv
from cvmlib.evaluation.units import METRICS
from cvmlib.reporting import Report, draw_blocks, show, tabulate_layers
from cvmlib.reporting.downloads import slugify_name
from cvmlib.reporting.learning_curves import extrapolate_score, learning_curve
from cvmlib.reporting.plots import plot_intervals, plot_training_curves


def read_json(report, name):
    return json.loads((report.results.directory / name).read_bytes(), parse_constant=pytest.fail)


def judge(report, claims, **options):
    report.claims(claims, **options)
    return [verdict.verdict for verdict in report._verdicts]


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*.*")}


def test_a_report_writes_the_same_bytes_again(scratch):
    def run(report):
        report.on("films").confusion()
        report.finish()
        scratch.render_page("cnndf")
        return read_files(scratch.directory / "cnndf")

    assert run(scratch.create_report()) == run(Report("cnndf", scratch.run))


def test_a_learning_curve_gains_as_much_with_each_doubling_and_stops_at_one():
    points = [Estimate(np.array([value, 2 * value])) for value in (0.3, 0.4, 0.5)]
    assert extrapolate_score(np.array([100, 200, 400]), points, 1600).draws == pytest.approx(
        [0.7, 1]
    )


def test_a_learning_curve_finds_its_variants_by_their_declaration(scratch):
    study = scratch.create_study("cnndf")
    main = scratch.build_variant(study, noise=2)
    lookalike = {"main, 10% of the films": main}
    study.cross_validate({"main": main} | study.smaller("main", main, [0.5]) | lookalike)
    learning_curve(Report("cnndf", scratch.run).on("films"), "main", paper=np.float64(0.9))
    rows = scratch.outputs[-1].metadata["cvmlib"]["rows"]
    assert [row[0] for row in rows[2:]] == ["29", "1,000, extrapolated"]
    assert len(rows) == 4


def test_a_variants_title_and_attributes_are_declared_once(scratch):
    study = scratch.create_study("cnndf")
    study.declare("a", title="With filters", filters=True)
    study.declare("b", title="Without", filters=False)
    study.cross_validate({name: scratch.build_variant(study) for name in ("main", "a")})
    films = Report("cnndf", scratch.run).on("films")
    assert (films.select(filters=False), "b" in films) == (["b"], False)
    films.variants(["main", "a"], "", "")
    assert [row[0] for row in scratch.outputs[0].metadata["cvmlib"]["rows"][1:]] == [
        "CNNDF",
        "With filters",
    ]


def test_an_unfinished_train_notebook_is_named_as_the_cause(scratch):
    report = scratch.create_report()
    for values in (report.facts, report.parameters):
        with pytest.raises(InputError, match="recorded no 'banks': run it to its end"):
            values["banks"]


def test_a_report_names_its_run_and_never_a_users_cohort(scratch):
    scratch.create_report(name="cnndf").show_run()
    assert "the run notebook, from the full profile: seed 0" in str(scratch.outputs)
    scratch.run = scratch.run.model_copy(
        update={"name": "jane-roe-full", "cohort": "/jane-roe.csv"}
    )
    scratch.create_report().show_run()
    assert "jane" not in scratch.render_page("cnndf")


def test_a_central_claim_is_put_in_words_unless_the_run_gives_no_verdict(scratch):
    for profile, count in (("full", 1), ("quick", 0)):
        report = scratch.create_report(
            variants={"main": {"noise": 0.1}, "weak": {"noise": 4}}, profile=profile
        )
        claim = report.on("films").difference("It helps", "main", "weak", paper=0.05)
        report.claims([claim], central=["It helps"])
        notes = [str(output.data) for output in scratch.outputs]
        assert (
            sum(
                "“It helps”: holds" in note and "the paper has +5.0 points." in note
                for note in notes
            )
            == count
        )


def test_opened_by_hand_a_report_writes_and_deletes_nothing(scratch, tmp_path):
    scratch.create_report().finish()
    (scratch.directory / "cnndf/my notes.csv").write_text("mine")
    before = read_files(tmp_path)
    report = Report("cnndf", scratch.run.model_copy(update={"pipeline": False}))
    report.on("films").headline()
    report.on("films").confusion()
    report.claims([report.on("films").level("Accuracy", 0.9)])
    report.finish()
    assert read_files(tmp_path) == before


def test_predictions_keep_their_columns_ids_and_unanswered_cases(scratch):
    report = scratch.create_report(variants={"main": {}, "five": {"scheme": FIVE}})
    report.add_metrics(undefined=np.nan, count=np.int64(3))
    report.finish()
    rows = read_csv(scratch.directory / "cnndf/predictions.csv")
    assert list(rows)[:7] == ["variant", "cohort", "case", "fold", "true", "predicted", "CS1"]
    assert rows.loc[rows["predicted"].isna(), "case"].tolist() == ["0000", "0030"] * 2
    metrics = read_json(report, "metrics.json")
    assert metrics["stages"]["films"]["main"]["unanswered"] == 2
    assert metrics["study"] == {"undefined": None, "count": 3}
    confusion = pd.read_csv(scratch.directory / "cnndf/confusion.csv")
    assert (len(confusion), (confusion["predicted"] == "none").sum()) == (60, 2)


@pytest.mark.parametrize(
    ("run", "verdict"),
    [
        ({}, "holds"),
        ({"profile": "paper"}, "holds"),
        ({"profile": "quick"}, "no verdict"),
        ({"cohort": "phantom"}, "no verdict"),
        ({"pipeline": False}, "no verdict"),
    ],
)
def test_only_a_complete_run_on_real_cases_gives_a_verdict(scratch, run, verdict):
    report = scratch.create_report(variants=[{"noise": 0.1}], declared=["x"], **run)
    films, absent = report.on("films"), report.on("shapes")
    claims = [films.level("", 0.7), films.difference("", "main", "x"), absent.level("", 0.7)]
    assert judge(report, claims) == [verdict, "not run", "cannot be tested here"]


@pytest.mark.parametrize(
    "use",
    [
        lambda films: films.difference("", "main", "no filtres"),
        lambda films: films.level("", 0.7, "no filtres"),
        lambda films: films.paired([("no filters", "no filtres")]),
        lambda films: films.variants(["main", "no filtres"], "", ""),
        lambda films: films.confusion("no filtres"),
        lambda films: "no filtres" in films,
    ],
)
def test_a_misspelt_variant_is_an_error_and_no_verdict(scratch, use):
    films = scratch.create_report(declared=["no filters"]).on("films")
    with pytest.raises(InputError, match="no variant 'no filtres'; there are: main; no filters"):
        use(films)


def test_beating_a_network_that_never_learnt_earns_no_verdict(scratch):
    rivals = {"main": {"noise": 0.1}, "idle": {"noise": 3, "reached": 0.2}, "poor": {"noise": 3}}
    report = scratch.create_report(variants=rivals)
    films = report.on("films")
    claims = [films.difference("", "main", name) for name in ("idle", "poor")]
    assert judge(report, claims, untrained=films.find_untrained()) == [
        "cannot be tested here",
        "holds",
    ]


def test_a_users_page_shows_only_the_claims_that_were_judged(scratch):
    for profile, shown in (("quick", []), ("full", ["Judged"])):
        report = scratch.create_report(declared=["x"], cohort="/my/labels.csv", profile=profile)
        films = report.on("films")
        report.claims([films.level("Judged", 0.7), films.difference("Absent", "main", "x")])
        page = scratch.render_page("cnndf")
        assert [claim for claim in ("Judged", "Absent") if claim in page] == shown


def score_landmarks(scratch, points):
    study = scratch.create_study("cvnet")
    study.save_landmarks(study.marked, {"main": points})
    return Report("cvnet", scratch.run).landmarks()


def test_pixels_never_test_a_claim_in_millimetres(scratch):
    scratch.cases["mm_per_pixel"] = np.nan
    claim = score_landmarks(scratch, np.ones((60, 13, 2))).level("Error", 0.66)
    assert (claim.estimate, claim.metric.unit) == (None, "mm")


def test_a_claim_says_how_many_landmarks_its_mean_leaves_out(scratch):
    points = np.ones((60, 13, 2))
    points[:2] = np.nan
    reason = score_landmarks(scratch, points).level("Error", 0.66).reason
    assert reason.startswith("Unanswered: 26.")


def test_what_was_not_run_raises_nothing_and_is_said_in_the_notebook(scratch):
    report = scratch.create_report(variants={}, declared="ab")
    for scores in (report.on("films"), report.on("shapes")):
        for step in (scores.finding, scores.headline, scores.confusion, scores.roc, scores.curves):
            step()
        scores.per_class()
        scores.by("device")
        scores.variants(["a", "b"], "table", "")
        scores.paired([("a", "b")])
    report.landmarks().show_summary()
    assert "Not run in this profile: a; b." in str(scratch.outputs)
    assert {output.metadata["cvmlib"]["kind"] for output in scratch.outputs} == {"absent"}


def test_scores_by_sex_are_only_on_a_private_page(scratch):
    scratch.cases["sex"] = ["F"] * 40 + ["M"] * 15 + [None] * 5
    assert "sex" not in scratch.create_report("tripodnet").on("films").cases
    films = scratch.create_report("tripodnet", galleries=True).on("films")
    assert (
        len(films.select_cases(films.cases.query("sex == 'M'").index, "male").entries["main"]) == 15
    )
    films.by("sex")
    scratch.render_page("tripodnet")
    table = read_csv(scratch.directory / "tripodnet/tables/main-by-sex-films.csv")
    assert table.set_index("Sex")["Cases"].to_dict() == {"F": 40, "M": 15, "not given": 5}


def test_a_table_downloads_as_numbers_and_its_text_stays_text(scratch):
    report = scratch.create_report()
    share = estimate_mean(np.arange(20) < 5, np.arange(20))
    table = pd.DataFrame({"<b>": ["<script>x</script>", "=cmd()", r"\input_5%"], "Share": share})
    report.table(table, "../hostile", "<i>", formats={"Share": "{:.0%}"})
    main = scratch.render_page("cnndf").split("<figure")[1]
    assert "&lt;script&gt;" in main
    assert not any(tag in main for tag in ("<script", "<b>", "<i>"))
    lines = (scratch.directory / "cnndf/tables/hostile.csv").read_text().splitlines()
    assert lines[0] == "<b>,Share,Share low,Share high"
    assert lines[2].startswith("'=cmd(),0.25,")
    latex = (scratch.directory / "cnndf/tables/hostile.tex").read_text()
    assert r"{\textbackslash input\_5\%} & {25\%" in latex


def test_a_layer_table_follows_one_input():
    block = torch.nn.Sequential(torch.nn.Conv2d(1, 4, 3), torch.nn.ReLU(), torch.nn.MaxPool2d(2))
    table = tabulate_layers(
        torch.nn.Sequential(block, torch.nn.Flatten()), torch.zeros(1, 1, 10, 6)
    )
    assert table["Layers"][0] == "Conv2d, ReLU"
    assert table[["Output", "Parameters"]].values.tolist() == [
        ["4×8×4", 40],
        ["4×4×2", 0],
        ["32", 0],
    ]


def test_a_figures_text_stays_text_in_its_svg(scratch):
    show.figure(draw_blocks(["a < b", ["c", "d"], "e"]), "blocks", "")
    diagram = ElementTree.fromstring(scratch.outputs[0].metadata["cvmlib"]["svg"])
    assert {"a < b", "c", "d", "e"} <= set(diagram.itertext())


def test_long_names_that_differ_at_the_end_get_their_own_files():
    first, second = (slugify_name("a long name " * 9 + end) for end in "12")
    assert first != second
    assert slugify_name(first) == first


def test_curves_draw_only_what_was_recorded(scratch):
    curves = scratch.create_report().on().histories["main"].assign(accuracy=np.nan, line="x")
    figure = plot_training_curves(curves)
    plt.close(figure)
    assert [ax.get_ylabel() for ax in figure.axes] == ["Loss"]
    assert "held out" not in [text.get_text() for text in figure.axes[0].get_legend().texts]


def test_a_distant_baseline_is_in_view():
    accuracy, found = METRICS["accuracy"], estimate_mean(np.arange(100) < 90, np.arange(100))
    figure = plot_intervals(["main"], {accuracy: [found]}, baselines={accuracy: 0.3})
    plt.close(figure)
    assert figure.axes[0].get_xlim()[0] < 0.3


@pytest.mark.parametrize("stages", [[1, 2, 3, 4], [5] * 12])
def test_a_tiny_or_one_stage_cohort_shows_what_it_can_and_confirms_nothing(scratch, stages):
    scratch.cases = pd.DataFrame({"stage": stages}, index=[f"c{i}" for i in range(len(stages))])
    for name in ("cnndf", "cvnet"):
        report = scratch.create_report(name, {"main": {}, "other": {"noise": 2}})
        films = report.on("films")
        claims = [films.level("", 0.9), films.level("", 0.9, metric="auc")]
        assert "holds" not in judge(report, claims)
        report.finish()
    for step in (films.headline, films.confusion, films.roc, films.per_class):
        step("main", "other")
    films.finding()
    films.variants(["main", "other"], "all", "")
    films.paired([("main", "other")])
    assert not re.search(r"\bnan\b", scratch.render_page("cvnet") + scratch.render_comparison())
