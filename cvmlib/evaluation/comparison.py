"""Several variants side by side: their metrics, and their paired differences."""

from collections.abc import Mapping, Sequence

import pandas as pd

from cvmlib.evaluation.answers import Answers
from cvmlib.evaluation.landmarks import LandmarkErrors
from cvmlib.evaluation.significance import correct_holm


def tabulate_metrics(
    entries: Mapping[str, Answers | LandmarkErrors], metrics: Sequence[str]
) -> pd.DataFrame:
    """Estimate each variant's metrics.

    Returns:
        A row a variant, with `cases`, `seeds`, `unanswered`, and an Estimate for each metric.
    """
    rows = []
    for entry in entries.values():
        counts = [len(entry), 1 + len(entry.repeats), entry.unanswered_count]
        rows.append([*counts, *map(entry.estimate, metrics)])
    return pd.DataFrame(rows, list(entries), ["cases", "seeds", "unanswered", *metrics])


def tabulate_differences[Entry: (Answers, LandmarkErrors)](
    pairs: Mapping[str, tuple[Entry, Entry]], metric: str
) -> pd.DataFrame:
    """Test one family of pairs.

    Returns:
        A row a pair, with the Estimate `difference`, first minus second, and a Holm-corrected `p`.
    """
    differences = [first.compare(second, metric) for first, second in pairs.values()]
    columns = {
        "difference": [difference.estimate for difference in differences],
        "p": correct_holm([difference.p for difference in differences]),
    }
    return pd.DataFrame(columns, list(pairs))
