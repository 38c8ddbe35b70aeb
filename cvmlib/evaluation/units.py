"""The label of each metric, and the format of its values."""

from dataclasses import dataclass, replace

import numpy as np

from cvmlib.evaluation.bootstrap import Estimate


@dataclass(frozen=True)
class Metric:
    """How a metric is shown.

    Attributes:
        label: Its name for a reader.
        unit: "share" (formatted in per cent), "number", or a length such as "mm".
        lower_is_better: Whether it is a loss or an error.
    """

    label: str
    unit: str = "share"
    lower_is_better: bool = False

    @property
    def min_difference(self) -> float:
        """The size that we take a claimed difference to have, where its paper gives none."""
        if self.label == METRICS["rest_accuracy"].label:
            return 0.02 / 3  # on six classes it moves a third as far as accuracy
        return {"mm": 0.1, "px": 1.0}.get(self.unit, 0.02)

    @property
    def heading(self) -> str:
        """The label, with the unit of a length."""
        return self.label if self.unit in {"share", "number"} else f"{self.label} ({self.unit})"

    def format_value(self, value: float | Estimate) -> str:
        """Format a value, as in "61.1% (56.7 to 65.3)" or "0.66 mm"."""
        return self._format(value, sign="")

    def format_difference(self, value: float | Estimate) -> str:
        """Format a signed difference. That of two shares is in percentage points."""
        if self.unit != "share":
            return self._format(value, sign="+")
        return format(value, "+.1%").replace("%", " points")

    def _format(self, value: float | Estimate, sign: str) -> str:
        if self.unit in {"share", "number"}:
            return format(value, sign + (".1%" if self.unit == "share" else ".3f"))
        number, bracket, interval = format(value, f"{sign}.2f").partition(" (")
        return f"{number} {self.unit}{bracket}{interval}"


METRICS = {
    "kappa": Metric("Quadratic kappa", "number"),
    "accuracy": Metric("Accuracy"),
    "balanced_accuracy": Metric("Balanced accuracy"),
    "within_one": Metric("Within one class"),
    "auc": Metric("AUC", "number"),
    "lowest_auc": Metric("Lowest AUC", "number"),
    "log_loss": Metric("Log loss", "number", lower_is_better=True),
    "jaccard": Metric("Jaccard", "number"),
    "precision": Metric("Precision"),
    "recall": Metric("Recall"),
    "f1": Metric("F1", "number"),
    "rest_accuracy": Metric("One-against-rest accuracy"),
}


def describe_metric(metric: str) -> Metric:
    """Look up a classification metric, such as "kappa" or "recall CS3".

    Raises:
        ValueError: If METRICS lacks it.
    """
    name, _, class_name = metric.partition(" ")
    if name not in METRICS:
        raise ValueError(f"metric must be one of ({', '.join(METRICS)}), got {metric!r}")
    description = METRICS[name]
    if class_name:
        return replace(description, label=f"{description.label}, {class_name}")
    return description


def format_p(p: float) -> str:
    """Format a p-value as journals print it."""
    if np.isnan(p):
        return "–"
    if p < 0.00099:
        return "< 0.001"
    return f"{p:.3f}" if p < 0.1 else f"{p:.2f}"
