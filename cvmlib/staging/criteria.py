"""The CVM method in a clinician's words: what a neck shows, and what each stage requires and means.

The stages are those of Baccetti, Franchi and McNamara, Seminars in Orthodontics 11 (2005). The
method gives no numbers, so the limits between the words are ours. They never decide the stage.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product

#: Degrees of concavity below which a lower border is flat, and from which it is concave.
#: On a border 14 mm long, 10 degrees is a notch about 1 mm deep.
FLAT_DEGREES, CONCAVE_DEGREES = 7, 10
#: A body is a trapezoid if its front is lower than this share of its back.
TRAPEZOID_RATIO = 0.8
#: It is a square if its height is within this share of its width.
SQUARE_TOLERANCE = 0.05
#: A ratio this near to a limit could lie on either side: landmarks err by about 4% of a width.
RATIO_MARGIN = 0.04
TRAPEZOID, WIDE, SQUARE, TALL = "trapezoid", "horizontal rectangle", "square", "vertical rectangle"
#: For each stage: its bodies in words, the shapes that they may have, and one that must be there.
BODY_RULES = {
    "CS1": ("both trapezoid", {TRAPEZOID}, None),
    "CS2": ("both trapezoid", {TRAPEZOID}, None),
    "CS3": ("trapezoid or horizontal rectangle", {TRAPEZOID, WIDE}, None),
    "CS4": ("both horizontal rectangles", {WIDE}, None),
    "CS5": ("at least one square, and none vertical", {WIDE, SQUARE}, SQUARE),
    "CS6": ("at least one vertical; if not both, the other square", {SQUARE, TALL}, TALL),
}
#: From this age in years a patient counts as an adult, for whom a stage gives no timing of growth.
ADULT_AGE = 18
#: What a range says of the mandible's growth peak, which lies between CS3 and CS4.
GROWTH_TIMINGS = {
    ("CS1", "CS1"): "is about two years away or more",
    ("CS1", "CS2"): "is about a year away or more",
    ("CS1", "CS3"): "is still to come, perhaps within the year",
    ("CS2", "CS2"): "is about a year away",
    ("CS2", "CS3"): "is about a year away or less",
    ("CS3", "CS3"): "is expected within the year",
    ("CS3", "CS4"): "is near, and may be still to come or already past",
    ("CS4", "CS4"): "probably came in the last one to two years",
    ("CS4", "CS5"): "has passed, perhaps only in the last one to two years",
    ("CS4", "CS6"): "has passed, but this film cannot tell how long ago",
    ("CS5", "CS5"): "ended a year or more ago",
    ("CS5", "CS6"): "ended a year or more ago",
    ("CS6", "CS6"): "ended two years or more ago",
}


def describe_growth(first: str, last: str) -> str:
    """Return what holds of a growing patient's peak for every stage from `first` to `last`."""
    undecided = "may be still to come or already past, and this film cannot tell which"
    timing = GROWTH_TIMINGS.get((first, last), undecided)
    return f"in a growing patient, the growth peak {timing}"


def _classify_border(degrees: float) -> str:
    if degrees < FLAT_DEGREES:
        return "flat"
    return "slightly concave" if degrees < CONCAVE_DEGREES else "concave"


def _classify_body(height_width: float, front_back: float) -> str:
    if height_width > 1 + SQUARE_TOLERANCE:
        return TALL
    if height_width >= 1 - SQUARE_TOLERANCE:
        return SQUARE
    return TRAPEZOID if front_back < TRAPEZOID_RATIO else WIDE


@dataclass(frozen=True)
class Criterion:
    """One feature that a reader looks at.

    Attributes:
        feature: Its name.
        observed: What the film shows.
        required: What the stage requires.
        verdict: "met", "borderline" or "unmet".
    """

    feature: str
    observed: str
    required: str
    verdict: str


def _evaluate_bodies(measurements: Mapping[str, float], stage: str) -> Criterion:
    description, allowed_shapes, required_shape = BODY_RULES[stage]

    def satisfies_rule(*shapes: str) -> bool:
        return set(shapes) <= allowed_shapes and required_shape in (None, *shapes)

    ratios = [
        (measurements[f"{vertebra}_height_width"], measurements[f"{vertebra}_front_back"])
        for vertebra in ("C3", "C4")
    ]
    c3, c4 = (_classify_body(*pair) for pair in ratios)
    errors = list(product((-RATIO_MARGIN, RATIO_MARGIN), repeat=2))
    nearby_shapes = [
        {
            _classify_body(height + height_error, taper + taper_error)
            for height_error, taper_error in errors
        }
        for height, taper in ratios
    ]
    is_borderline = any(satisfies_rule(*shapes) for shapes in product(*nearby_shapes))
    verdict = "met" if satisfies_rule(c3, c4) else "borderline" if is_borderline else "unmet"
    return Criterion("Bodies", f"C3 {c3}, C4 {c4}", description, verdict)


def _evaluate_border(measurements: Mapping[str, float], vertebra: str, required: str) -> Criterion:
    observed = _classify_border(measurements[f"{vertebra}_concavity"])
    verdict = "met" if observed == required else "borderline" if "slightly" in observed else "unmet"
    return Criterion(f"{vertebra} lower border", observed, required, verdict)


def evaluate_criteria(measurements: Mapping[str, float], stage: str) -> list[Criterion]:
    """Compare a neck with what one stage requires.

    Args:
        measurements: As `Staging.measurements`.
        stage: "CS1" to "CS6".

    Returns:
        The lower borders of C2, C3 and C4, and then the bodies.
    """
    borders = [
        _evaluate_border(measurements, vertebra, "concave" if stage >= first_stage else "flat")
        for vertebra, first_stage in (("C2", "CS2"), ("C3", "CS3"), ("C4", "CS4"))
    ]
    return [*borders, _evaluate_bodies(measurements, stage)]
