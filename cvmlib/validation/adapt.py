"""`cvm adapt`: the shipped scorer fitted to a cohort, and a test of whether that helps."""

import shlex
from dataclasses import replace
from pathlib import Path

import pandas as pd

from cvmlib.clinic.options import CohortOptions
from cvmlib.errors import InputError
from cvmlib.evaluation.answers import Answers
from cvmlib.evaluation.bootstrap import MIN_GROUPS
from cvmlib.evaluation.significance import ALPHA, correct_holm
from cvmlib.evaluation.units import METRICS
from cvmlib.staging import adaptation
from cvmlib.staging.scorer import Scorer
from cvmlib.staging.stager import load_stager
from cvmlib.staging.training_hashes import FILE_NAME, encode_hash_list
from cvmlib.validation.agreement import (
    build_answers,
    compute_range_width,
    find_rare_stages,
    parse_stages,
    score_model,
)
from cvmlib.validation.cases import OUTPUT_COLUMNS, predict_from_landmarks, stage_cohort
from cvmlib.validation.demographics import build_demographics_files
from cvmlib.validation.directories import OutputDirectories
from cvmlib.validation.report import build_result_files, encode_tables, render_report

FOLD_COUNT = 5
MODEL_NAMES = ("stager.json", "finder.onnx", "landmarks.onnx")
TESTED_METRICS = {"kappa": "Kappa", "accuracy": "Exact", "log_loss": "Log loss"}


def fit_scorer(scorer: Scorer, cases: pd.DataFrame) -> Scorer:
    """Adapt a scorer to the cases that were not refused.

    Args:
        scorer: The scorer to start from.
        cases: Rows of `stage_cohort` that all have a `true` stage.

    Returns:
        A new scorer.
    """
    cases = cases.dropna(subset="predicted")
    return adaptation.adapt(scorer, cases["points"].tolist(), parse_stages(cases["true"]))


def predict_out_of_fold(scorer: Scorer, cases: pd.DataFrame) -> pd.DataFrame:
    """Cross-validate adaptation, with each patient in one fold.

    Args:
        scorer: The scorer to start from.
        cases: Rows of `stage_cohort` that all have a `true` stage.

    Returns:
        The cases with their `fold`, and with OUTPUT_COLUMNS from a scorer that was adapted to the
        other folds only. A refused case stays refused.
    """
    stages, groups = parse_stages(cases["true"]).to_numpy(), cases["group"].to_numpy(str)
    cases = cases.assign(
        fold=adaptation.assign_ordered_group_folds(stages, groups, folds=FOLD_COUNT)
    )
    outputs = []
    for fold, test_cases in cases.dropna(subset="predicted").groupby("fold"):
        fold_scorer = fit_scorer(scorer, cases[cases["fold"] != fold])
        outputs.append(predict_from_landmarks(fold_scorer, test_cases["points"]))
    cases = cases.drop(columns=list(OUTPUT_COLUMNS)).join(pd.concat(outputs))
    return cases.astype({"fold": "Int64"})


def compare_models(shipped: Answers, adapted: Answers) -> pd.DataFrame:
    """Test the adapted model against the shipped one, on the same cases.

    Args:
        shipped: The shipped model's predictions.
        adapted: The adapted model's out-of-fold predictions.

    Returns:
        One row per metric of TESTED_METRICS, indexed by its name: the paired difference, its
        Holm-corrected `p`, and which is `Better`: "adapted", "shipped" or "neither".
    """
    differences = {metric: adapted.compare(shipped, metric) for metric in TESTED_METRICS}
    p_values = correct_holm([difference.p for difference in differences.values()])
    rows = []
    for metric, p_value in zip(TESTED_METRICS, p_values, strict=True):
        difference = differences[metric].estimate
        gain = -difference.value if METRICS[metric].lower_is_better else difference.value
        better = "neither"
        if p_value < ALPHA:
            better = "adapted" if gain > 0 else "shipped"
        row = {"Measure": TESTED_METRICS[metric], "Adapted minus shipped": difference}
        rows.append(row | {"p": p_value, "Better": better})
    return pd.DataFrame(rows, list(TESTED_METRICS))


def choose_model(tests: pd.DataFrame) -> str:
    """Recommend a model.

    Args:
        tests: The result of `compare_models`.

    Returns:
        "adapted" if that model wins a test, loses none and has no lower kappa; else "shipped".
    """
    winners = set(tests["Better"]) - {"neither"}
    keeps_kappa = tests["Adapted minus shipped"]["kappa"].value >= 0
    return "adapted" if winners == {"adapted"} and keeps_kappa else "shipped"


def adapt_model(cohort: Path, output_directory: Path, *, options: CohortOptions) -> None:
    """Adapt the shipped model to a cohort's reference stages, and write it with its evaluation.

    Args:
        cohort: The cohort's table or directory.
        output_directory: The publishable directory, which is also the model directory. The
            private one beside it gets the key and the hashes of the training films.
        options: The reference rater and the `--column` options.

    Raises:
        InputError: If the cohort or an output directory cannot be used, or the films that can be
            staged are of too few patients or of a single stage.
    """
    directories = OutputDirectories.check(
        output_directory, command="adapt", cohort=cohort, extra_names=MODEL_NAMES
    )
    stager = load_stager()
    inspection, cases = stage_cohort(cohort, options, stager)
    scored = cases.dropna(subset="true")
    training_cases = scored.dropna(subset="predicted")
    patient_count = training_cases["group"].nunique()
    if patient_count < MIN_GROUPS:
        raise InputError(
            f"adapting needs {MIN_GROUPS} patients or more whose films the model can stage, "
            f"and {cohort} has {patient_count}"
        )
    if training_cases["true"].nunique() == 1:
        raise InputError(
            f"adapting needs films of two stages or more, and those of {cohort} are all "
            f"{training_cases['true'].iloc[0]}"
        )

    out_of_fold = predict_out_of_fold(stager.scorer, scored)
    shipped, adapted = build_answers(scored), build_answers(out_of_fold)
    tests = compare_models(shipped, adapted)
    recommended = choose_model(tests)
    score_rows = [
        {
            "Model": name,
            **score_model(answers, rows),
            "Range width": compute_range_width(rows),
            "Log loss": answers.estimates["log_loss"],
        }
        for name, answers, rows in (("shipped", shipped, scored), ("adapted", adapted, out_of_fold))
    ]
    tables = {"agreement": pd.DataFrame(score_rows), "paired": tests.reset_index(drop=True)}
    context = {
        "cases": cases,
        "scored": scored,
        "answers": shipped,
        "adapted": adapted,
        "recommended": recommended,
        "tables": tables,
        "rare_stages": find_rare_stages(training_cases),
        "scorer": stager.scorer,
        "fold_count": FOLD_COUNT,
    }
    variants = {"main": (adapted, out_of_fold), "shipped": (shipped, scored)}
    public_files = {
        **replace(stager, scorer=fit_scorer(stager.scorer, scored)).get_files(),
        **build_result_files(variants, use=recommended),
        **encode_tables(tables),
        "index.html": render_report("adapt.html", **context).encode(),
    }
    cases = cases.assign(shipped=cases["predicted"], **out_of_fold[list(OUTPUT_COLUMNS)])
    private_files = {
        FILE_NAME: encode_hash_list(training_cases["hashes"]),
        **build_demographics_files(inspection, cases),
    }
    summary = render_report("adapt.txt", model=shlex.quote(str(output_directory)), **context)
    directories.write(
        inspection, cases, public_files=public_files, private_files=private_files, summary=summary
    )
