"""The figures that several pages share."""

import textwrap
from collections.abc import Callable, Mapping, Sequence

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from cvmlib.evaluation.answers import Answers
from cvmlib.evaluation.bootstrap import Estimate
from cvmlib.evaluation.units import Metric
from cvmlib.study.theme import GREY, INK


def wrap_label(label: str, width: int = 32) -> str:
    """Wrap a label at `width` characters, and keep Matplotlib from reading it as mathematics."""
    return textwrap.fill(label, width).replace("$", r"\$")


def plot_panels(plot: Callable[[Answers, Axes], Axes], variants: Mapping[str, Answers]) -> Figure:
    """Draw one square `plot` for each titled variant, two to a row."""
    columns, rows = min(len(variants), 2), (len(variants) + 1) // 2
    figure = plt.figure(figsize=(3.6 * columns, 3.6 * rows))
    for index, (title, answers) in enumerate(variants.items(), 1):
        plot(answers, figure.add_subplot(rows, columns, index)).set_title(wrap_label(title))
    return figure


def plot_training_curves(curves: pd.DataFrame) -> Figure:
    """Plot loss and accuracy by epoch.

    Args:
        curves: Rows of train/curves.csv, with a column `line`. Each line is the mean of its rows.
    """
    metrics = ["loss", "accuracy"] if curves["accuracy"].notna().any() else ["loss"]
    size = (2.4 + 2.4 * len(metrics), 3.2)
    figure, axes = plt.subplots(1, len(metrics), figsize=size, squeeze=False)
    curves = curves.rename(columns={"line": "Model", "part": "Cases"})
    style = {"hue": "Model", "style": "Cases", "dashes": {"training": (3, 2), "held out": ""}}
    for ax, metric in zip(axes[0], metrics, strict=True):
        is_last = metric == metrics[-1]
        sns.lineplot(curves, x="epoch", y=metric, errorbar=None, legend=is_last, ax=ax, **style)
        ax.set(xlabel="Epoch", ylabel=metric.capitalize())
        ax.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        if metric == "accuracy":
            ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    sns.move_legend(ax, "upper left", bbox_to_anchor=(1, 1), fontsize=8)
    return figure


def draw_intervals(
    ax: Axes,
    metric: Metric,
    intervals: Sequence[Sequence[float]],
    colours: Sequence[str],
    paper: Sequence[float] = (),
) -> None:
    """Draw a forest plot.

    Args:
        ax: The Axes to draw on.
        metric: Labels the x axis.
        intervals: A row for each (value, low, high), from the top down.
        colours: Of each row.
        paper: The paper's figure for each row, drawn as a diamond; NaN for none.
    """
    for row, ((value, low, high), colour) in enumerate(zip(intervals, colours, strict=True)):
        ax.plot([low, high], [row, row], color=colour, lw=1.8)
        ax.plot(value, row, "o", color=colour, markersize=5.5)
    if np.isfinite(paper).any():
        ax.plot(paper, range(len(paper)), "D", color=INK, mfc="none", mew=1, ms=5.5, label="paper")
    ax.set(xlabel=metric.heading, ylim=(len(intervals) - 0.5, -0.5))
    ax.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    if metric.unit == "share":
        ax.xaxis.set_major_formatter(lambda share, _: f"{100 * share:.4g}%")
        ax.set_xlim(*np.clip(ax.get_xlim(), -0.01, 1.01))
    ax.grid(axis="x", color="#e6e9ed")


def plot_intervals(
    labels: Sequence[str],
    panels: Mapping[Metric, Sequence[Estimate]],
    *,
    colours: Sequence[str] | None = None,
    paper: Mapping[Metric, Sequence[float]] | None = None,
    baselines: Mapping[Metric, float] | None = None,
) -> Figure:
    """Plot a forest plot for each metric, side by side.

    Args:
        labels: Of the rows.
        panels: By metric, each row's estimate.
        colours: Of the rows.
        paper: By metric, the paper's figure for each row.
        baselines: By metric, the majority baseline's score.
    """
    ticks = [wrap_label(label) for label in labels]
    row_height = 0.36 if any("\n" in tick for tick in ticks) else 0.26
    size = (2.4 + 1.6 * len(panels), 1.0 + row_height * len(ticks))
    figure, axes = plt.subplots(1, len(panels), figsize=size, sharey=True, squeeze=False)
    for ax, (metric, estimates) in zip(axes[0], panels.items(), strict=True):
        if baselines and metric in baselines:
            ax.axvline(baselines[metric], color=GREY, ls=":", label="majority baseline")
        intervals = [(estimate.value, estimate.low, estimate.high) for estimate in estimates]
        marks = (paper or {}).get(metric, ())
        draw_intervals(ax, metric, intervals, colours or ["C0"] * len(labels), marks)
    axes[0, 0].set_yticks(range(len(ticks)), ticks)
    if any(ax.get_legend_handles_labels()[0] for ax in axes[0]):
        figure.legend(loc="outside upper right", ncols=2)
    return figure


def plot_success_rates(errors: Mapping[str, pd.DataFrame], unit: str) -> Figure:
    """Plot the share of landmarks within each distance, for each titled table of errors."""
    known = {title: table.stack().dropna().to_numpy() for title, table in errors.items()}
    distances = np.concatenate([[1.0], *known.values()])
    radii = np.linspace(0, max(4, np.quantile(distances[np.isfinite(distances)], 0.9)), 81)
    figure, ax = plt.subplots()
    for title, values in known.items():
        ax.plot(radii, (values[:, None] <= radii).mean(axis=0), label=wrap_label(title))
    ax.set(xlabel=f"Distance from the true point ({unit})", ylabel="Landmarks within it")
    ax.set(xlim=(0, None), ylim=(0, 1.02))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(loc="outside right upper")
    return figure
