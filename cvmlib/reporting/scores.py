"""The tables and figures of a study's staging variants. `Answers` computes what they show."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from cvmlib.anatomy.stages import Scheme
from cvmlib.evaluation.answers import HEADLINE, Answers
from cvmlib.evaluation.comparison import tabulate_metrics
from cvmlib.evaluation.tables import FormattedCell
from cvmlib.evaluation.units import METRICS, Metric, describe_metric, format_p
from cvmlib.reporting import plots, show
from cvmlib.reporting.formatting import format_cohort
from cvmlib.reporting.variant_set import VariantSet
from cvmlib.study.plots import plot_confusion, plot_roc

MAIN_METRICS = ("kappa", "accuracy", "balanced_accuracy")
UNANSWERED_RULE = (
    "An unanswered case counts as wrong, and as a blind guess in kappa, AUC and log loss."
)


def get_metric_formats(metrics: Sequence[str]) -> dict[str, Callable[[Any], str]]:
    """Get the `formats` of a table whose columns are headed by these metrics' labels."""
    return {metric.label: metric.format_value for metric in map(describe_metric, metrics)}


@dataclass(eq=False, kw_only=True)
class Scores(VariantSet[Answers]):
    """Out-of-fold predictions by variant. Methods that take variants show `main` by default.

    Attributes:
        histories: By variant, its rows of train/curves.csv.
        fits: By variant, the mean of its folds' training `cases` and `parameters`.
    """

    histories: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    fits: pd.DataFrame = field(default_factory=pd.DataFrame)

    TESTED_METRICS = ("accuracy", "kappa", "auc")
    TEST_METHOD = (
        "The test is a bootstrap by patient and seed, or exact McNemar for the accuracy of two "
        "single trainings."
    )
    SECONDARY_METRICS: ClassVar = {
        "level": ("balanced_accuracy", "kappa"),
        "difference": ("kappa",),
        "similar": ("kappa",),
    }

    def describe_metric(self, metric: str) -> Metric:
        return describe_metric(metric)

    def _replace_entries(self, entries: Mapping[str, Answers], part: str) -> Self:
        scored = {name: answers for name, answers in entries.items() if len(answers)}
        part = ", ".join(filter(None, [self.part, part]))
        return replace(self, entries=scored, part=part, histories={})

    def regroup(self, scheme: Scheme) -> Self:
        """Regroup into a scheme's classes. Variants with fewer classes are left out."""
        entries = {
            name: answers.regroup(scheme)
            for name, answers in self.entries.items()
            if len(answers.scheme.classes) >= len(scheme.classes)
        }
        return self._replace_entries(entries, f"{scheme.name} classes")

    def select_cases(self, cases: pd.Index, part: str) -> Self:
        """Keep only these case ids. Captions and file names then say `part`."""
        entries = {name: answers.select_cases(cases) for name, answers in self.entries.items()}
        return self._replace_entries(entries, part)

    def compute_training_accuracy(self) -> pd.Series:
        """By variant, the last epoch's accuracy on the training cases, as the mean of the folds."""
        accuracies = {
            name: rows[rows["part"] == "training"].groupby("fold")["accuracy"].last().mean()
            for name, rows in self.histories.items()
        }
        return pd.Series(accuracies, dtype=float).dropna()

    def find_untrained(self) -> set[str]:
        """Find the networks whose training accuracy is under ten points above the baseline."""
        return {
            str(name)
            for name, accuracy in self.compute_training_accuracy().items()
            if accuracy < self.entries[str(name)].majority.correct.mean() + 0.1
        }

    def finding(self, paper: str = "") -> None:
        """Give the scores of `main`, beside the baseline's and what the `paper` reports."""
        for answers in self._get_entries(["main"]).values():
            kappa, accuracy, balanced = map(answers.estimate, MAIN_METRICS)
            text = (
                f"{self.get_title('main')}. {format_cohort(self.label)}, {len(answers)} cases, "
                f"{answers.scheme.name} classes: quadratic kappa {kappa:.2f}, accuracy "
                f"{accuracy.value:.0%}, and balanced accuracy {balanced.value:.0%}. Always "
                f"answering {answers.scheme.classes[answers.majority.predicted[0]]} has an "
                f"accuracy of {answers.majority.correct.mean():.0%}, and a kappa of 0."
            )
            if paper:
                text += f" The paper reports {paper} on its own films."
            show.note(text, "finding")

    def headline(self, *variants: str) -> None:
        """Show every headline metric with its interval, beside the majority baseline."""
        entries, columns = self._get_entries(variants), {}
        for name, answers in entries.items():
            cells: dict[str, Any] = {}
            for metric in HEADLINE:
                estimate, description = answers.estimate(metric), METRICS[metric]
                cells[description.label] = FormattedCell(
                    estimate, description.format_value(estimate)
                )
            kappas = (f"{seed['kappa'].value:.3f}" for seed in answers.estimates_by_seed)
            cells["Quadratic kappa by seed"] = ", ".join(kappas)
            cells["Cases"], cells["Unanswered"] = len(answers), answers.unanswered_count
            baseline = answers.majority.correct.mean()
            cells["Majority baseline's accuracy"] = FormattedCell(baseline, f"{baseline:.1%}")
            for metric, p in answers.compare_with_majority().items():
                cells[f"p, {metric} above the baseline's"] = FormattedCell(p, format_p(p))
            columns[self.get_title(name)] = cells
        if entries:
            text = (
                "Out-of-fold scores, as means of the seeds, with 95% intervals. AUC and Jaccard "
                "are means over the classes. The baseline always answers the commonest class, so "
                f"its kappa is 0; the tests against it are one-sided. {UNANSWERED_RULE}"
            )
            table, name = pd.DataFrame(columns), self._format_file_name("headline", *entries)
            show.table(table.rename_axis("Metric"), name, self.format_caption(text, entries))

    def _show_panels(self, plot: Callable, variants: Sequence[str], kind: str, text: str) -> None:
        if entries := self._get_entries(variants):
            titled = {self.get_title(name): answers for name, answers in entries.items()}
            name, caption = (
                self._format_file_name(kind, *entries),
                self.format_caption(text, entries),
            )
            show.figure(plots.plot_panels(plot, titled), name, caption)

    def confusion(self, *variants: str) -> None:
        """Show confusion matrices."""
        text = "Confusion matrix of the first seed: counts, shaded by their share of the row."
        self._show_panels(plot_confusion, variants, "confusion", text)

    def roc(self, *variants: str) -> None:
        """Show one-against-rest ROC curves."""
        text = "ROC curves and AUC of the first seed, each class against the rest."
        self._show_panels(plot_roc, variants, "roc", text)

    def per_class(self, *variants: str) -> None:
        """Show precision, recall, F1, one-against-rest accuracy and AUC by class."""
        metrics = ("precision", "recall", "f1", "rest_accuracy", "auc")
        for name, answers in self._get_entries(variants).items():
            rows = [
                {"Class": label, "Cases": answers.count_cases(f"recall {label}")}
                | {
                    METRICS[metric].label: answers.estimate(f"{metric} {label}")
                    for metric in metrics
                }
                for label in answers.scheme.classes
            ]
            text = (
                f"Scores of {self.get_title(name)} by class, as means of its seeds, with 95% "
                "intervals. One-against-rest accuracy is high for any rare class."
            )
            file_name, caption = (
                self._format_file_name("classes", name),
                self.format_caption(text, [name]),
            )
            show.table(pd.DataFrame(rows), file_name, caption, formats=get_metric_formats(metrics))

    def curves(self, *variants: str, by_fold: bool = False) -> None:
        """Show loss and accuracy by epoch: the mean of the folds, or each fold."""
        names = [name for name in self._get_entries(variants) if name in self.histories]
        if not names:
            return
        curves = pd.concat([self.histories[name] for name in names], ignore_index=True)
        curves["line"] = curves["variant"].map(self.get_title)
        text, kind = "Training curves of the first seed, as the mean of the folds.", "curves"
        if by_fold:
            curves["line"] += ", fold " + curves["fold"].astype(str)
            text, kind = "Training curves of the first seed, by fold.", "fold curves"
        figure = plots.plot_training_curves(
            curves.assign(line=curves["line"].map(plots.wrap_label))
        )
        caption = self.format_caption(f"{text} The held-out curves select nothing.", names)
        show.figure(figure, self._format_file_name(kind, *names), caption)

    def variants(
        self,
        variants: Sequence[str] | Mapping[str, str],
        name: str,
        caption: str,
        *,
        metrics: Sequence[str] = MAIN_METRICS,
        paper: Mapping[str, float] | None = None,
        extra: Mapping[str, Mapping[str, Any]] | None = None,
        colours: Mapping[str, str] | None = None,
        heading: str = "Variant",
    ) -> None:
        """Show variants in a table and an interval plot.

        Args:
            variants: Their ids. A mapping also gives them labels, in place of their titles.
            name: Names the files.
            caption: What the table shows.
            metrics: A column and a panel each.
            paper: The paper's accuracy by variant.
            extra: Further columns by heading, each by variant.
            colours: By variant.
            heading: Of the first column.
        """
        entries = self._get_entries(variants)
        if not entries:
            return
        get_label = variants.__getitem__ if isinstance(variants, Mapping) else self.get_title
        labels, scores = list(map(get_label, entries)), tabulate_metrics(entries, metrics)
        table = pd.DataFrame({heading: labels}, scores.index)
        if scores["cases"].nunique() > 1:
            table["Cases"] = scores["cases"]
        table["Seeds"] = scores["seeds"]
        for column, values in (extra or {}).items():
            table[column] = pd.Series(values, dtype=object)
        panels = {describe_metric(metric): scores[metric].tolist() for metric in metrics}
        table = table.assign(**{metric.label: values for metric, values in panels.items()})
        claimed = [(paper or {}).get(variant, np.nan) for variant in entries]
        if paper:
            table["Paper's accuracy"] = claimed
        if scores["unanswered"].any():
            table["Unanswered"] = scores["unanswered"]
        name = self._format_file_name(name)
        caption = self.format_caption(f"{caption} Out of fold, with 95% intervals.", entries)
        formats = get_metric_formats(metrics) | {"Paper's accuracy": "{:.1%}".format}
        show.table(table.reset_index(drop=True), name, caption, formats=formats)
        if len(entries) > 1:
            baselines = {float(answers.majority.correct.mean()) for answers in entries.values()}
            figure = plots.plot_intervals(
                labels,
                panels,
                colours=[colours[variant] for variant in entries] if colours else None,
                paper={METRICS["accuracy"]: claimed},
                baselines={METRICS["accuracy"]: baselines.pop()} if len(baselines) == 1 else None,
            )
            show.figure(figure, name, caption)

    def by(
        self, column: str, variant: str = "main", *, metrics: Sequence[str] = MAIN_METRICS
    ) -> None:
        """Show a variant's scores for each value of a cohort column, such as "device"."""
        values = self.cases.get(column, pd.Series())
        if variant not in self or values.nunique() < 2:
            show.absent(f"There are no scores by {column} to show.")
            return
        groups = values.groupby(values.astype("string").fillna("not given")).groups
        parts = {str(value): self.entries[variant].select_cases(groups[value]) for value in groups}
        split = replace(self._replace_entries(parts, ""), declared={})
        caption = f"Scores by {column}: {self.get_title(variant)}."
        name, heading = f"{variant} by {column}", column.capitalize()
        split.variants(list(split.entries), name, caption, metrics=metrics, heading=heading)
