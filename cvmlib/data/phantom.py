"""Synthetic cephalograms, drawn by code, with exact landmarks, stages, ages and sexes.

Anatomy is laid out in millimetres as x + iy, facing right with y down, from the centre of C3.
"""

import io
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw
from scipy.interpolate import CubicSpline
from scipy.ndimage import gaussian_filter

from cvmlib.anatomy.landmarks import NAMES_19, as_points
from cvmlib.data.cohort import Cohort
from cvmlib.data.outputs import replace_file


@dataclass(frozen=True)
class Device:
    """The geometry and image quality of a simulated X-ray device."""

    name: str
    shape: tuple[int, int]
    mm_per_pixel: float
    #: Where C3 lies, as fractions of the width and the height.
    neck: complex = 0.33 + 0.73j
    gamma: float = 1.0
    #: Standard deviations: of the blur in pixels, and of the noise as a fraction of white.
    blur: float = 0.6
    noise: float = 0.02


DEVICES = (
    Device("Phantom A", (480, 400), 0.45),
    Device("Phantom B", (440, 440), 0.48, 0.36 + 0.74j, gamma=0.8, blur=0.9, noise=0.015),
    Device("Phantom C", (460, 380), 0.47, 0.31 + 0.72j, gamma=1.2, blur=0.5, noise=0.035),
)
CLOSE_UP = Device("Phantom close-up", (224, 224), 0.32, 0.5 + 0.56j)

#: Typical shapes at CS1 to CS6, close to the means of CVM-900: C2 to C5 by row.
CONCAVITY = np.array(
    [[2, 9, 12, 15, 17, 17], [1, 4, 9, 14, 16, 17], [1, 3, 5, 12, 15, 15], [0, 2, 3, 9, 12, 13]]
)
HEIGHT_RATIO = np.array([0.61, 0.65, 0.71, 0.78, 0.87, 0.96])
TAPER_RATIO = np.array([0.80, 0.83, 0.86, 0.92, 0.96, 0.98])
WIDTH_MM = np.array([12.4, 12.8, 13.2, 13.6, 13.9, 14.0])
#: Girls' typical age in years; boys reach each stage later.
AGE_YEARS = np.array([8.0, 9.5, 11.0, 12.5, 14.5, 17.0])

#: C1's arches as ellipses: centre, half width and half height.
ATLAS_ELLIPSES = ((9 - 27j, 2.6, 5), (-23 - 26j, 6, 3.5), (-10 - 26j, 10, 1.8))
#: Closed outlines through these points, each with the density that it adds.
HEAD_OUTLINES = (
    (0.16, "-33+95j -31+10j -36-30j -52-75j -40-130j 20-152j 80-130j 97-92j 97-76j 112-48j 101-38j "
     "103-20j 97-6j 95+14j 65+22j 44+34j 38+95j"),
    (0.20, "-8-44j -38-55j -47-90j -32-128j 20-146j 76-126j 91-92j 86-74j 50-72j 25-66j 10-50j"),
    (-0.12, "-10-52j -35-61j -42-90j -28-124j 20-141j 72-122j 84-94j 52-82j 26-76j 8-60j"),
    (0.28, "2-56j 8-68j 22-72j 30-67j 24-58j 12-50j"),
    (0.20, "17-60j 24-61j 31-48j 42-56j 44-28j 60-19j 86-16j 87-2j 88+10j 77+13j 50+1j 24-11j "
     "19-22j 19-42j"),
    (0.18, "46-46j 68-48j 92-46j 89-36j 68-34j 48-35j"),
    (-0.08, "17+90j 16+20j 15-20j 20-40j 27-36j 25-10j 26+25j 28+90j"),
    (0.22, "36+14j 45+15j 50+20j 44+22j 38+18j"),
)  # fmt: skip


def _interpolate_closed_curve(knots: np.ndarray) -> np.ndarray:
    """Sample a periodic spline through `knots`."""
    loop = np.append(knots, knots[0])
    parameters = np.append(0, np.cumsum(abs(np.diff(loop)) ** 0.5))
    spline = CubicSpline(parameters, loop, bc_type="periodic")
    return spline(np.linspace(0, parameters[-1], 8 * len(loop)))


def _sample_parabola(start: complex, middle: complex, end: complex) -> np.ndarray:
    """Sample the parabola through three points."""
    t = np.linspace(-1, 1, 11)
    return middle + t * (end - start) / 2 + t**2 * ((start + end) / 2 - middle)


def _sample_ellipse(centre: complex, half_width: float, half_height: float) -> np.ndarray:
    angles = np.linspace(0, 2 * np.pi, 24)
    return centre + half_width * np.cos(angles) + 1j * half_height * np.sin(angles)


def _generate_spine(
    stage: int, rng: np.random.Generator
) -> tuple[np.ndarray, list[tuple[float, np.ndarray]]]:
    """Return the 19 landmarks, and the outlines of C1 to C5 with their densities."""
    maturity = stage - 1 + rng.normal(0, 0.3)  # neighbouring stages overlap, as in real data

    def interpolate_stage(values: np.ndarray) -> float:
        return float(np.interp(maturity, np.arange(6), values))

    width = interpolate_stage(WIDTH_MM) * rng.normal(1, 0.04)
    curvature = rng.normal(-0.04, 0.04)
    points: dict[str, complex] = {}
    bones = []
    position, rotation = 0j, 1 + 0j
    for number, concavity in enumerate(CONCAVITY, start=2):
        ratio = 1.3 if number == 2 else interpolate_stage(HEIGHT_RATIO) + rng.normal(0, 0.04)
        taper = interpolate_stage(TAPER_RATIO) + rng.normal(0, 0.04)
        back_height = 2 * width * ratio / (1 + taper)
        depth = width / 2 * np.tan(np.radians(interpolate_stage(concavity) + rng.normal(0, 2)))
        half_width = width / 2 * rng.normal(1, 0.02)
        local = {"lp": -half_width + 0j, "la": half_width + 0j, "ld": -1j * depth}
        local["up"] = -0.96 * half_width - 1j * back_height
        local["ua"] = 0.92 * half_width - 1j * back_height * taper
        local["um"] = (local["up"] + local["ua"]) / 2 + 0.3j
        local["pm"] = (local["up"] + local["lp"]) / 2 + 0.4
        local["am"] = (local["ua"] + local["la"]) / 2 - 0.6
        if number > 2:
            rotation *= np.exp(1j * curvature)
            position += 1j * rotation * (back_height + rng.normal(3.6 - 0.15 * maturity, 0.25))
        top = _sample_parabola(local["up"], local["um"], local["ua"])
        if number == 2:  # the dens
            top = _sample_parabola(local["up"] + 2, -1j * (back_height + 14) + 1, local["ua"] - 1)
            bones += [(0.24, _sample_ellipse(*ellipse)) for ellipse in ATLAS_ELLIPSES]
        sides = [("ua", "am", "la"), ("la", "ld", "lp"), ("lp", "pm", "up")]
        borders = [_sample_parabola(*(local[name] for name in side)) for side in sides]
        body = np.concatenate([top, *borders])
        facet = _sample_ellipse(0, 5.5, 0.42 * back_height) * np.exp(0.5j)
        facet = facet - half_width - 5.5 - 0.4j * back_height
        process = _sample_ellipse(0, 8, 5 if number == 2 else 2.6) * np.exp(-0.3j) - half_width - 17
        for density, outline in ((0.3, body), (0.18, facet), (0.16, process)):
            bones.append((density, position + rotation * outline))
        prefix = {"C2lp": "C2p", "C2ld": "C2d", "C2la": "C2a"}
        for side, point in local.items():
            points[prefix.get(f"C{number}{side}", f"C{number}{side}")] = position + rotation * point
    origin = (points["C3pm"] + points["C3am"]) / 2
    landmarks = np.array([points[name] for name in NAMES_19]) - origin
    return landmarks, [(density, outline - origin) for density, outline in bones]


@dataclass(frozen=True, eq=False)
class Phantom:
    """One synthetic head on a device. Its outlines are (density, x + iy in pixels)."""

    device: Device
    #: (19, 2)
    points: np.ndarray
    outlines: list[tuple[float, np.ndarray]]
    seed: int

    def render(self) -> np.ndarray:
        """Render the film as uint8 (rows, columns), with bone bright."""
        device, supersampling = self.device, 3
        rows, columns = device.shape
        density = np.full(device.shape, 0.06)
        for weight, outline in self.outlines:
            corners = as_points(outline) + 0.5
            low = np.clip(np.floor(corners.min(axis=0)), 0, [columns, rows]).astype(int)
            high = np.clip(np.ceil(corners.max(axis=0)), 0, [columns, rows]).astype(int)
            if (high > low).all():
                mask = Image.new("L", tuple((supersampling * (high - low)).tolist()))
                polygon = (supersampling * (corners - low)).ravel().tolist()
                ImageDraw.Draw(mask).polygon(polygon, fill=200, outline=255)
                coverage = np.asarray(mask.reduce(supersampling)) / 200
                density[low[1] : high[1], low[0] : high[0]] += weight * coverage
        rng = np.random.default_rng(self.seed)
        for cell_count, strength in ((4, 0.08), (60, 0.05)):  # uneven exposure, then texture
            gain = rng.normal(1, strength, (cell_count, cell_count))
            field = Image.fromarray(gain.astype(np.float32))
            density *= np.asarray(field.resize((columns, rows), Image.Resampling.BICUBIC))
        grey = gaussian_filter(density, device.blur).clip(0, 1) ** device.gamma
        grey += rng.normal(0, device.noise, device.shape)
        return np.rint(255 * grey.clip(0, 1)).astype(np.uint8)


def generate_phantom(stage: int, rng: np.random.Generator, device: Device = DEVICES[0]) -> Phantom:
    """Generate a head of random size and tilt.

    Args:
        stage: The CVM stage, 1 to 6.
        rng: The source of all variation.
        device: The device that frames the head.

    Returns:
        The phantom, not yet rendered.

    Raises:
        ValueError: `stage` is not 1 to 6.
    """
    if stage not in range(1, 7):
        raise ValueError(f"stage must be from 1 to 6, got {stage}")
    landmarks, bones = _generate_spine(stage, rng)
    tilt = np.exp(1j * rng.normal(0.13, 0.07))
    size = 0.93 + 0.02 * stage
    head = []
    for density, text in HEAD_OUTLINES:
        knots = np.array(text.split(), complex)
        knots += rng.normal(0, 0.8, (len(knots), 2)) @ [1, 1j]
        head.append((density, size * _interpolate_closed_curve(knots)))
    teeth = [complex(x, y + x / 9) for x in range(50, 92, 7) for y in (-36, -26)]
    head += [(0.3, size * _sample_ellipse(tooth, 3.2, 5.5)) for tooth in teeth]
    scale = rng.normal(1, 0.04) * np.exp(1j * rng.normal(0, 0.04)) / device.mm_per_pixel
    centre = complex(device.neck.real * device.shape[1], device.neck.imag * device.shape[0])
    centre += complex(*rng.uniform(-0.03, 0.03, 2)) * device.shape[0]
    outlines = head + [(density, tilt * outline) for density, outline in bones]
    return Phantom(
        device,
        as_points(centre + scale * tilt * landmarks),
        [(density, centre + scale * outline) for density, outline in outlines],
        seed=int(rng.integers(2**32)),
    )


def draw_phantom(
    stage: int, *, seed: int = 0, close_up: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Generate and render one synthetic film.

    Args:
        stage: The CVM stage, 1 to 6.
        seed: The seed of the anatomy and the noise.
        close_up: Whether to show only the neck.

    Returns:
        The uint8 image (rows, columns), and its landmarks (19, 2) in pixels.

    Raises:
        ValueError: `stage` is not 1 to 6.
    """
    device = CLOSE_UP if close_up else DEVICES[0]
    phantom = generate_phantom(stage, np.random.default_rng(seed), device)
    return phantom.render(), phantom.points


def phantom_cohort(
    case_count: int,
    directory: Path | None = None,
    *,
    name: str = "phantom",
    seed: int = 0,
    close_up: bool = False,
) -> Cohort:
    """Generate a synthetic cohort whose cases cycle through the six stages.

    Args:
        case_count: The number of cases. A larger cohort starts with the cases of a smaller one.
        directory: Where to write the films as PNG, keeping existing ones. None gives no films.
        name: The cohort's name, which also seeds it.
        seed: The seed.
        close_up: Whether the films show only the neck.

    Returns:
        The cohort, with exact landmarks, ages, sexes and devices.
    """
    rows, points = {}, []
    for index in range(case_count):
        rng = np.random.default_rng([seed, zlib.crc32(name.encode()), index])
        stage, sex = index % 6 + 1, "FM"[index // 6 % 2]
        device = CLOSE_UP if close_up else DEVICES[rng.integers(len(DEVICES))]
        phantom = generate_phantom(stage, rng, device)
        case = f"{name}-{index + 1:04}"
        image = None
        if directory is not None:
            image = directory / f"{case}.png"
            if not image.exists():
                directory.mkdir(parents=True, exist_ok=True)
                Image.fromarray(phantom.render()).save(png := io.BytesIO(), "PNG", compress_level=1)
                replace_file(image, png.getvalue(), sync=False)
        points.append(phantom.points)
        rows[case] = {
            "patient": case,
            "image": image,
            "stage": stage,
            "age": round(AGE_YEARS[stage - 1] + 1.5 * (sex == "M") + rng.normal(0, 1), 1),
            "sex": sex,
            "device": device.name,
            "split": "test" if index // 6 % 4 == 3 else "train",
            "mm_per_pixel": device.mm_per_pixel,
        }
    cases = pd.DataFrame.from_dict(rows, orient="index")
    return Cohort(name, cases, np.array(points), synthetic=True)
