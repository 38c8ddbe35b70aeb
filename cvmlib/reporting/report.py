"""A report notebook's handle on a study's results. It fits nothing, and needs no film."""

from collections.abc import Collection, Mapping, Sequence
from functools import cache
from typing import Any, Never

import pandas as pd

from cvmlib.errors import InputError
from cvmlib.evaluation.answers import ROC_COLUMNS
from cvmlib.evaluation.claims import NOT_RUN, WITHHELD, Claim, Verdict, judge_claims
from cvmlib.evaluation.files import write_csv, write_json
from cvmlib.evaluation.landmarks import LandmarkErrors
from cvmlib.reporting import show
from cvmlib.reporting.claims import (
    claim_untestable,
    format_verdict,
    summarize_verdict,
    tabulate_verdicts,
)
from cvmlib.reporting.landmark_scores import LandmarkScores
from cvmlib.reporting.pictures import plot_saliency
from cvmlib.reporting.scores import Scores
from cvmlib.study.results import Results, list_results
from cvmlib.study.run import BUILT_IN, PUBLISHED, Run

PARTS = ("films", "shapes", "marked", "crops")
CURVE_COLUMNS = [
    "epoch",
    "training_loss",
    "held_out_loss",
    "training_accuracy",
    "held_out_accuracy",
]
CLAIMS_CAPTION = (
    "Claimed against found. One rule gives every verdict, in the paper's own metric; the columns "
    "after p decide nothing. Balanced accuracy is the accuracy with equally common classes, as in "
    "the papers' cohorts. The p of a level tests the paper's figure, and that of a difference "
    "tests none, with Holm's correction. A verdict is on these cases, not on the paper's own."
)


class _RecordedValues(dict[str, Any]):
    """Values that a train notebook recorded. A missing one means that it did not finish."""

    def __missing__(self, key: str) -> Never:
        raise InputError(f"the train notebook recorded no {key!r}: run it to its end")


class Report:
    """A study's saved results, as tables, figures and verdicts.

    Args:
        study: The study's name, or "comparison".
        run: A run's name or settings.
        by_hand: Whether to show the work by hand, even where the pipeline has results of `study`.

    Attributes:
        cohorts: The names of the run's cohorts by their part: "films", "shapes", "marked", "crops".
        facts: What the train notebook kept with `study.note`.
        parameters: The parameters that it ran with.

    Raises:
        InputError: If the run has no results of the study.
    """

    note = staticmethod(show.note)
    table = staticmethod(show.table)
    figure = staticmethod(show.figure)

    def __init__(
        self, study: str, run: Run | Mapping[str, Any] | str = PUBLISHED, *, by_hand: bool = False
    ) -> None:
        self.study, self.run = study, Run.open(run)
        self.results = Results(study, self.run, by_hand=by_hand)
        if study == "comparison":  # it trains nothing, so it reads the cohorts of one that did
            self.results = next(iter(list_results(self.run)), Results("data", self.run))
        record = self.results.record
        if not record:
            raise InputError(f"run {self.run.name} has no results of {study}: train it first")
        self.cohorts: dict[str, str] = record["cohorts"]
        self.facts = _RecordedValues(record["facts"])
        self.parameters = _RecordedValues(record.get("parameters", {}))
        self.load = self.results.load
        self._load_scores = cache(self._read_scores)
        main = {"title": self.results.leaderboard_titles["main"]} | record["variants"]["main"]
        self._declared = record["variants"] | {"main": main}
        self._verdicts: list[Verdict] = []
        self._metrics: dict[str, Any] = {}

    def show_run(self) -> None:
        """Name the run whose results are shown, and its settings."""
        is_private = self.run.pipeline and self.run.cohort not in BUILT_IN
        name = "your cohort" if is_private else f"the run {self.run.name}"
        origin = "work by hand" if self.results.by_hand else f"the {self.run.profile} profile"
        settings = ", ".join(f"{key} {value}" for key, value in self.results.record["run"].items())
        show.note(f"These results are of {name}, from {origin}: {settings}.")

    def _read_scores(self, cohort: str | None) -> Scores:
        results = self.results.on(cohort or "none")
        fits = self.load("train/fits", ["variant", "cohort", "cases", "parameters"])
        fits = fits[fits["cohort"] == cohort].groupby("variant")[["cases", "parameters"]].mean()
        curves = self.load("train/curves", ["variant", "cohort"])
        by_variant = curves[curves["cohort"] == cohort].groupby("variant", sort=False)
        return Scores(
            cohort=cohort,
            cases=results.cases,
            entries=results.answers,
            declared=self._declared,
            histories={str(name): rows for name, rows in by_variant},
            fits=fits,
        )

    def on(self, cohort: str = "films") -> Scores:
        """Give the variants on one cohort: by its part, such as "films" or "shapes", or its name.

        Raises:
            InputError: If it is neither a part nor a cohort of the run.
        """
        names = {*self.results.predictions["cohort"], *self.cohorts.values()}
        if cohort not in {*PARTS, *names}:
            raise InputError(
                f"there is no cohort {cohort!r}; there are: {', '.join(sorted(names))}"
            )
        return self._load_scores(cohort if cohort in names else self.cohorts.get(cohort))

    def landmarks(self) -> LandmarkScores:
        """Give the errors of the variants that locate landmarks, on the held-out marked films."""
        ids = ["variant", "cohort", "case", "seed"]
        first = self.load("landmark-errors", ids).assign(seed=-1)
        by_variant: dict[str, list[pd.DataFrame]] = {}
        for table in (first, self.load("train/landmark-repeats", ids)):
            for (name, _), rows in table.groupby(["variant", "seed"], sort=False):
                errors = rows.set_index("case").drop(columns=ids, errors="ignore")
                by_variant.setdefault(str(name), []).append(errors.dropna(axis=1, how="all"))
        cases, unit = self.results.on("marked").cases, self.results.record.get("unit", "mm")
        entries = {
            name: LandmarkErrors(errors, cases["group"], unit, tuple(repeats))
            for name, (errors, *repeats) in by_variant.items()
        }
        cohort = self.cohorts["marked"] if entries else None
        return LandmarkScores(
            cohort=cohort, cases=cases, entries=entries, declared=self._declared, unit=unit
        )

    def show_saliency(self) -> None:
        """Show where the main network finds its evidence, if it can tell."""
        if saliency := self.facts.get("saliency"):
            caption = "Mean out-of-fold Grad-CAM by the expert's stage, under the mean outline."
            show.figure(plot_saliency(saliency), "saliency", caption)

    def add_metrics(self, **values: Any) -> None:
        """Keep the study's own numbers for metrics.json."""
        self._metrics |= values

    def _explain_withholding(self) -> str:
        """Say why this run gives no verdict on a paper; empty if it gives them."""
        if self.run.cohort == "phantom":
            return "Synthetic data."
        if self.results.by_hand:
            return "Trained by hand."
        return "" if self.run.is_complete else "A short run."

    def claims(
        self,
        claims: Sequence[Claim],
        *,
        central: Collection[str] = (),
        untrained: Collection[str] = (),
    ) -> None:
        """Judge the paper's claims, and show claimed against found.

        Args:
            claims: All of the paper's.
            central: The texts of those that also get a sentence, which the front page repeats.
            untrained: The ids of variants that hardly began to learn. No difference from one gets
                a verdict.
        """
        testable = []
        for claim in claims:
            short = "; ".join(sorted(set(untrained) & set(claim.variants)))
            if claim.kind == "difference" and short:
                reason = f"This schedule was too short to train {short}."
                testable.append(claim_untestable(claim.text, reason))
            else:
                testable.append(claim)
        self._verdicts = judge_claims(testable, withheld=self._explain_withholding())
        decided = [v for v in self._verdicts if v.claim.estimate and v.verdict != WITHHELD]
        for verdict in decided:
            if verdict.claim.text in central:
                show.note(format_verdict(verdict), "central claim")
        shown = [v for v in self._verdicts if v.verdict != NOT_RUN or self.run.is_complete]
        if self.run.cohort not in BUILT_IN:  # a user's pages hold only what their cohort decided
            shown = decided
        if shown:
            show.table(tabulate_verdicts(shown), "claims", CLAIMS_CAPTION)
        else:
            show.absent("This run judges no claim.")

    def finish(self) -> None:
        """In the pipeline, write the result files. Opened by hand, a report writes nothing."""
        if not self.run.pipeline:
            return
        directory = self.run.results / self.study
        if self.study == "comparison":
            write_json({"study": self._metrics}, directory / "metrics.json")
            return
        metrics: dict[str, Any] = {"stages": {}, "landmarks": {}, "study": self._metrics}
        summary = {}
        for cohort in self.results.predictions["cohort"].unique():
            entries = self.on(cohort).entries
            metrics["stages"][cohort] = {name: entries[name].summarize() for name in entries}
            if main := entries.get("main"):
                summary[cohort] = {key: main.estimate(key).value for key in ("kappa", "accuracy")}
        marked = self.landmarks()
        if marked.entries:
            summaries = {name: entry.summarize() for name, entry in marked.entries.items()}
            metrics["landmarks"][marked.cohort] = summaries
        if "main" in marked:
            summary[marked.cohort] = {"landmark_error": marked.estimate("main", "mean").value}
        write_json(
            {key: metrics[key] for key in metrics if metrics[key]}, directory / "metrics.json"
        )
        write_json(summary, directory / "summary.json")
        write_json(list(map(summarize_verdict, self._verdicts)), directory / "claims.json")
        for name, table in _tabulate_dvc_plots(self._load_scores(self.results.cohort)).items():
            write_csv(table.round(4), directory / f"{name}.csv")


def _tabulate_dvc_plots(scores: Scores) -> dict[str, pd.DataFrame]:
    """Tabulate the main model's predictions, ROC curves and mean training curves."""
    columns = {"confusion": ["true", "predicted"], "roc": ROC_COLUMNS, "curves": CURVE_COLUMNS}
    tables = {name: pd.DataFrame(columns=headings) for name, headings in columns.items()}
    if main := scores.entries.get("main"):
        tables["confusion"] = main.tabulate_predictions()[columns["confusion"]].fillna("none")
        tables["roc"] = main.tabulate_roc()
    if "main" in scores.histories:
        by_epoch = scores.histories["main"].groupby(["epoch", "part"])
        means = by_epoch[["loss", "accuracy"]].mean().unstack()
        means.columns = [f"{part} {metric}".replace(" ", "_") for metric, part in means]
        tables["curves"] = means.reset_index().reindex(columns=CURVE_COLUMNS).astype(float)
    return tables
