import json
import re
import shutil
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import cohen_kappa_score
from statsmodels.stats.contingency_tables import mcnemar

from cvmlib.anatomy.stages import STAGES
from cvmlib.errors import InputError
from cvmlib.explore.analysis import MEAN_LABEL, analyse_answers
from cvmlib.explore.organiser_pages import StudyForm, StudyResults
from cvmlib.explore.reader_page import ReaderPage
from cvmlib.explore.reader_study import ReaderStudy, list_study_names, tabulate_answers
from cvmlib.explore.simulation import simulate_readers
from cvmlib.explore.study_creation import (
    create_study_from_cohort,
    create_study_from_run,
    sample_cases,
)
from cvmlib.study.run import find_runs
from tests.explore.forms import list_options, parse_page, prepare_submission, submit


@pytest.fixture
def study(clinic):
    return create_study_from_cohort("study", clinic, film_count=3, washout_days=0)


def sign_in(reader="Ann", reader_page=None):
    reader_page = reader_page or ReaderPage()
    submit(reader_page, "start", reader=reader)
    if "Start as a new reader" in reader_page.form.value:
        submit(reader_page, "register")
    return reader_page


def answer_films(reader_page, film_count=1):
    for _ in range(film_count):
        submit(reader_page, "confirm", stage="CS2", seconds=1)


def serialize_state(widget):
    """Return all that the browser receives of a widget and its children."""
    return str(widget.get_state()) + "".join(map(serialize_state, getattr(widget, "children", ())))


def test_advice_is_displayed_in_the_second_round_only_and_file_names_never(study):
    reader_page = sign_in()
    assert "model says" not in serialize_state(reader_page.view)
    answer_films(reader_page, 3)
    assert reader_page.question is None and "finished" in reader_page.notice.value
    assert "Ann" not in serialize_state(reader_page.view)
    sign_in(reader_page=reader_page)
    assert "Study: study" in reader_page.form.value
    item, page = study.plan.items[reader_page.question.item_index], parse_page(reader_page.view)
    assert re.findall("CS.", page.text) == [item.advice, *STAGES]
    assert item.case not in serialize_state(reader_page.view) and ".png" not in serialize_state(
        reader_page.view
    )
    answer_films(reader_page, 3)
    assert [answer.round for answer in study.read_answers()] == ["alone"] * 3 + ["helped"] * 3
    assert study.find_remaining_items("Ann") is None


def test_a_reader_resumes_at_the_same_film_however_the_name_is_typed(study):
    reader_page = sign_in("Ann Lee")
    answer_films(reader_page)
    assert sign_in(" ann  LEE ").question == reader_page.question


def test_a_repeated_submission_or_a_second_window_answers_once(study):
    reader_page, other_page = sign_in(), sign_in()
    messages = [prepare_submission(reader_page, "confirm", stage=stage) for stage in ("CS3", "CS4")]
    for message in messages:
        reader_page.channel.value = message
    answer_films(other_page)
    assert [answer.stage for answer in study.read_answers()] == ["CS3"]
    assert "another window" in other_page.notice.value


def test_the_time_is_the_browsers_summed_over_pauses(study):
    reader_page = sign_in()
    submit(reader_page, "pause", seconds=2.5)
    assert "<img" not in reader_page.form.value
    answer_films(sign_in(reader_page=reader_page), 2)
    assert [answer.seconds for answer in study.read_answers()] == [3.5, 1]


def test_a_mistyped_name_or_study_registers_no_reader(study, clinic):
    answer_films(sign_in())
    create_study_from_cohort("another", clinic, film_count=1)
    reader_page = ReaderPage()
    for action, study_name, name, message in (
        ("start", "", "Ann", "Choose your study"),
        ("start", "another", "Ann", "Nobody named “Ann” has read in the study “another”"),
        ("start", "study", "Anm", "Nobody named “Anm”"),
        ("register", "study", "Amn", "Nobody named “Amn”"),
    ):
        submit(reader_page, action, study=study_name, reader=name)
        assert reader_page.question is None and message in reader_page.notice.value
    assert "Film 2 of 3" in sign_in(reader_page=reader_page).form.value


def test_one_name_in_two_letter_cases_does_not_make_two_readers(study):
    reader_page, other_page = sign_in("Ann"), sign_in("ANN")
    answer_films(reader_page)
    answer_films(other_page)
    assert [answer.reader for answer in study.read_answers()] == ["Ann"]


@pytest.mark.parametrize("tool", [ReaderPage, StudyResults])
def test_a_kernel_that_browsers_share_shows_only_a_link(study, tool, monkeypatch):
    assert tool()._repr_mimebundle_().keys() == {"text/html", "text/plain"}
    monkeypatch.setenv("VOILA_REQUEST_URL", "/")
    assert "application/vnd.jupyter.widget-view+json" in tool()._repr_mimebundle_()


@pytest.mark.parametrize("release", ["17ff314", "b3b9eba"])
def test_a_study_of_each_release_opens_whole_and_continues(restore_release, release):
    restore_release(release)
    study = ReaderStudy("residents")
    for number in range(2):
        (study.directory / f"{number}.png").write_bytes(b"a neck")
    before = study.answers_path.read_text("utf-8")
    assert len(study.read_answers()) == 5 and study.find_remaining_items("Zoë") is None
    assert [(item.true, item.advice) for item in study.plan.items] == [
        ("CS1", "CS2"),
        ("CS2", "CS4"),
    ]
    answer_films(sign_in("=bob"))
    submit(StudyResults(), "analyse")
    assert study.answers_path.read_text("utf-8-sig").startswith(before)
    assert "'=Bob,alone,2,2" in (study.directory / "analysis/progress.csv").read_text()


def test_a_table_that_the_organiser_changed_outlives_the_next_analysis(study):
    answer_films(sign_in())
    results = StudyResults()
    submit(results, "analyse")
    (study.directory / "analysis/progress.csv").write_text("my notes")
    submit(results, "analyse")
    assert (study.directory / "analysis.earlier/progress.csv").read_text() == "my notes"


@pytest.mark.parametrize(("days", "opens"), [(0, False), (13.99, False), (14.01, True)])
def test_the_second_round_waits(clinic, monkeypatch, days, opens):
    class FutureDatetime(datetime):
        @classmethod
        def now(cls, zone):
            return datetime.now(zone) + timedelta(days)

    create_study_from_cohort("study", clinic, film_count=1)
    answer_films(sign_in())
    monkeypatch.setattr("cvmlib.explore.reader_study.datetime", FutureDatetime)
    reader_page = sign_in()
    assert ("Round: helped" in reader_page.form.value) == opens
    assert ("opens on" in reader_page.notice.value) != opens


@pytest.mark.parametrize("name", ["=cmd()", "<script>alert(1)</script>", "NA", 'Müller, "$x$"; 李'])
def test_a_readers_name_stays_text(study, name):
    reader_page = sign_in(name)
    assert "<script" not in reader_page.form.value
    answer_films(reader_page, 3)
    results = StudyResults()
    submit(results, "analyse")
    assert {answer.reader for answer in ReaderStudy("study").read_answers()} == {name}
    assert "Accuracy" in results.tables.value and "<script" not in results.tables.value
    assert "The model" not in results.tables.value
    assert name not in json.dumps([tool._repr_mimebundle_() for tool in (reader_page, results)])
    for file in study.directory.rglob("*.csv"):
        assert not any(line.startswith(("=", '"=')) for line in file.read_text().splitlines())


def test_damaged_answers_are_named_and_not_modified(study):
    reader_page = sign_in()
    answer_films(reader_page)
    text = study.answers_path.read_text().replace("CS2", "CS9")
    study.answers_path.write_text(text)
    answer_films(reader_page)
    assert "line 2" in reader_page.notice.value and study.answers_path.read_text() == text


def test_the_order_is_seeded_and_differs_by_reader_and_round():
    plan, _ = simulate_readers(reader_count=0, film_count=20)
    order = plan.get_order("Ann", "alone")
    assert sorted(order) == list(range(20))
    assert order == simulate_readers(reader_count=0, film_count=20)[0].get_order("Ann", "alone")
    reseeded = plan.model_copy(update={"seed": 1}).get_order("Ann", "alone")
    assert order not in (plan.get_order("Bob", "alone"), plan.get_order("Ann", "helped"), reseeded)


def test_the_sample_is_even_over_the_stages_with_one_film_a_patient():
    stages = [1] * 2 + [2] * 10 + [5] * 40
    cases = pd.DataFrame({"stage": stages, "image": "film", "group": np.arange(52) // 2})
    chosen = sample_cases(cases, 9, seed=0)
    assert chosen["stage"].value_counts().to_dict() == {1: 1, 2: 4, 5: 4}
    assert chosen["group"].is_unique


def test_a_runs_help_is_its_out_of_fold_answer(run):
    shutil.rmtree(run / "report/cvnet")
    plan = create_study_from_run("study", find_runs()["labels-quick"]).plan
    advice = {item.true: item.advice for item in plan.items}
    assert [advice[stage] for stage in STAGES] == [None, "CS4", "CS4", "CS4", "CS5", "CS6"]


def test_the_shipped_model_never_helps_with_films_that_it_was_trained_on(root, films):
    shutil.copytree(films, root / "data/aariz")
    (root / "mine.csv").write_text("file,stage\ndata/aariz/a.png,CS1\n")
    for path in (root / "data/aariz", root / "mine.csv"):
        with pytest.raises(InputError, match="trained on"):
            create_study_from_cohort("study", path)


def test_the_form_creates_a_study_and_never_replaces_one(clinic):
    form = StudyForm()
    for name, message in (("a/b", "must be"), ("first", "with 6 films"), ("first", "already")):
        submit(form, "create", name=name, path=clinic, repeats_alone="on")
        assert message in form.notice.value
    assert list_study_names() == ["first"]
    assert ReaderStudy("first").plan.rounds == ("alone", "alone again", "helped")


def test_the_form_selects_the_stage_column(clinic):
    table = pd.read_csv(clinic)
    table.assign(CVM=table["stage"], stage=1).to_csv(clinic, index=False)
    form = StudyForm()
    submit(form, "create", name="first", path=clinic)
    assert "--column" in form.notice.value
    submit(form, "create", stage_column=" cvm")
    assert sorted(item.true for item in ReaderStudy("first").plan.items) == table["stage"].tolist()


def test_the_form_offers_only_runs_that_can_give_a_study(run, root, clinic):
    manual_run = root / "runs/a-notebook/studies"
    shutil.copytree(run / "report/cnndf", manual_run / "cnndf")
    shutil.copy(run / "report/data/cases.csv", manual_run / "cnndf")
    (manual_run.parent / "run.yaml").write_text("name: a-notebook\n")
    assert "a-notebook" in find_runs()
    form = StudyForm()
    submit(form, "create", name="study")
    assert "in the run labels-quick" in form.notice.value
    clinic.unlink()
    assert list_options(StudyForm(), "run") == ["a table or directory"]


def test_the_tables_of_simulated_readers_equal_the_libraries():
    plan, answers = simulate_readers()
    tables = analyse_answers(plan, answers).tables
    rows = tabulate_answers(answers).set_index(["reader", "round"]).sort_index()
    true = np.array([item.true for item in plan.items])
    readers = rows.index.unique("reader")
    stages_given = {key: table["stage"].to_numpy() for key, table in rows.groupby(level=[0, 1])}
    times = {key: table["seconds"].to_numpy() for key, table in rows.groupby(level=[0, 1])}
    first, second = (readers[0], "alone"), (readers[0], "helped")

    def expect_kappa(a, b):
        return pytest.approx(cohen_kappa_score(a, b, labels=STAGES, weights="quadratic"))

    score = tables["scores"].iloc[0]
    assert score["Accuracy"].value == (stages_given[first] == true).mean()
    assert score["Kappa"].value == expect_kappa(stages_given[first], true)
    assert score["Minutes"] == pytest.approx(times[first].sum() / 60)
    assert tables["within"]["Kappa"][0].value == expect_kappa(
        stages_given[first], stages_given[second]
    )
    assert tables["between"]["Kappa"][0].value == expect_kappa(
        stages_given[first], stages_given[readers[1], "alone"]
    )
    is_correct = {key: stages == true for key, stages in stages_given.items()}
    exact = [
        mcnemar(pd.crosstab(is_correct[r, "alone"], is_correct[r, "helped"])).pvalue
        for r in readers
    ]
    assert tables["paired"]["p accuracy"].min() == pytest.approx(3 * min(exact))
    helped, alone = (
        [is_correct[r, round_name].mean() for r in readers] for round_name in ("helped", "alone")
    )
    overall = tables["overall"].iloc[0]
    assert overall["Difference"].value == pytest.approx(100 * (np.mean(helped) - np.mean(alone)))
    assert overall["p readers"] == pytest.approx(stats.ttest_rel(helped, alone).pvalue)


def test_simulated_help_is_found_and_no_help_is_not():
    helped = analyse_answers(*simulate_readers()).tables["overall"]
    ignored = analyse_answers(*simulate_readers(adoption_rate=0, time_ratio=1)).tables["overall"]
    assert [np.sign(estimate.value) for estimate in helped["Difference"]] == [1, 1, -1]
    assert (helped["p films"] < 0.01).all() and (ignored["p films"] > 0.05).all()


def test_an_unfinished_round_is_listed_and_not_scored():
    plan, answers = simulate_readers(reader_count=2, film_count=12)
    tables = analyse_answers(plan, answers[:-1]).tables
    assert tables["progress"]["Films"].tolist() == [12, 12, 12, 11]
    assert tables["paired"]["Reader"].tolist() == ["Simulated reader 1"]
    assert tables["scores"]["Reader"].tolist().count(MEAN_LABEL) == 1
    assert "Nobody" in analyse_answers(plan, [])._repr_html_()


def test_every_table_of_simulated_readers_is_marked(tmp_path):
    analysis = analyse_answers(*simulate_readers(reader_count=2, film_count=12))
    analysis.save_tables(tmp_path)
    assert all("SIMULATED" in part for part in analysis._repr_html_().split("</table>")[:-1])
    notes = pd.concat(map(pd.read_csv, tmp_path.glob("*.csv")))["Note"]
    assert notes.str.contains("SIMULATED").all()
