"""Stages, names and repeated annotations in CVAT's and Label Studio's exports."""

import json

import numpy as np
import pytest

from cvmlib.clinic.cohort import read_cohort
from cvmlib.errors import InputError

SIZE = {"original_width": 120, "original_height": 160}
#: In per cent, the pixel (29.5, 79.5).
POSITION = {"x": 25, "y": 50, "width": 0.2}


def build_cvat(*images):
    return f"<annotations>{''.join(images)}</annotations>"


def build_image(shapes, attributes='name="a.png"'):
    return f'<image {attributes} width="120" height="160">{shapes}</image>'


def build_tag(label, kind="tag", **attributes):
    inner = "".join(f'<attribute name="{k}">{v}</attribute>' for k, v in attributes.items())
    return f'<{kind} label="{label}">{inner}</{kind}>'


def build_choice(name, text, **members):
    return {"from_name": name, "value": {"choices": [text]}} | members


def build_label_studio(*results, address="/data/upload/1/0a1b2c3d-a.png"):
    annotations = [{"result": []}, {"result": list(results)}]
    return json.dumps([{"data": {"image": address}, "annotations": annotations, "predictions": []}])


@pytest.fixture
def read_export(write_films, write_table):
    def read_export(text, *films, **options):
        write_films(*films or ["a.png"])
        return read_cohort(write_table(text, "e.xml" if text[0] == "<" else "e.json"), **options)

    return read_export


@pytest.mark.parametrize(
    "text",
    [
        build_cvat(build_image(build_tag("stage", value="CS3"))),
        build_cvat(build_image(build_tag("CVM", stage="3", confidence="5"))),
        build_cvat(build_image(build_tag("film", skeletal_class="II", SMI="5", CVMI="III"))),
        build_cvat(build_image(build_tag("CVM", CS2="false", CS3="true"))),
        build_cvat(build_image(build_tag("CS3", quality="2") + build_tag("II"))),
        build_cvat(build_image(build_tag("3"))),
        build_cvat(build_image(build_tag("neck", "skeleton", stage="3"))),
        build_cvat(build_image(build_tag("CS3", "box"))),
        build_label_studio(
            build_choice("class", "II"),
            build_choice("choice", "CS3"),
            build_choice("smi_stage", "5"),
        ),
        build_label_studio({"from_name": "cvm", "value": {"rating": 3}}),
        build_label_studio(
            build_choice("stage", "3"), build_choice("stage", "4", origin="prediction")
        ),
    ],
)
def test_stage_field_locations(read_export, text):
    cohort = read_export(text)
    assert cohort.stages.tolist() == [3] and cohort.ratings is None


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (build_cvat(build_image(build_tag("CS3") + build_tag("CS4"))), "more than one stage"),
        (build_cvat(build_image(build_tag("stage", value="CS7"))), "unknown stage"),
        (build_cvat(build_image(build_tag("stage", value="__undefined__"))), "no stages"),
        (
            build_label_studio(build_choice("cvm_t1", "3"), build_choice("cvm_t2", "4")),
            "different times",
        ),
    ],
)
def test_an_ambiguous_stage_is_refused(read_export, text, cause):
    with pytest.raises(InputError, match=cause):
        read_export(text)


def test_fields_can_be_raters_or_be_chosen(read_export):
    text = build_label_studio(build_choice("rater_1", "3"), build_choice("rater_2", "4"))
    assert read_export(text).ratings.to_numpy().tolist() == [[3, 4]]
    assert read_export(text, columns={"stage": "rater_2"}).stages.tolist() == [4]


def test_subsets_distinguish_films_of_one_name(read_export, write_table):
    subsets = {"Train": 3, "Test": 4}
    text = build_cvat(
        *(
            build_image(build_tag(f"CS{n}"), f'name="1.png" subset="{s}"')
            for s, n in subsets.items()
        )
    )
    without_table = read_export(text, "images/Train/1.png", "images/Test/1.png")
    with_table = read_cohort(write_table("file,age\nTest/1,9\nTrain/1,10\n"))
    for cases in (without_table.cases, with_table.cases):
        assert {row.image.parent.name: row.stage for row in cases.itertuples()} == subsets


@pytest.mark.parametrize(
    ("address", "films"),
    [
        ("/data/upload/1/0a1b2c3d-a.png", ["0a1b2c3d-a.png", "ffffffff-a.png"]),
        ("/data/upload/1/0a1b2c3d-Lee_A_2.png", ["Lee, A (2).png"]),
        ("/storage-data/uploaded/?filepath=upload/1/0a1b2c3d-a.png", ["a.png"]),
        ("s3://bucket/20240101-a.png?key=1", ["20240101-a.png", "a.png"]),
    ],
)
def test_a_film_under_its_own_name_or_label_studios(read_export, address, films):
    cases = read_export(
        build_label_studio(build_choice("stage", "3"), address=address), *films
    ).cases
    assert [path.name for path in cases["image"]] == films[:1]


def test_json_min_gives_the_first_annotation(read_export, run_check, tmp_path):
    task = {"image": "/a.png", "id": 1}
    rows = [task | {"annotation_id": n, "stage": f"CS{n}", "annotator": n} for n in (4, 3)]
    assert read_export(json.dumps(rows)).stages.tolist() == [3]
    assert "only the first of 2 annotations" in run_check(tmp_path)[2]


NAMED = POSITION | {"labels": ["C3m"]}
BOX = NAMED | {"height": 9, "x": 1}


@pytest.mark.parametrize(
    "text",
    [
        build_label_studio(*(SIZE | {"id": "p", "value": value} for value in (POSITION, NAMED))),
        build_label_studio(
            SIZE | {"id": "p", "value": POSITION}, {"id": "p", "value": {"labels": ["C3ld"]}}
        ),
        build_label_studio(SIZE | {"id": "b", "value": BOX}, SIZE | {"id": "p", "value": NAMED}),
        json.dumps(
            [{"img": "a", "annotation_id": 1, "kp": [POSITION | SIZE], "n": [NAMED | SIZE]}]
        ),
        build_cvat(
            build_image(
                build_tag("point", "points", name="C3d").replace(">", ' points="30,80">', 1)
            )
        ),
    ],
)
def test_a_point_named_in_another_result(read_export, text):
    points = read_export(text).landmarks[0]
    assert points[6].tolist() == [29.5, 79.5] and np.isfinite(points).sum() == 2
