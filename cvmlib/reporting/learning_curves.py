"""Two experiments that several papers share: other training, and fewer training cases."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from cvmlib.evaluation.bootstrap import Estimate
from cvmlib.evaluation.units import METRICS, format_p
from cvmlib.reporting import show
from cvmlib.reporting.scores import MAIN_METRICS, Scores, get_metric_formats
from cvmlib.study.theme import INK

BEST_SHOT = "best shot"


def best_shot(scores: Scores) -> None:
    """Show an image method as its paper trains it, beside the variant from `Study.best_shot`."""
    if BEST_SHOT not in scores.entries:
        show.absent()
        return
    answers = scores.entries[BEST_SHOT]
    change = answers.compare(scores.entries["main"], "kappa")
    show.note(
        "With augmentation, class weights and more necks, its kappa is "
        f"{answers.estimate('kappa').value:.2f}: a change of {change.estimate:+.2f}, with a "
        f"p-value of {format_p(change.p)}. Its balanced accuracy is then "
        f"{answers.estimate('balanced_accuracy').value:.0%}.",
        BEST_SHOT,
    )
    extra = {
        "Training cases": scores.fits["cases"].round().astype(int),
        "Training accuracy": scores.compute_training_accuracy().map("{:.0%}".format),
    }
    labels = {"main": "Main model", BEST_SHOT: "Best shot"}
    scores.variants(labels, BEST_SHOT, "The same network, trained in two ways.", extra=extra)


def extrapolate_score(sizes: np.ndarray, estimates: list[Estimate], size: float) -> Estimate:
    """Extrapolate scores at training `sizes` to `size`, on a line against the size's logarithm."""
    design = np.column_stack([np.ones(len(sizes)), np.log(sizes / size)])
    draws = np.stack([estimate.draws for estimate in estimates])
    return Estimate((np.linalg.pinv(design)[0] @ draws).clip(max=1))


def learning_curve(
    scores: Scores, variant: str, *, paper: float = 0, paper_cases: int = 1000
) -> None:
    """Show a variant on shares of its training cases, extrapolated to the paper's size.

    Args:
        scores: Holds the variants from `Study.smaller`.
        variant: The id of the variant that trains on all the cases.
        paper: The paper's accuracy, on equally common classes; 0 draws none.
        paper_cases: The number of cases that the paper trained on.
    """
    names = [name for name in [*scores.select(base=variant), variant] if name in scores.entries]
    sizes = scores.fits["cases"][names].sort_values()
    if sizes.nunique() < 2:
        show.absent()
        return
    ticks, columns = [*sizes.round().astype(int), paper_cases], {}
    for metric in MAIN_METRICS:
        measured = [scores.estimate(name, metric) for name in sizes.index]
        columns[metric] = [*measured, extrapolate_score(sizes.to_numpy(), measured, paper_cases)]

    figure, axes = plt.subplots(1, 2, figsize=(7, 2.9))
    for ax, metric in zip(axes, ("kappa", "balanced_accuracy"), strict=True):
        values, lows, highs = zip(*((e.value, e.low, e.high) for e in columns[metric]), strict=True)
        ax.plot(ticks[:-1], values[:-1], "o-", color="C0", label="measured")
        ax.plot(ticks[-2:], values[-2:], ":", color="C0", label="extrapolated")
        ax.vlines(ticks, lows, highs, "C0", lw=1)
        ax.set(xscale="log", xlabel="Training cases", ylabel=METRICS[metric].label)
        labels_collide = 0.8 < ticks[-2] / paper_cases < 1.25
        ax.set_xticks([*ticks[:-2], paper_cases] if labels_collide else ticks)
        ax.xaxis.set_major_formatter("{x:,.0f}")
        ax.minorticks_off()
    if paper > 0:
        axes[1].plot(paper_cases, paper, "D", color=INK, mfc="none", mew=1, label="the paper")
    axes[1].locator_params(axis="y", nbins=6, steps=[1, 2, 5, 10])
    axes[1].yaxis.set_major_formatter("{x:.0%}")
    figure.legend(*axes[1].get_legend_handles_labels(), loc="outside upper center", ncols=3)
    text = (
        "Scores by the number of training cases, with 95% intervals. The extrapolation is a "
        "straight line against its logarithm, and its interval does not cover a curve that bends."
    )
    caption = scores.format_caption(text, names)
    show.figure(figure, "learning curve", caption)

    rows = [*(f"{size:,}" for size in ticks[:-1]), f"{paper_cases:,}, extrapolated"]
    table = pd.DataFrame(columns, pd.Index(rows, name="Training cases"))
    table = table.rename(columns=lambda metric: METRICS[metric].label)
    show.table(table, "learning curve", caption, formats=get_metric_formats(MAIN_METRICS))
