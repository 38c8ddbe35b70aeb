"""The tables of a validation, computed from the cases of `stage_cohort`."""

from collections.abc import Mapping
from itertools import combinations

import pandas as pd

from cvmlib.anatomy.stages import THREE
from cvmlib.evaluation.answers import Answers
from cvmlib.evaluation.comparison import tabulate_differences
from cvmlib.validation.agreement import (
    build_answers,
    estimate_coverage,
    score_agreement,
    score_model,
)

CLASS_METRICS = {"Sensitivity": "recall", "Precision": "precision", "AUC": "auc"}


def tabulate_confusion(answers: Answers) -> pd.DataFrame:
    """Count cases by reference stage (rows) and predicted stage (columns, and any "Refused")."""
    return answers.tabulate_confusion("Refused").rename_axis("Reference")


def split_subgroups(cases: pd.DataFrame, factors: Mapping[str, pd.Series]) -> dict[str, Answers]:
    """Split cases by each factor that has more than one value.

    Args:
        cases: Cases that all have a `true` stage.
        factors: By title, a value for each case. A missing value forms its own subgroup.

    Returns:
        Each subgroup's predictions, under a label such as "Device: 1".
    """
    subgroups = {}
    for title, values in factors.items():
        if values.nunique(dropna=False) > 1:
            for value, rows in cases.groupby(values, dropna=False, observed=True):
                label = "not given" if pd.isna(value) else value
                subgroups[f"{title}: {label}"] = build_answers(rows)
    return subgroups


def tabulate_subgroups(subgroups: Mapping[str, Answers], cases: pd.DataFrame) -> pd.DataFrame:
    """Score the model on subgroups.

    Args:
        subgroups: Predictions by label.
        cases: A table that includes every subgroup's cases.

    Returns:
        One row per subgroup: its label as `Group`, and the columns of `score_model`.
    """
    return pd.DataFrame(
        {"Group": label, **score_model(answers, cases)} for label, answers in subgroups.items()
    )


def tabulate_stages(answers: Answers, cases: pd.DataFrame) -> pd.DataFrame:
    """Score each class against the rest.

    Args:
        answers: The model's predictions.
        cases: A table that includes their cases.

    Returns:
        One row per reference stage that occurs, and then one per phase of growth.
    """
    rows = []
    for grouping in (answers, answers.regroup(THREE)):
        for class_index, name in enumerate(grouping.scheme.classes):
            members = cases.loc[grouping.cases[grouping.true == class_index]]
            if members.empty:
                continue
            row = {"Reference": name, "Films": len(members)}
            for heading, metric in CLASS_METRICS.items():
                row[heading] = grouping.estimates[f"{metric} {name}"]
            rows.append(row | {"In the range": estimate_coverage(members)})
    return pd.DataFrame(rows)


def tabulate_refusals(cases: pd.DataFrame) -> pd.DataFrame:
    """Count the refused films by cause: the part of `reason` before its first colon."""
    causes = cases["reason"].dropna().map(lambda reason: reason.partition(": ")[0])
    return causes.value_counts().rename_axis("Cause").reset_index(name="Films")


def _list_raters(cases: pd.DataFrame) -> list[str]:
    return list(cases.filter(regex="^rater-"))


def _pair_raters(cases: pd.DataFrame, reference: str, other: str) -> pd.DataFrame:
    """Select the cases that two columns both stage, with those as `true` and `predicted`."""
    common = cases.dropna(subset=[reference, other])
    return common.assign(true=common[reference], predicted=common[other])


def tabulate_raters(cases: pd.DataFrame) -> pd.DataFrame:
    """Score the model against each rater, and each pair of raters against each other.

    Args:
        cases: All cases, including those with no reference stage.

    Returns:
        One row per pair that has a case in common. It is empty if there is one rater.
    """
    raters = _list_raters(cases)
    pairs = {
        f"model and {rater}": cases.assign(true=cases[rater]).dropna(subset="true")
        for rater in raters
    }
    for first, second in combinations(raters, 2):
        pairs[f"{first} and {second}"] = _pair_raters(cases, first, second)
    return pd.DataFrame(
        {"Pair": label, **score_agreement(build_answers(rows))}
        for label, rows in pairs.items()
        if len(rows)
    )


def compare_model_with_raters(cases: pd.DataFrame) -> pd.DataFrame:
    """Test whether the model agrees with the reference as well as each other rater does.

    Args:
        cases: All cases.

    Returns:
        One row per other rater: the model's kappa minus the rater's, on that rater's films, and
        its Holm-corrected p-value.
    """
    pairs = {}
    for rater in _list_raters(cases)[1:]:
        rated = _pair_raters(cases, "true", rater)
        if len(rated):
            pairs[rater] = build_answers(cases.loc[rated.index]), build_answers(rated)
    table = tabulate_differences(pairs, "kappa")
    table.insert(0, "Films", [len(model) for model, _ in pairs.values()])
    return table.rename(columns={"difference": "Difference in kappa"}).reset_index(
        names="Model minus"
    )
