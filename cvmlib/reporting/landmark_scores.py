"""The tables and figures of a study's landmark variants. `LandmarkErrors` computes them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from cvmlib.evaluation.claims import Claim
from cvmlib.evaluation.comparison import tabulate_metrics
from cvmlib.evaluation.landmarks import SDR_METRICS, LandmarkErrors, describe_landmark_metric
from cvmlib.evaluation.units import Metric
from cvmlib.reporting import plots, show
from cvmlib.reporting.variant_set import VariantSet


@dataclass(eq=False, kw_only=True)
class LandmarkScores(VariantSet[LandmarkErrors]):
    """Errors by variant. The metrics are "mean", and rates such as "sdr 2": the share within 2 mm.

    Attributes:
        unit: Of the errors: "mm" or "px".
    """

    unit: str = "mm"

    TESTED_METRICS = ("mean",)
    TEST_METHOD = "The test is a bootstrap by film, on the landmarks that both variants locate."

    def describe_metric(self, metric: str) -> Metric:
        return describe_landmark_metric(metric, self.unit)

    def _measure_claim(self, *arguments: Any) -> Claim:  # type: ignore[override]
        """Without a scale, only "A has a smaller mean error than B" can be measured."""
        claim = super()._measure_claim(*arguments)
        if self.unit == "mm" or claim.estimate is None or claim.metric is None:
            return claim
        if claim.kind == "difference" and claim.metric.unit == "px" and claim.paper is None:
            return claim
        metric = replace(claim.metric, unit=claim.metric.unit.replace("px", "mm"))
        reason = "These films have no calibrated pixel size."
        return Claim(claim.text, claim.kind, claim.paper, metric, reason=reason)

    def _tabulate(self, entries: dict[str, LandmarkErrors], metrics: Sequence[str]) -> pd.DataFrame:
        table = tabulate_metrics(entries, metrics).drop(columns="cases")
        headings = {metric: self.describe_metric(metric).heading for metric in metrics}
        return table.rename(columns=headings | {"seeds": "Seeds", "unanswered": "Not located"})

    def _show_table(self, table: pd.DataFrame, name: str, caption: str) -> None:
        formats = {heading: "{:.1%}" if "SDR" in heading else "{:.2f}" for heading in table}
        counts = dict.fromkeys(["Seeds", "Films", "Not located"], "{}")
        show.table(table, name, caption, formats=formats | counts)

    def show_summary(self, variants: Sequence[str] | None = None, name: str = "") -> None:
        """Show the mean, SD and SDR of the variants, all by default, and their SDR curves."""
        entries = self._get_entries(variants or self.entries)
        if not entries:
            return
        table = self._tabulate(entries, ["mean", *(SDR_METRICS if self.unit == "mm" else ())])
        table.insert(
            3, f"SD ({self.unit})", [entry.summarize()["sd"] for entry in entries.values()]
        )
        text = (
            "Landmark error, with 95% intervals from resampling whole films. A landmark that was "
            "not located is a miss in the success detection rate (SDR), and enters no mean."
        )
        name, table = self._format_file_name("landmarks", name), table.rename(self.get_title)
        self._show_table(table.rename_axis("Variant"), name, self.format_caption(text, entries))
        errors = {self.get_title(variant): entry.errors for variant, entry in entries.items()}
        text = "The share of landmarks within each distance, with the first seed."
        figure = plots.plot_success_rates(errors, self.unit)
        show.figure(figure, name, self.format_caption(text, entries))

    def show_by_landmark(self, variant: str = "main") -> None:
        """Show a variant's error at each landmark."""
        for entry in self._get_entries([variant]).values():
            known = entry.errors.notna()
            points = {point: entry.select_points(known[[point]]) for point in known}
            metrics = ["mean", "sdr 2"] if self.unit == "mm" else ["mean"]
            table = self._tabulate(points, metrics).drop(columns=["Seeds", "Not located"])
            panels = {
                metric: table[metric.heading] for metric in map(self.describe_metric, metrics)
            }
            table.insert(0, "Films", known.sum())
            text = "Error by landmark, as the mean of the seeds, with 95% intervals."
            name = self._format_file_name("by landmark", variant)
            caption = self.format_caption(text, [variant])
            self._show_table(table.rename_axis("Landmark"), name, caption)
            show.figure(plots.plot_intervals(list(points), panels), name, caption)
