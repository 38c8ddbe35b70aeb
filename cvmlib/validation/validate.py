"""`cvm validate`: a model scored against a cohort's stages. Nothing is trained."""

from pathlib import Path

from cvmlib.clinic.options import CohortOptions
from cvmlib.staging.stager import load_stager
from cvmlib.staging.training_hashes import FILE_NAME
from cvmlib.validation.agreement import build_answers, find_rare_stages, is_inconclusive
from cvmlib.validation.cases import stage_cohort
from cvmlib.validation.demographics import build_demographics_files
from cvmlib.validation.directories import OutputDirectories, get_private_directory
from cvmlib.validation.report import build_result_files, encode_tables, render_report
from cvmlib.validation.tables import (
    compare_model_with_raters,
    split_subgroups,
    tabulate_confusion,
    tabulate_raters,
    tabulate_refusals,
    tabulate_stages,
    tabulate_subgroups,
)

LANDMARK_LABELS = {"model": "the model's", "corrected": "corrected", "table": "from the table"}


def validate_model(
    cohort: Path,
    output_directory: Path,
    *,
    options: CohortOptions,
    model: Path | None = None,
    corrections: bool = True,
) -> None:
    """Score a model against a cohort's reference stages, and write the results.

    Args:
        cohort: The cohort's table or directory.
        output_directory: The publishable directory. The private one is written beside it.
        options: The reference rater and the `--column` options.
        model: A model directory; None for the shipped model.
        corrections: Whether saved landmark corrections apply.

    Raises:
        InputError: If the cohort, the model or an output directory cannot be used.
    """
    directories = OutputDirectories.check(
        output_directory, command="validate", cohort=cohort, model=model
    )
    stager = load_stager(model)
    # `cvm adapt` lists a model's training films in its private directory.
    hash_directories = (model, get_private_directory(model)) if model else ()
    inspection, cases = stage_cohort(
        cohort, options, stager, hash_directories=hash_directories, corrections=corrections
    )
    scored = cases.dropna(subset="true")
    answers = build_answers(scored)
    factors = {
        "Device": scored["device"].str.removeprefix("device-"),
        "Landmarks": scored["landmarks"].map(LANDMARK_LABELS),
        "Learnt from": scored["learnt"].map({False: "no", True: "yes"}),
    }
    subgroups = split_subgroups(scored, factors)
    tables = {
        "agreement": tabulate_subgroups({"All": answers}, scored),
        "confusion": tabulate_confusion(answers).reset_index(),
        "roc": answers.tabulate_roc(),
        "stages": tabulate_stages(answers, scored),
        "refusals": tabulate_refusals(scored),
        "subgroups": tabulate_subgroups(subgroups, scored),
        "raters": tabulate_raters(cases),
        "model-against-raters": compare_model_with_raters(cases),
    }
    context = {
        "cases": cases,
        "scored": scored,
        "answers": answers,
        "subgroups": subgroups,
        "tables": tables,
        "rare_stages": find_rare_stages(scored),
        "scorer": stager.scorer,
        "is_shipped": model is None,
        "has_hashes": not model or any((path / FILE_NAME).exists() for path in hash_directories),
    }
    public_files = {
        **build_result_files({"main": (answers, scored)}, too_few=is_inconclusive(answers)),
        **encode_tables(tables),
        "index.html": render_report("validate.html", **context).encode(),
    }
    directories.write(
        inspection,
        cases,
        public_files=public_files,
        private_files=build_demographics_files(inspection, cases),
        summary=render_report("validate.txt", **context),
    )
