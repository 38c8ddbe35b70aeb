import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.metrics import cohen_kappa_score

import cvmlib
from cvmlib.anatomy.landmarks import NAMES
from cvmlib.clinic.check import describe_roles
from cvmlib.clinic.corrections import Correction, film_key, save_correction
from cvmlib.data.outputs import read_directory
from cvmlib.data.phantom import draw_phantom
from cvmlib.evaluation.answers import Answers
from cvmlib.evaluation.files import read_csv, to_jsonable
from cvmlib.staging.stager import Stager

VALIDATE = "validate study/labels.csv --out v"


def read_scores():
    return json.loads(Path("v/metrics.json").read_text())["stages"]["clinic"]["main"]


def read_table(name, directory="v"):
    frame = pd.read_csv(f"{directory}/tables/{name}.csv")
    return frame.set_index(frame.columns[0])


def read_page():
    return " ".join(Path("v/index.html").read_text(encoding="utf-8").split())


@pytest.fixture
def clinic_table(landmark_table, write_table):
    """Ames differs from the model on 12 cases, and Quill on none. Each patient has two visits."""
    rows, stages = np.arange(60), landmark_table["stage"]
    ames = stages.where(rows >= 12, np.where(stages > 3, stages - 1, stages + 1))
    ames[5] = stages[5] + (3 if stages[5] <= 3 else -3)
    columns = {
        "Stage (Dr Ames)": ames,
        "Stage (Dr Quill)": stages.astype("Int64").where(rows < 50),
        "Patient name": [f"Zoë Secret {n // 2}" for n in rows],
        "age": 9.37 + rows // 2 % 8 + rows % 2,
        "sex": np.where(rows < 20, "girl", "boy"),
        "device": np.where(rows < 30, "Secret room", "<script>"),
        "Notes": "=Secret",
        "model": "plaster",
    }
    write_table(table := landmark_table.drop(columns="stage").assign(**columns))
    return table


def test_scores_groups_and_raters_have_their_known_values(run_cvm, clinic_table, landmark_table):
    assert "60 films, 0 refused" in run_cvm(VALIDATE)
    kappa = cohen_kappa_score(
        clinic_table["Stage (Dr Ames)"], landmark_table["stage"], weights="quadratic"
    )
    assert read_scores()["kappa"]["value"] == pytest.approx(kappa, abs=1e-5)
    assert read_scores()["accuracy"]["value"] == 0.8
    assert read_scores()["within_one"]["value"] == pytest.approx(59 / 60, abs=1e-5)
    assert np.trace(read_table("confusion")) == 48
    groups = read_table("subgroups", "v-private")
    assert groups["Exact"][["Sex: female", "Sex: male"]].tolist() == [0.4, 1]
    assert groups.filter(like="Age", axis="index")["Films"].tolist() == [4, 24, 23, 9]
    assert read_table("raters")[["Films", "Exact"]].to_numpy().tolist() == [
        [60, 0.8],
        [50, 1],
        [50, 0.76],
    ]
    assert read_table("model-against-raters")["Difference in kappa"].tolist() == [0]

    rows, cases = read_csv(Path("v/predictions.csv")), read_csv(Path("v/cases.csv"))
    assert cases["group"].nunique() == 30
    recomputed = Answers.from_rows(rows, cases.set_index("case")["group"]).summarize()
    assert to_jsonable(recomputed).items() <= read_scores().items()


def test_identifiers_are_only_in_the_key(run_cvm, clinic_table):
    run_cvm(VALIDATE)
    published = b"".join(read_directory(Path("v")).values()).decode()
    for secret in ("Secret", "Ames", "Quill", "<script", "plaster", "id5", "labels", ",9.37"):
        assert secret not in published
    key = pd.read_csv("v-private/key.csv")
    assert key["id"][0] == "id5"
    assert key["difference"].abs().tolist() == [3] + [1] * 11 + [0] * 48
    assert set(key["case"]) == set(read_csv(Path("v/predictions.csv"))["case"])
    assert key.groupby("patient")["patient_id"].nunique().tolist() == [1] * 30
    assert set(key["device_name"] + key["device"].str[:7]) == {
        "Secret roomdevice-",
        "<script>device-",
    }
    assert key.loc[0, ["Notes", "model (yours)"]].tolist() == ["'=Secret", "plaster"]
    assert key["rater-2: Stage (Dr Quill)"].count() == 50


def test_the_results_do_not_depend_on_the_order_or_form_of_the_table(run_cvm, clinic_table):
    run_cvm(VALIDATE)
    first = read_directory(Path("v"))
    text = clinic_table[::-1].to_csv(index=False, sep=";", decimal=",")
    Path("study/labels.csv").write_text(f"Audit\n\n{text}", encoding="utf-16")
    run_cvm(VALIDATE)
    assert read_directory(Path("v")) == first


def test_a_refusal_counts_against_the_model_and_a_missing_reference_does_not(
    run_cvm, landmark_table, write_table
):
    rows = landmark_table[:21].astype({"stage": "Int64"})
    rows.loc[:1, "C4la_y"], rows.loc[20, "stage"] = 0, None
    write_table(rows.rename(columns={"stage": "Rater 1"}).assign(**{"Rater 2": 3}))
    assert "too few films to conclude" in run_cvm(VALIDATE)
    assert (read_scores()["n"], read_scores()["unanswered"]) == (20, 2)
    assert [read_scores()[name]["value"] for name in ("accuracy", "coverage")] == [0.9, 0.9]
    assert read_table("refusals")["Films"].tolist() == [2]
    assert "The model refused 2 cases" in read_page()
    assert pd.read_csv("v-private/key.csv")["id"][[0, 1, 20]].tolist() == ["id0", "id1", "id20"]


def test_ages_and_visits_are_tabulated_privately(run_cvm, landmark_table, write_table):
    details = {
        "stage": [4, 2, 3, 3, 3, 3],
        "patient": list("aaabcd"),
        "Date of film": ["2023-01-01", "2020-01-01", "2021-07-01", None, None, None],
        "age": [None, None, None, 11, 12, 13],
        "sex": "F",
    }
    write_table(landmark_table[:6].assign(**details))
    run_cvm(VALIDATE)
    assert read_table("visits", "v-private").iloc[:, :2].to_numpy().tolist() == [
        [0, "CS2"],
        [1.5, "CS3"],
        [3, "CS4"],
    ]
    assert read_table("steps", "v-private").loc["reference"].tolist() == [2, 0, 0]
    assert read_table("ages", "v-private").loc["reference"].tolist() == ["CS3", "female", 3, 12, 1]
    assert "Mean age was 12.0 years" in Path("v-private/demographics.html").read_text("utf-8")


def test_a_minimal_table_gives_no_empty_section_or_warning(run_cvm, landmark_table, write_table):
    write_table(landmark_table)
    assert "too few films" not in run_cvm(VALIDATE)
    for absent in ("By group", "<h2>Raters", "Age at each", "over time", "corrected", "nan"):
        assert absent not in read_page()
    assert "No patient ids were given" in read_page()
    assert not Path("v-private/demographics.html").exists()


@pytest.mark.parametrize("command", ["validate", "adapt"])
def test_output_begins_with_the_column_roles(run_cvm, clinic_table, command):
    expected = describe_roles("study/labels.csv", rater="Quill")
    assert "Stage (Dr Quill)" in "".join(expected)
    output = run_cvm(f"{command} study/labels.csv --rater Quill --out v")
    assert output.splitlines()[: len(expected)] == expected


def test_a_correction_stages_a_refused_film_and_is_marked(run_cvm, write_table):
    write_table(pd.DataFrame({"file": ["a.png", "b.png"], "stage": [2, 5]}))
    pixels, points = draw_phantom(5)
    Image.linear_gradient("L").resize(pixels.shape[::-1]).save("study/b.png")
    Image.radial_gradient("L").save("study/a.png")
    assert "2 films, 2 refused" in run_cvm(VALIDATE)
    correction = Correction.from_model("b.png", pixels.shape, points[:13])
    for name, (x, y) in zip(NAMES, points.tolist(), strict=False):
        correction = correction.moved(name, x, y)
    save_correction(Path("study/corrections.json"), film_key(Path("study/b.png")), correction)
    assert "corrected the landmarks of 1 film," in run_cvm(VALIDATE)
    assert read_scores()["unanswered"] == 1
    assert pd.read_csv("v-private/key.csv").set_index("file")["landmarks"]["b.png"] == "corrected"
    assert "2 films, 2 refused" in run_cvm(f"{VALIDATE} --no-corrections")


def test_predictions_equal_those_of_cvm_stage(run_cvm, isbi, write_table):
    films = isbi.cases["image"].tolist()
    write_table(pd.DataFrame({"file": [film.name for film in films], "stage": [2, 3, 4]}))
    for film in films:
        shutil.copy(film, "study")
    assert "learnt" not in run_cvm(VALIDATE)
    key = pd.read_csv("v-private/key.csv").set_index("file")
    rows = read_csv(Path("v/predictions.csv")).set_index("case")
    for film in films:
        row, result = rows.loc[key["case"][film.name]], cvmlib.stage(film)
        assert row["predicted"] == result.stage
        assert row["CS4"] == round(result.probabilities["CS4"], 4)


@pytest.mark.parametrize(
    ("stage", "options", "message"),
    [
        ("CS9", "--out v", "CS9"),
        ("", "--out v", "it has no stage"),
        ("3", "--out v --rater Nobody", "Nobody"),
        ("3", "--out v --model study", "no model directory"),
        ("3", "--out study", "holds the cohort"),
        ("3", "--out .", "holds the cohort"),
        ("3", "--out study/a.png", "cannot be written"),
        ("3", "--out study/a.png/v", "cannot be written"),
    ],
)
def test_bad_input_stops_before_any_staging(
    run_cvm, write_table, monkeypatch, stage, options, message
):
    write_table(pd.DataFrame({"file": ["a.png", "b.png"], "stage": ["2", stage]}))
    Image.linear_gradient("L").save("study/a.png")
    Image.radial_gradient("L").save("study/b.png")
    monkeypatch.delattr(Stager, "stage")
    assert message in run_cvm(f"validate study/labels.csv {options}", 2)
    assert [path.name for path in Path().iterdir()] == ["study"]


def test_nothing_but_its_own_unchanged_output_is_replaced(run_cvm, landmark_table, write_table):
    write_table(landmark_table[:12])
    write_table(landmark_table[12:24], "other/labels.csv")
    run_cvm("adapt study/labels.csv --out adapted")
    run_cvm(VALIDATE)
    Path("v-private/key.csv").write_text("my notes")
    before = read_directory(Path())
    assert "has been changed" in run_cvm(VALIDATE, 2)
    assert "another input" in run_cvm("validate other/labels.csv --out v", 2)
    assert "another input" in run_cvm(f"{VALIDATE} --model adapted", 2)
    assert "another input" in run_cvm("validate study/labels.csv --out adapted", 2)
    assert read_directory(Path()) == before


def test_results_inside_the_cohort_directory_do_not_change_a_second_run(
    run_cvm, landmark_table, write_table
):
    write_table(landmark_table[:12])
    assert run_cvm("validate study --out study/v") == run_cvm("validate study --out study/v")
