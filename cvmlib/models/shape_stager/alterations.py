"""Altered copies of a stageable film. None of this is shared with the locator's training views."""

from collections.abc import Iterator

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageOps
from scipy.interpolate import splev, splprep
from skimage.transform import ProjectiveTransform

from cvmlib.anatomy.landmarks import OUTLINES, as_complex, compute_centers, select_points

NamedImages = Iterator[tuple[str, Image.Image]]
BICUBIC = Image.Resampling.BICUBIC
INK_COLORS = ("white", "yellow", "red", "lime", "cyan", "black", "blue", "orange")


def _paste_film(
    rng: np.random.Generator, canvas: Image.Image, film: Image.Image, height: float
) -> None:
    """Paste `film` at a random position, in a square of the fraction `height` of `canvas`."""
    side = min(round(height * canvas.height), canvas.width)
    small = ImageOps.contain(film, (side, side))
    x, y = rng.uniform(0.2, 0.8, 2) * np.subtract(canvas.size, small.size)
    canvas.paste(small, (round(x), round(y)))


def generate_reframed(rng: np.random.Generator, film: Image.Image) -> NamedImages:
    """Yield (name, image) for `film` mirrored, inverted, rotated or embedded: the same stage."""
    yield "mirrored", ImageOps.mirror(film)
    yield "negative", ImageOps.invert(film)
    yield "on its side", film.rotate(int(rng.choice([90, 270])), expand=True)
    yield "upside down", film.rotate(180)
    yield "tilted", film.rotate(rng.uniform(-15, 15), BICUBIC, expand=True)
    dark = rng.random() < 0.6
    screen = Image.new("L", (1920, 1080), 25 if dark else 235)
    draw = ImageDraw.Draw(screen)
    draw.rectangle((0, 0, 1920, 90), 70 if dark else 200)
    for y in range(120, 1080, 45):
        draw.text((15, y), f"Study {y}  CR  LAT", 220 if dark else 0, font_size=20)
        draw.rounded_rectangle((1700, y, 1900, y + 30), 8, 120)
    _paste_film(rng, screen, film, rng.uniform(0.65, 0.92))
    yield "in a screenshot", screen
    page = Image.new("L", (1654, 2339), 246)
    for y in range(100, 2250, 55):
        ImageDraw.Draw(page).text((150, y), "Cephalometric analysis. " * 4, 30, font_size=28)
    _paste_film(rng, page, film, rng.uniform(0.35, 0.6))
    page = page.rotate(rng.normal(0, 1), BICUBIC, fillcolor=246)
    yield "on a scanned page", page


def generate_degraded(
    rng: np.random.Generator, film: Image.Image, points: np.ndarray
) -> NamedImages:
    """Yield (name, image) for a crop around `points` and a faint scan: both must be staged."""
    span, (x, y) = _compute_span(points), compute_centers(points)[1]
    box = np.clip([x - span, y - 2 * span, x + span, y + 1.4 * span], 0, film.size * 2)
    yield "neck crop", film.crop(box.tolist())
    blurred = np.asarray(film.filter(ImageFilter.GaussianBlur(span / 130))) / 255
    faded = rng.uniform(120, 190) + 45 * blurred ** rng.uniform(0.5, 1.5)
    faded += rng.normal(0, 1, blurred.shape)
    scan = ImageOps.expand(Image.fromarray(faded.round().astype(np.uint8)), film.width // 25, 255)
    ImageDraw.Draw(scan).text((5, 5), "1962", 0, font_size=span / 3)
    yield "a faint scan on its side", scan.rotate(90, expand=True)


def generate_annotated(
    rng: np.random.Generator, film: Image.Image, points: np.ndarray
) -> NamedImages:
    """Yield (name, image) for tracings of `points`, as cephalometric software draws them."""
    span = _compute_span(points)
    for kind in ("outlines", "dots", "labels"):
        image, color = film.convert("RGB"), str(rng.choice(INK_COLORS))
        draw, width = ImageDraw.Draw(image), max(round(span * rng.uniform(0.007, 0.025)), 1)
        if kind == "outlines":
            for names in OUTLINES:
                curve, _ = splprep(select_points(points, *names).T, s=0, k=rng.choice([1, 2]))
                draw.line(
                    np.transpose(splev(np.linspace(0, 1, 60), curve)).ravel().tolist(), color, width
                )
        for x, y in points if kind == "dots" else ():
            draw.circle((x, y), 1 + 1.3 * width, color)
        for number, (x, y) in enumerate(compute_centers(points), 2) if kind == "labels" else ():
            draw.text(
                (x, y), f"C{number}", color, anchor="ms", font_size=span * rng.uniform(0.15, 0.3)
            )
        yield f"{kind} drawn on", image


def stretch_image(film: Image.Image, ratio: float) -> Image.Image:
    """Enlarge one side of `film`, so that its aspect ratio is multiplied by `ratio`."""
    return film.resize((round(film.width * max(ratio, 1)), round(film.height / min(ratio, 1))))


def generate_distorted(rng: np.random.Generator, film: Image.Image) -> NamedImages:
    """Yield (name, image) for `film` stretched, or in perspective."""
    for percent in (10, 14, 18):
        yield f"{percent}% wider", stretch_image(film, 1 + percent / 100)
        yield f"{percent}% taller", stretch_image(film, 1 / (1 + percent / 100))
    yield "fitted to a 16:9 slide", film.resize((1920, 1080))
    # A camera, at 1.2 to 2 times the film's height, sees it turned about one of its own axes.
    corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * film.size
    axis, angle = rng.integers(2), np.radians(rng.uniform(20, 35) * rng.choice([-1, 1]))
    projected = corners - corners.mean(axis=0)
    depth = 1 + projected[:, axis] * np.sin(angle) / (rng.uniform(1.2, 2) * film.height)
    projected[:, axis] *= np.cos(angle)
    projected /= depth[:, None]
    projected += rng.uniform(0, 0.1) * film.height - projected.min(axis=0)
    inverse = ProjectiveTransform.from_estimate(projected, corners).params
    size = tuple((projected.max(axis=0) + projected.min(axis=0)).astype(int))
    perspective = Image.Transform.PERSPECTIVE
    coefficients = tuple((inverse / inverse[2, 2]).flat[:8])
    fill = int(rng.choice([0, 60, 200]))
    yield "at a slant", film.transform(size, perspective, coefficients, BICUBIC, fillcolor=fill)


def generate_unstageable(
    rng: np.random.Generator, film: Image.Image, points: np.ndarray, other: Image.Image
) -> NamedImages:
    """Yield (name, image) for `film` cut off, occluded, or beside `other`: all must be refused."""
    pixels, span = np.asarray(film), round(_compute_span(points))
    (x, y), (x4, y4) = compute_centers(points)[1:].round().astype(int)
    gap = np.full((film.height, rng.integers(60)), rng.choice([0, 255]), np.uint8)
    second = other.resize((other.width * film.height // other.height, film.height))
    # A lead collar, whose top lies between C4's centre and its upper border.
    collar, top = Image.new("L", film.size), y4 - span * rng.uniform(0, 0.15)
    ImageDraw.Draw(collar).ellipse((x4 - 3 * span, top, x4 + 3 * span, top + 9 * span), 255)
    blur = ImageFilter.GaussianBlur(span * rng.uniform(0.01, 0.06))
    cover = np.asarray(collar.filter(blur)) / 255
    collar_noise = rng.normal(rng.uniform(190, 255), 5, pixels.shape).clip(0, 255)
    collimated, labelled, front = pixels.copy(), pixels.copy(), pixels[:, x + span :]
    collimated[y4:] = 0
    labelled[y - span // 3 : y + span // 3, max(x - span // 3, 0) : x + span // 3] = 128
    for kind, altered in {
        "two films": np.hstack([pixels, gap, np.asarray(second)]),
        "a collar over C4": pixels + cover * (collar_noise - pixels),
        "a label over C3": labelled,
        "blacked out from C4 down": collimated,
        "cut through C4": pixels[:y4],
        "cut through C3": pixels[:y],
        "cut off above C3": pixels[y - span // 5 :],
        "vertebrae cut off at the back": pixels[:, x:],
        "skull only": pixels[: max(y - 2 * span, 1)],
        "face only": front,
        "face doubled, like a frontal view": np.hstack([front[:, ::-1], front]),
    }.items():
        if altered.size:
            yield kind, Image.fromarray(altered.astype(np.uint8))


def _compute_span(points: np.ndarray) -> float:
    top, _, bottom = as_complex(compute_centers(points))
    return float(abs(bottom - top))
