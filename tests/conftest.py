import os
from pathlib import Path

import pytest

from cvmlib.study.paths import ROOT


@pytest.fixture(scope="session")
def isbi():
    """Real films that the locator never trained on. No radiograph may be in the repository."""
    from cvmlib.data.public import read_isbi

    for data in (ROOT / "data", Path(os.environ.get("CVM_DATA_MIRROR", ROOT / "../shared/data"))):
        if (data / "isbi2015").is_dir():
            return read_isbi(data / "isbi2015").select([3, 7, 11])
    pytest.skip("needs the ISBI 2015 films: ./run.sh data")


@pytest.fixture(scope="session")
def film(isbi):
    return isbi.cases["image"].iloc[0]


@pytest.fixture
def runs(tmp_path, monkeypatch):
    """Runs go under a scratch folder."""
    monkeypatch.setattr("cvmlib.study.paths.ROOT", tmp_path)
    return tmp_path / "runs"


@pytest.fixture(scope="session")
def phantom_films(tmp_path_factory):
    """24 synthetic films as a table of cases. No test may change it."""
    from cvmlib.data.phantom import phantom_cohort
    from cvmlib.regions.necks import locate_films
    from cvmlib.study.cases import build_case_table

    cohort = phantom_cohort(24, tmp_path_factory.mktemp("films"))
    necks, crops = locate_films(cohort, None)
    return build_case_table(cohort, necks).assign(crop=list(crops))


@pytest.fixture(scope="session")
def turned_films(phantom_films, tmp_path_factory):
    """The same as mirrored negatives, and the function that mirrors their points."""
    import numpy as np
    from PIL import Image

    folder = tmp_path_factory.mktemp("turned")
    images = [folder / path.name for path in phantom_films["image"]]
    for old, new in zip(phantom_films["image"], images, strict=True):
        Image.fromarray(~np.asarray(Image.open(old))[:, ::-1]).save(new)

    def mirror(points):
        return (phantom_films["width"].to_numpy() - 1)[:, None, None] * [1, 0] + points * [-1, 1]

    points = list(mirror(np.stack(phantom_films["landmarks"])))
    changes = {"image": images, "landmarks": points, "given": points}
    return phantom_films.assign(**changes, negative=True, mirrored=True), mirror
