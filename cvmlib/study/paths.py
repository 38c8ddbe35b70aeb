"""Where the pipeline's definitions are, and where data and runs are kept."""

from pathlib import Path

from platformdirs import user_data_path

_PACKAGE = Path(__file__).resolve().parents[1]
_IS_INSTALLED = (_PACKAGE / "definitions").is_dir()  # only a wheel has that directory

#: Holds params.yaml and profiles/.
DEFINITIONS = _PACKAGE / "definitions" if _IS_INSTALLED else _PACKAGE.parent
#: Holds data/, runs/ and reports/: the checkout, or the user's data directory for an installation.
ROOT = user_data_path("cvmlib") if _IS_INSTALLED else _PACKAGE.parent
