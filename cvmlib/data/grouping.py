"""The public cohorts' duplicate groups."""

from dataclasses import replace

import numpy as np
import pandas as pd

from cvmlib.data.cohort import Cohort
from cvmlib.data.duplicates import compute_fingerprint, group_copies, group_skulls, join_groups
from cvmlib.data.images import read_film
from cvmlib.data.public import read_skull_landmarks
from cvmlib.parallel import map_films


def group_duplicates(cohort: Cohort, *, skulls: bool = False) -> Cohort:
    """Group a cohort's duplicate films.

    Args:
        cohort: Cases that all have a film.
        skulls: Whether to match recropped films too, by Aariz's skull landmarks.

    Returns:
        The cohort with the columns `film`, shared by copies, and `group`, shared by all matches.
        Each holds the id of the first such case.

    Raises:
        InputError: A film cannot be read.
    """
    images, ids = cohort.cases["image"].tolist(), cohort.cases.index.to_numpy()
    fingerprints = list(
        map_films(lambda image: compute_fingerprint(read_film(image).pixels), images)
    )
    labellings = [group_copies(np.stack(fingerprints))]
    if skulls:
        landmarks = pd.DataFrame([read_skull_landmarks(image) for image in images])
        labellings.append(group_skulls(landmarks.to_numpy(complex)))
    film, group = ids[join_groups(labellings[0])], ids[join_groups(*labellings)]
    return replace(cohort, cases=cohort.cases.assign(film=film, group=group))
