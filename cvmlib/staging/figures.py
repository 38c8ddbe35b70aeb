"""The values from which a film's page draws its figures."""

import base64
import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from cvmlib.anatomy.landmarks import NAMES, OUTLINES, select_points
from cvmlib.anatomy.measurements import MEASUREMENTS
from cvmlib.anatomy.stages import STAGES
from cvmlib.regions.finder import CROP_SHAPE
from cvmlib.regions.frames import Frame

#: The longer side of a refused film on its page, in pixels.
THUMBNAIL_SIDE = 700


def _encode_data_url(image: Image.Image, image_format: str) -> str:
    stream = io.BytesIO()
    image.save(stream, image_format)
    return f"data:image/{image_format};base64,{base64.b64encode(stream.getvalue()).decode()}"


def encode_thumbnail(pixels: np.ndarray) -> str:
    """Return a reduced JPEG of a film, uint8 (rows, columns), as a data URL."""
    image = Image.fromarray(pixels)
    image.thumbnail((THUMBNAIL_SIDE, THUMBNAIL_SIDE))
    return _encode_data_url(image, "jpeg")


def draw_neck(crop: np.ndarray, frame: Frame, points: np.ndarray) -> dict[str, Any]:
    """Lay out the neck crop and its landmarks.

    Args:
        crop: The upright crop, uint8 of CROP_SHAPE.
        frame: Where it lies on the film.
        points: (13, 2) in pixels of the film.

    Returns:
        The crop as a data URL, and the points and outlines in SVG coordinates.
    """
    image = ImageOps.autocontrast(Image.fromarray(crop), cutoff=0.5, ignore=0)
    points = (frame.to_crop(points, CROP_SHAPE) + 0.5).round(1)
    return {
        "picture": _encode_data_url(image, "png"),
        "points": dict(zip(NAMES, points.tolist(), strict=True)),
        "outlines": [
            " ".join(map(str, select_points(points, *names).ravel())) for names in OUTLINES
        ],
    }


def draw_scales(
    measurements: Mapping[str, float],
    percentiles: Mapping[str, Sequence[tuple[float, float, float] | None]],
) -> list[dict[str, Any]]:
    """Lay out each measurement against its percentiles by stage.

    Args:
        measurements: As `Staging.measurements`.
        percentiles: As `Scorer.usual`.

    Returns:
        For each measurement, its labels, and its position and bands on an axis from 0 to 100.
    """
    scales = []
    for name, value in measurements.items():
        stage_bands = zip(STAGES, percentiles.get(name, []), strict=False)
        bands = {stage: band for stage, band in stage_bands if band}
        extent = np.append(list(bands.values()), value)
        ends = extent.min(), extent.max() + 1e-9
        digits = 1 if name.endswith("concavity") else 2
        scales.append(
            {
                "label": MEASUREMENTS[name],
                "value": f"{value:.{digits}f}",
                "ends": [f"{end:.{digits}f}" for end in ends],
                "position": np.interp(value, ends, (0, 100)).round(1),
                "bands": {
                    stage: np.interp(band, ends, (0, 100)).round(1) for stage, band in bands.items()
                },
            }
        )
    return scales
