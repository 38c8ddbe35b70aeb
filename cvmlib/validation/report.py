"""Rendering of the pages, console summaries and result files."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import pandas as pd

from cvmlib.anatomy.stages import STAGE_COLOURS, STAGES
from cvmlib.evaluation import bootstrap
from cvmlib.evaluation.answers import Answers
from cvmlib.evaluation.files import encode_table, format_json
from cvmlib.evaluation.tables import format_rows, round_numbers
from cvmlib.evaluation.units import format_p
from cvmlib.templating import render_template
from cvmlib.validation import agreement
from cvmlib.validation.tables import tabulate_confusion

FORMATS: dict[str, Any] = {
    **dict.fromkeys(("Kappa", "AUC", "Log loss"), "{:.2f}"),
    **dict.fromkeys(("Exact", "Within one", "In the range", "Sensitivity", "Precision"), "{:.0%}"),
    **dict.fromkeys(("Mean age", "SD", "Range width"), "{:.1f}"),
    **dict.fromkeys(("Difference in kappa", "Adapted minus shipped"), "{:+.2f}"),
    "p": format_p,
}
CASE_COLUMNS = ["group", "range_from", "range_to", "reason", "landmarks", "learnt"]


def _format_roc_polylines(answers: Answers) -> dict[str, str]:
    """Format each stage's ROC curve as the `points` of an SVG polyline in a 100 x 100 square."""
    polylines = {}
    for stage, rows in answers.tabulate_roc().groupby("class"):
        points = (f"{100 * x:.0f},{100 - 100 * y:.0f}" for _, x, y in rows.to_numpy())
        polylines[str(stage)] = " ".join(dict.fromkeys(points))
    return polylines


def render_report(template_name: str, **values: Any) -> str:
    """Render a page or a console summary.

    Args:
        template_name: A file name in this package's templates.
        **values: The template's variables.

    Returns:
        The text. A page refers to no other file.
    """
    return render_template(
        f"validation/{template_name}",
        stages=STAGES,
        colours=STAGE_COLOURS,
        min_bootstrap_patients=bootstrap.MIN_GROUPS,
        resample_count=bootstrap.RESAMPLES,
        agreement=agreement,
        format_cells=partial(format_rows, formats=FORMATS),
        format_roc_polylines=_format_roc_polylines,
        tabulate_confusion=tabulate_confusion,
        **values,
    )


def encode_tables(tables: Mapping[str, pd.DataFrame]) -> dict[str, bytes]:
    """Encode each non-empty table as CSV, under the path `tables/<name>.csv`."""
    return {
        f"tables/{name}.csv": encode_table(round_numbers(table))
        for name, table in tables.items()
        if len(table)
    }


def build_result_files(
    variants: Mapping[str, tuple[Answers, pd.DataFrame]], **study: Any
) -> dict[str, bytes]:
    """Build the pipeline's result files.

    Args:
        variants: By name, a model's predictions and the scored cases that they were built from.
            One is named "main".
        **study: The `study` section of metrics.json.

    Returns:
        The contents of predictions.csv, metrics.json and cases.csv.
    """
    scores, predictions = {}, []
    for name, (answers, cases) in variants.items():
        scores[name] = answers.summarize() | {"coverage": agreement.estimate_coverage(cases)}
        predictions.append(agreement.build_prediction_rows(cases, name))
    _, main_cases = variants["main"]
    metrics = {"stages": {agreement.COHORT_NAME: scores}, "study": study}
    return {
        "predictions.csv": encode_table(pd.concat(predictions)),
        "metrics.json": format_json(metrics).encode(),
        "cases.csv": encode_table(main_cases[CASE_COLUMNS].reset_index()),
    }
