"""One look for every figure: a colour-blind safe palette, and fixed colours by class."""

import seaborn as sns

from cvmlib.anatomy.stages import FIVE, SIX, STAGE_COLOURS, THREE

PALETTE = [sns.color_palette("colorblind").as_hex()[i] for i in (0, 1, 2, 3, 4, 5, 9, 7, 6, 8)]
INK, GREY = "#1d2733", "#8a94a0"

_STAGES = tuple(STAGE_COLOURS.values())
CLASS_COLOURS = {
    **dict(zip(SIX.classes, _STAGES, strict=True)),
    **dict(zip(FIVE.classes, _STAGES[1:], strict=True)),
    **dict(zip(THREE.classes, _STAGES[1::2], strict=True)),
}


def use_theme() -> None:
    """Make the theme Matplotlib's default."""
    settings = {
        "figure.figsize": (6.5, 3.6),
        "figure.constrained_layout.use": True,
        "font.sans-serif": ["Arial", "Liberation Sans", "Helvetica", "DejaVu Sans"],
        "axes.spines.top": False,
        "axes.spines.right": False,
        "legend.frameon": False,
        "image.cmap": "gray",
        "savefig.bbox": "tight",
        "svg.fonttype": "none",  # text stays text
        "svg.hashsalt": "cvmlib",  # the same figure gives the same bytes
    }
    sns.set_theme("paper", "ticks", PALETTE, font_scale=1.15, rc=settings)
