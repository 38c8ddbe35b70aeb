"""The names and numbers of the result files, formatted for a reader."""

COHORT_TITLES = {
    "aariz": "Aariz films",
    "aariz-crops": "Aariz neck crops",
    "aariz-test": "Aariz's test split",
    "cvm900": "CVM-900 landmarks",
    "isbi2015": "ISBI 2015 films",
    "clinic": "Your films",
    "clinic-shapes": "Your landmarks",
    "clinic-marked": "Your marked films",
    "clinic-test": "Your test split",
    "phantom": "Phantom films",
    "phantom-shapes": "Phantom landmarks",
    "phantom-marked": "Marked phantom films",
    "phantom-crops": "Phantom neck crops",
}


def format_cohort(label: str) -> str:
    """Format a cohort's name, or a label that begins with one and a comma."""
    name, comma, rest = label.partition(",")
    return COHORT_TITLES.get(name, name) + comma + rest


def format_duration(seconds: float) -> str:
    """Format a duration in seconds, minutes or hours."""
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"
