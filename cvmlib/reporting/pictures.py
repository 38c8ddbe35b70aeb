"""Pictures of what the image models read and where they look, with no radiograph in them."""

from collections.abc import Mapping
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from cvmlib.data.phantom import draw_phantom
from cvmlib.regions.crops import CROP_SIDE
from cvmlib.regions.frames import Frame
from cvmlib.reporting.drawing import draw_outline


def draw_phantom_case(stage: int = 4, *, seed: int = 1) -> pd.DataFrame:
    """Draw one synthetic neck of a stage from 1 to 6, as a table with `crop` and `landmarks`."""
    pixels, points = draw_phantom(stage, seed=seed)
    crop = Frame.from_landmarks(points).crop_image(pixels, (CROP_SIDE, CROP_SIDE))
    return pd.DataFrame({"crop": [crop], "landmarks": [points]}, ["synthetic"])


def plot_images(images: Mapping[str, np.ndarray], *, width: float = 1.0, **style: Any) -> Figure:
    """Plot images side by side.

    Args:
        images: Arrays (rows, columns) by title.
        width: Of each, in inches.
        style: For `Axes.imshow`.
    """
    aspect = max(image.shape[0] / image.shape[1] for image in images.values())
    size = (width * len(images), 0.9 * width * aspect + 0.5)
    figure, axes = plt.subplots(1, len(images), figsize=size, squeeze=False)
    for ax, (title, image) in zip(axes[0], images.items(), strict=True):
        ax.imshow(image, **style)
        ax.set_title(title)
        ax.set_axis_off()
    return figure


def plot_saliency(saliency: Mapping[str, Any]) -> Figure:
    """Plot the result of `save_saliency`: each class's mean Grad-CAM, under its mean outline."""
    (rows, columns), classes = saliency["shape"], saliency["classes"]
    maps = {f"{name}\nn = {mean['n']}": np.array(mean["map"]) for name, mean in classes.items()}
    extent = (-0.5, columns - 0.5, rows - 0.5, -0.5)
    maximum = max(image.max() for image in maps.values())
    figure = plot_images(maps, width=1.15, cmap="magma", vmin=0, vmax=maximum, extent=extent)
    for ax, mean in zip(figure.axes, classes.values(), strict=True):
        draw_outline(ax, np.array(mean["outline"], float), colour="cyan", dots=False, lw=1)
        ax.set(xlim=extent[:2], ylim=extent[2:])
    figure.colorbar(figure.axes[0].images[0], ax=figure.axes, label="Mean Grad-CAM", shrink=0.8)
    return figure
