"""A reader study's tables: accuracy, time, agreement, and paired tests."""

from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from cvmlib.anatomy.stages import SIX, STAGES
from cvmlib.data.outputs import update_directory
from cvmlib.data.spreadsheet import encode_csv
from cvmlib.evaluation import bootstrap
from cvmlib.evaluation.answers import Answers
from cvmlib.evaluation.bootstrap import Estimate
from cvmlib.evaluation.significance import correct_holm
from cvmlib.evaluation.tables import Formats, format_rows, round_numbers
from cvmlib.evaluation.units import format_p
from cvmlib.explore.reader_study import Answer, Plan, tabulate_answers
from cvmlib.explore.tool import render_part

MEAN_LABEL = "Mean of readers"
CAPTIONS = {
    "progress": "Answers so far. The other tables count finished rounds only.",
    "scores": "Against the reference stages. Kappa is quadratic-weighted.",
    "within": "Agreement within each reader, between rounds.",
    "between": "Agreement between readers, within a round.",
    "paired": "Helped minus alone, by reader. The tests are exact McNemar for accuracy, the "
    "bootstrap for kappa and Wilcoxon's for time, each Holm-corrected over the readers.",
    "overall": "Helped minus alone, as a mean of readers. The bootstrap over films speaks of "
    "these readers; the paired t-test over readers speaks of others like them, on these films.",
}
FORMATS: Formats = {
    "Accuracy": "{:.1%}",
    "Kappa": "{:.3f}",
    **dict.fromkeys(("Minutes", "Median seconds"), "{:.1f}"),
    **dict.fromkeys(("Difference", "Accuracy, points", "Seconds a film"), "{:+.2f}"),
    "Kappa gain": "{:+.3f}",
    **dict.fromkeys(("p accuracy", "p kappa", "p time", "p films", "p readers"), format_p),
}
Rows = list[dict[str, Any]]


@dataclass(frozen=True, eq=False)
class Analysis:
    """Tables by the names in CAPTIONS. A notebook displays it as HTML."""

    tables: dict[str, pd.DataFrame]
    notes: list[str]
    #: Whether the readers are simulated or the films synthetic; else empty. Every table carries it.
    disclaimer: str

    def save_tables(self, directory: Path) -> None:
        """Write each table to `directory` as CSV. One that the user has changed is moved aside."""
        files = {}
        for name, table in self.tables.items():
            table = round_numbers(table.assign(Note=self.disclaimer) if self.disclaimer else table)
            cells = table.astype(object).where(table.notna(), None)
            files[f"{name}.csv"] = encode_csv([table.columns, *cells.to_numpy().tolist()])
        update_directory(directory, files)

    def _repr_html_(self) -> str:
        tables = {
            CAPTIONS[name]: format_rows(table, FORMATS)
            for name, table in self.tables.items()
            if len(table)
        }
        heading = render_part("heading", self.disclaimer, self.notes)
        return heading + render_part("tables", tables, self.disclaimer)


def _pair_stages(reference: Any, given: Any) -> Answers:
    """Pair two lists of stages, with one film per patient. None is a refusal."""
    true = pd.Index(STAGES).get_indexer(list(reference))
    predicted = pd.Index(STAGES).get_indexer(list(given))
    films = np.arange(len(true))
    return Answers(SIX, pd.Index(films), films, true, predicted, np.eye(len(STAGES))[predicted])


def _compute_mean(values: list[Any]) -> Any:
    if isinstance(values[0], Estimate):
        return Estimate(np.mean([value.draws for value in values], axis=0))
    return float(np.mean(values))


def _append_mean(rows: Rows, label: str) -> Rows:
    """Append the mean of `rows`, named in the column `label`, if there are several."""
    if len(rows) < 2:
        return rows
    numbers = [name for name, value in rows[0].items() if not isinstance(value, str)]
    means = {name: _compute_mean([row[name] for row in rows]) for name in numbers}
    return [*rows, rows[0] | means | {label: MEAN_LABEL}]


def _get_scores(answers: Answers) -> dict[str, Estimate]:
    return {"Accuracy": answers.estimates["accuracy"], "Kappa": answers.estimates["kappa"]}


def _compute_kappa(first: pd.DataFrame, second: pd.DataFrame) -> dict[str, Estimate]:
    return {"Kappa": _pair_stages(first["stage"], second["stage"]).estimates["kappa"]}


def _compare_rounds(true: list[Any], alone: pd.DataFrame, helped: pd.DataFrame) -> dict[str, Any]:
    pair = _pair_stages(true, helped["stage"]), _pair_stages(true, alone["stage"])
    accuracy, kappa = pair[0].compare(pair[1], "accuracy"), pair[0].compare(pair[1], "kappa")
    time_differences = (helped["seconds"] - alone["seconds"]).round(2)
    return {
        "Accuracy, points": Estimate(100 * accuracy.estimate.draws),
        "p accuracy": accuracy.p,
        "Kappa gain": kappa.estimate,
        "p kappa": kappa.p,
        "Seconds a film": bootstrap.estimate_mean(time_differences, pair[0].groups),
        "p time": stats.wilcoxon(time_differences).pvalue if time_differences.any() else 1.0,
    }


def _pool_readers(paired: pd.DataFrame) -> Rows:
    rows = []
    for measure in ("Accuracy, points", "Kappa gain", "Seconds a film"):
        mean = _compute_mean(list(paired[measure]))
        differences = [estimate.value for estimate in paired[measure]]
        has_variance = np.ptp(differences) > 1e-9
        rows.append(
            {
                "Measure": measure,
                "Readers": len(differences),
                "Difference": mean,
                "p films": mean.compute_p(),
                "p readers": stats.ttest_1samp(differences, 0).pvalue if has_variance else np.nan,
            }
        )
    return rows


def analyse_answers(plan: Plan, answers: list[Answer]) -> Analysis:
    """Compute every table that the finished rounds allow.

    Args:
        plan: The study's plan.
        answers: Its answers so far.

    Returns:
        The tables, with 95% intervals from resampling the films.
    """
    cases, true = [item.case for item in plan.items], [item.true for item in plan.items]
    progress: Rows = []
    finished: dict[str, dict[str, pd.DataFrame]] = {round_name: {} for round_name in plan.rounds}
    for (reader, round_name), table in tabulate_answers(answers).groupby(["reader", "round"]):
        progress.append(
            {"Reader": reader, "Round": round_name, "Films": len(table), "Of": len(cases)}
        )
        if len(table) == len(cases):
            finished[round_name][reader] = table.set_index("case").loc[cases]

    scores, between, within = [], [], []
    for round_name, readers in finished.items():
        rows = [
            {"Reader": reader, "Round": round_name}
            | _get_scores(_pair_stages(true, table["stage"]))
            | {"Minutes": table["seconds"].sum() / 60, "Median seconds": table["seconds"].median()}
            for reader, table in readers.items()
        ]
        scores += _append_mean(rows, "Reader")
        pairs = [
            {"Readers": f"{a} and {b}", "Round": round_name}
            | _compute_kappa(readers[a], readers[b])
            for a, b in combinations(readers, 2)
        ]
        between += _append_mean(pairs, "Readers")
    if finished.get("helped"):  # no sooner, as knowing how good the model is would sway a reader
        model = _pair_stages(true, [item.advice for item in plan.items])
        scores.append({"Reader": "The model", "Round": "–"} | _get_scores(model))
    for first, second in combinations(plan.rounds, 2):
        rows = [
            {"Reader": reader, "Rounds": f"{first}, {second}"}
            | _compute_kappa(table, finished[second][reader])
            for reader, table in finished[first].items()
            if reader in finished[second]
        ]
        within += _append_mean(rows, "Reader")

    alone, helped = finished.get("alone", {}), finished.get("helped", {})
    paired = pd.DataFrame(
        [{"Reader": r} | _compare_rounds(true, alone[r], helped[r]) for r in alone if r in helped]
    )
    for column in paired.filter(regex="^p "):
        paired[column] = correct_holm(paired[column])
    parts = progress, scores, within, between, paired, _pool_readers(paired) if len(paired) else []
    disclaimers = ["SIMULATED readers"] if any(answer.simulated for answer in answers) else []
    if plan.synthetic:
        disclaimers.append("SYNTHETIC films")
    notes = [f"{len(cases)} films. The help is from {plan.source}."]
    if not answers:
        notes.append("Nobody has answered yet.")
    tables = dict(zip(CAPTIONS, map(pd.DataFrame, parts), strict=True))
    return Analysis(tables, notes, ", ".join(disclaimers))
