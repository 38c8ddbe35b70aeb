"""The method in a picture: block diagrams, and the vertebrae's outlines."""

from collections.abc import Sequence
from itertools import pairwise, product
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import FancyBboxPatch

from cvmlib.anatomy.landmarks import NAMES_19, OUTLINES, is_facing_left, select_points
from cvmlib.study.theme import CLASS_COLOURS, GREY, INK

__all__ = ["CLASS_COLOURS", "draw_blocks", "draw_outline"]

#: In inches: the widest row of blocks, the space between two, and a line of their text.
MAX_WIDTH, GAP, LINE_HEIGHT = 7.0, 0.32, 0.16
_TEXT: dict[str, Any] = {"ha": "center", "va": "center", "fontsize": 9, "color": INK}


def _draw_arrow(ax: Axes, *path: tuple[float, float]) -> None:
    ax.plot(*zip(*path[:-1], strict=True), color=GREY, lw=1)
    style = {"arrowstyle": "-|>", "color": GREY, "lw": 1, "shrinkA": 0, "shrinkB": 0}
    ax.annotate("", path[-1], path[-2], arrowprops=style)


def draw_blocks(steps: Sequence[str | Sequence[str]]) -> Figure:
    """Draw a block diagram that wraps at MAX_WIDTH.

    Args:
        steps: The label of each block, in order. A nested list is a column of parallel blocks.
    """
    columns = [[step] if isinstance(step, str) else list(step) for step in steps]
    figure = plt.figure(layout="none")
    ax = figure.add_axes((0, 0, 1, 1))
    texts = [[ax.text(0, 0, label, **_TEXT) for label in column] for column in columns]
    widths = [max(t.get_window_extent().width for t in step) / figure.dpi + 0.2 for step in texts]
    heights = [LINE_HEIGHT * max(label.count("\n") + 1 for label in step) + 0.2 for step in columns]

    rows: list[list[int]] = [[]]
    for step, width in enumerate(widths):
        if rows[-1] and sum(widths[i] + GAP for i in rows[-1]) + width > MAX_WIDTH:
            rows.append([])
        rows[-1].append(step)

    positions, top = [], 0.0  # each step's left edge, its blocks' middles, and the top of its row
    for row in rows:
        row_height = max(len(columns[i]) * (heights[i] + 0.1) for i in row)
        left = 0.0
        for i in row:
            offsets = np.arange(len(columns[i])) - (len(columns[i]) - 1) / 2
            positions.append((left, top + row_height / 2 + offsets * (heights[i] + 0.1), top))
            left += widths[i] + GAP
        top += row_height + GAP

    for i, (left, middles, _) in enumerate(positions):
        fill = "#fdf1d6" if i in (0, len(positions) - 1) else "#e3eef7"
        for text, middle in zip(texts[i], middles, strict=True):
            text.set_position((left + widths[i] / 2, middle))
            box = (left, middle - heights[i] / 2), widths[i], heights[i]
            ax.add_patch(FancyBboxPatch(*box, "round,pad=0,rounding_size=0.06", fc=fill, ec=GREY))
    for i, ((left, starts, row_top), (right, ends, next_top)) in enumerate(pairwise(positions)):
        x, lane = left + widths[i], next_top - GAP / 2
        for start, end in (zip if len(starts) == len(ends) else product)(starts, ends):
            turn = [(x + 0.12, start), (x + 0.12, lane), (-0.22, lane), (-0.22, end)]
            _draw_arrow(ax, (x, start), *(turn if next_top > row_top else []), (right, end))

    left = -0.26 if len(rows) > 1 else -0.02
    right = max(start[0] + width for start, width in zip(positions, widths, strict=True)) + 0.16
    ax.set(xlim=(left, right), ylim=(top - GAP, 0))
    ax.set_axis_off()
    figure.set_size_inches(right - left, top - GAP)
    return figure


def draw_outline(
    ax: Axes,
    points: np.ndarray,
    *,
    colour: Any = "C0",
    names: bool = False,
    dots: bool = True,
    **line: Any,
) -> None:
    """Draw the outlines of C2 to C4, with y down and equal scales.

    Args:
        ax: The Axes to draw on.
        points: Landmarks (13 or 19, 2); NaN leaves a gap.
        colour: Of the lines, dots and names.
        names: Whether to label each landmark.
        dots: Whether to mark each landmark.
        line: Further properties of the lines, for `Axes.plot`.
    """
    gap = np.full((1, 2), np.nan)
    path = np.concatenate(
        [part for body in OUTLINES for part in (select_points(points, *body), gap)]
    )
    ax.plot(*path.T, **({"color": colour} | line))
    if dots:
        ax.plot(*points.T, "o", markersize=3, color=colour, alpha=line.get("alpha"))
    for name, point in zip(NAMES_19, points if names else [], strict=False):
        if np.isfinite(point).all():
            side = int(name.endswith(("a", "am"))) - int(name.endswith(("p", "pm")))
            side *= -1 if is_facing_left(points) else 1
            ax.annotate(
                name,
                tuple(point),
                (5 * side, 0 if side else 7 if name.endswith("d") else -7),
                textcoords="offset points",
                ha=("right", "center", "left")[side + 1],
                va="center",
                fontsize=7,
                color=colour,
            )
    if names:
        ax.margins(x=0.3, y=0.06)
    ax.set_aspect("equal")
    ax.yaxis.set_inverted(True)
