"""Random annotations and occlusions of the neck, as masks (rows, columns) from 0 to 1."""

import string

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from cvmlib.anatomy.landmarks import (
    NAMES,
    OUTLINES,
    as_complex,
    as_points,
    compute_centers,
    select_points,
)

#: Annotations are rendered this many times larger, so that their lines can be finer than a pixel.
SUPERSAMPLING = 3


def draw_complex_normal(rng: np.random.Generator, size: int | tuple[int, ...] = ()) -> np.ndarray:
    """Draw complex numbers of the shape `size`, with standard normal real and imaginary parts."""
    return rng.normal(size=size) + 1j * rng.normal(size=size)


def _draw_text(
    rng: np.random.Generator,
    draw: ImageDraw.ImageDraw,
    position: complex,
    size: float,
    grey: int,
    length: int,
) -> None:
    """Draw `length` random characters, `size` pixels tall."""
    text = "".join(rng.choice(list(string.ascii_letters + string.digits + "  .:"), length))
    font = ImageFont.load_default(max(round(size), 4))
    draw.text(
        (position.real, position.imag),
        text,
        grey,
        font,
        "mm",
        stroke_width=int(size * rng.random() / 18),
    )


def draw_annotation_mask(
    rng: np.random.Generator, points: np.ndarray, shape: tuple[int, int]
) -> np.ndarray:
    """Draw a mask of `shape` with outlines, markers, lines or labels near `points` (13, 2)."""
    canvas = Image.new("L", (SUPERSAMPLING * shape[1], SUPERSAMPLING * shape[0]))
    draw = ImageDraw.Draw(canvas)
    centers = as_complex(compute_centers(SUPERSAMPLING * points))
    span = abs(centers[2] - centers[0])
    jittered = SUPERSAMPLING * (points + 0.5) + rng.normal(
        0, rng.uniform(0, 0.025) * span, points.shape
    )
    width = max(round(span * np.exp(rng.uniform(np.log(0.005), np.log(0.04)))), 1)
    enabled = rng.random(4) < 0.3
    enabled[rng.integers(4)] = True
    outlines, marks, lines, labels = enabled
    for names in OUTLINES if outlines else ():
        if rng.random() < 0.85:
            corners = select_points(jittered, *(names if rng.random() < 0.7 else names[-4:][:3]))
            draw.line(corners.ravel().tolist(), 255, width, "curve")
    radius, style = span * rng.uniform(0.01, 0.05), rng.integers(5)
    for x, y in jittered[rng.random(len(NAMES)) < rng.uniform(0.3, 1.6)] if marks else ():
        if style < 3:
            draw.circle((x, y), radius, 255 if style else None, 255, width)
        elif style == 3:
            draw.rectangle((x - radius, y - radius, x + radius, y + radius), 255)
        else:
            draw.line((x - 2 * radius, y, x + 2 * radius, y), 255, width)
            draw.line((x, y - 2 * radius, x, y + 2 * radius), 255, width)
    for _ in range(rng.integers(1, 6) * lines):
        ends = as_complex(rng.choice(jittered, 2))
        start, end = ends + span * rng.choice([0.01, 0.5]) * draw_complex_normal(rng, 2)
        extension = rng.choice([0, 0.3, 5]) * (end - start)
        draw.line(
            as_points(np.array([start - extension, end + extension])).ravel().tolist(), 255, width
        )
    size = span * rng.uniform(0.08, 0.35)
    offset = span * rng.choice([0.05, 0.3]) * draw_complex_normal(rng)
    positions = centers if rng.random() < 0.7 else as_complex(jittered)
    for position in positions[rng.random(len(positions)) < 0.8] if labels else ():
        height = size if positions is centers else size / 2
        _draw_text(rng, draw, position + offset, height, 255, int(rng.integers(1, 5)))
    return np.asarray(canvas.reduce(SUPERSAMPLING), np.float32) / 255


def draw_occlusion_mask(
    rng: np.random.Generator, points: np.ndarray, shape: tuple[int, int]
) -> np.ndarray:
    """Draw a mask of `shape`: a collar that rises towards `points` (13, 2), or a box or disc."""
    top, _, bottom = as_complex(compute_centers(points))
    y, x = np.indices(shape, np.float32)
    # In spans: down the neck from C4's centre, and across it.
    position = (x + 1j * y - bottom) / (bottom - top) * np.exp(1j * rng.normal(0, 0.3))
    if rng.random() < 0.75:
        depth = position.real - rng.uniform(-0.45, 0.6) + rng.normal(0, 0.15) * position.imag**2
        softness = rng.uniform(0.01, 0.3)
    else:
        position -= rng.uniform(-1.3, 0.4) + 1j * rng.normal(0, 0.4)
        along = abs(position.real) / rng.uniform(0.1, 0.4)
        across = abs(position.imag) / rng.uniform(0.1, 0.7)
        norm = np.maximum if rng.random() < 0.6 else np.hypot
        depth = 0.25 * (1 - norm(along, across))
        softness = rng.uniform(0.005, 0.05)
    return (0.5 + depth / softness).clip(0, 1).astype(np.float32) * min(rng.uniform(0.3, 2.8), 1)


def draw_background(rng: np.random.Generator, side: int) -> np.ndarray:
    """Draw a page, slide or screen (side, side) from 0 to 1, with panels and text."""
    background = int(rng.choice([rng.uniform(225, 255), rng.uniform(0, 60), rng.uniform(0, 255)]))
    canvas = Image.new("L", (side, side), background)
    draw = ImageDraw.Draw(canvas)
    for _ in range(rng.integers(10) * (rng.random() < 0.7)):
        corner, size = rng.uniform(-0.1, 1, 2) * side, side * np.exp(rng.uniform(-4, 0, 2))
        draw.rectangle(
            [*corner, *(corner + size)], int(np.clip(rng.normal(background, 70), 0, 255))
        )
    for _ in range(rng.integers(6)):
        position = complex(*rng.uniform(0, side, 2))
        height, grey = side * rng.uniform(0.02, 0.06), 255 if background < 128 else 0
        _draw_text(rng, draw, position, height, grey, int(rng.integers(3, 20)))
    return np.asarray(canvas, np.float32) / 255
