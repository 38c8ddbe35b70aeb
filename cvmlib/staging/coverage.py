"""How often a plausible range holds an expert's stage."""

#: By a range's first and last stage number: how many of the shipped model's out-of-fold ranges held
#: the expert's stage, and how many there were. From reports/public-full/shape_stager/ranges.csv.
SHIPPED_COVERAGE = {
    (1, 1): (4, 4),
    (1, 2): (12, 15),
    (1, 3): (2, 2),
    (2, 2): (1, 1),
    (2, 3): (13, 18),
    (2, 4): (5, 6),
    (3, 4): (22, 27),
    (3, 5): (3, 3),
    (4, 4): (20, 24),
    (4, 5): (128, 141),
    (5, 5): (3, 7),
    (5, 6): (182, 191),
    (6, 6): (22, 28),
}


def describe_coverage(first: int, last: int, *, is_measured: bool) -> str:
    """Say how far a range can be trusted.

    Ranges of one width differ by stage, so the count for the same stages is given too.

    Args:
        first, last: The range's stages, from 1 to 6.
        is_measured: Whether the shipped model gave it from its own landmarks, so that
            SHIPPED_COVERAGE applies.
    """
    counts = [
        count for ends, count in SHIPPED_COVERAGE.items() if ends[1] - ends[0] == last - first
    ]
    if not is_measured or not counts:
        return "an expert's stage can lie outside it; how often was not measured for such a result"
    hit_count, range_count = map(sum, zip(*counts, strict=True))
    width = "one stage" if first == last else f"{last - first + 1} stages"
    text = (
        f"in cross-validation, ranges of {width} held the expert's stage for "
        f"{hit_count} of {range_count} films ({hit_count / range_count:.0%})"
    )
    if (first, last) in SHIPPED_COVERAGE:
        text += ", and this range for {} of {}".format(*SHIPPED_COVERAGE[first, last])
    return text
