"""Confusion matrices and ROC curves."""

import matplotlib.pyplot as plt
import seaborn as sns
from matplotlib.axes import Axes

from cvmlib.evaluation.answers import Answers
from cvmlib.study.theme import CLASS_COLOURS, GREY


def _create_axes() -> Axes:
    return plt.figure(figsize=(3.6, 3.6), layout="constrained").add_subplot()


def plot_confusion(answers: Answers, ax: Axes | None = None) -> Axes:
    """Draw the first seed's counts, shaded by their share of the row, and return the Axes."""
    ax, counts = ax or _create_axes(), answers.tabulate_confusion()
    shares = counts.div(counts.sum(axis=1).clip(1), axis=0)
    style = {"cmap": "Blues", "vmin": 0, "vmax": 1, "linewidths": 1, "cbar": False, "square": True}
    sns.heatmap(shares, annot=counts, fmt="d", ax=ax, **style)
    ax.tick_params(length=0, labelsize=9)
    ax.tick_params(axis="y", rotation=0)
    ax.set(xlabel="Predicted", ylabel="Expert's stage")
    return ax


def plot_roc(answers: Answers, ax: Axes | None = None) -> Axes:
    """Draw the first seed's curve of each class against the rest, and return the Axes."""
    ax = ax or _create_axes()
    ax.plot([0, 1], [0, 1], ":", color=GREY)
    for name, points in answers.tabulate_roc().groupby("class", sort=False):
        auc = answers.estimates_by_seed[0][f"auc {name}"].value
        rates = points["false_positive_rate"], points["true_positive_rate"]
        ax.plot(*rates, color=CLASS_COLOURS[str(name)], label=f"{name} {auc:.2f}")
    ax.set(xlabel="False positive rate", ylabel="True positive rate", aspect="equal")
    if len(ax.lines) > 1:
        style = {"frameon": True, "edgecolor": "none", "labelspacing": 0.2, "handlelength": 1.2}
        ax.legend(title="AUC", loc="lower right", fontsize=9, **style)
    return ax
