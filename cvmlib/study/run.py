"""A run: the settings that its studies share, and the paths of their files."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field

from cvmlib.errors import InputError
from cvmlib.study import paths
from cvmlib.study.params import read_profile, read_study_titles, read_yaml

BUILT_IN = ("public", "phantom")
PUBLISHED = "public-full"
#: In a study's directory: how its results came about.
RECORD = "train/record.json"


class Run(BaseModel):
    """The `run` and `compute` sections of params.yaml.

    The pipeline's stages write under `results`. A study that is opened by hand writes under
    `studies/` in the run's private directory, and never replaces the pipeline's results.

    Attributes:
        cohort: "public", "phantom", or the path of a cohort's table or directory.
        profile: The profile that the studies' parameters come from.
        name: The run's directory under runs/ and reports/.
        output: Where results go, if not to the run's own directory.
        params_file: The params.yaml with the studies' parameters, if the run has one.
        pipeline: Whether this is a stage of the pipeline.
        seed: Seeds the folds and the first training.
        seeds: How many times each `main` model, and each variant of a central claim, is trained.
        folds: The number of folds.
        region: Which detector's crops the image models read.
        films: The 470 Aariz films of the published figures, or all that are present.
        phantoms: The size of the phantom cohort.
        rater: The reference rater's column in a cohort with several; the first by default.
        columns: The headings of a cohort's table by role, where they need naming.
        galleries: Whether the pages show private things: radiographs, and results by age or sex.
        jobs: Local worker processes; -1 chooses the number.
        scheduler: A Dask scheduler's address, to send the fits there instead.
    """

    model_config = ConfigDict(extra="forbid", frozen=True)

    cohort: str = "public"
    profile: str = "quick"
    name: str = Field(default="notebook", pattern=r"^\w[\w.-]*$")
    output: str | None = None
    params_file: str | None = None
    pipeline: bool = False
    seed: int = 0
    seeds: int = Field(default=1, ge=1)
    folds: int = Field(default=5, ge=2)
    region: Literal["locator", "acf"] = "locator"
    films: Literal["published", "all"] = "published"
    phantoms: int = 240
    rater: str | None = None
    columns: dict[str, str] | None = None
    galleries: bool = False
    jobs: int = -1
    scheduler: str | None = None

    @classmethod
    def from_file(cls, file: Path) -> Self:
        """Read the run that a params.yaml describes."""
        params = read_yaml(file)
        output = str(file.parent / params["paths"]["results"])
        return cls(
            **params["run"], **params.get("compute", {}), output=output, params_file=str(file)
        )

    @classmethod
    def open(cls, run: Run | Mapping[str, Any] | str) -> Run:
        """Open a run by its settings or its name.

        A name such as "phantom-smoke", of a built-in cohort and a profile, need not exist yet.

        Raises:
            InputError: If there is no run or profile of that name.
        """
        if not isinstance(run, str):
            return run if isinstance(run, Run) else cls(**run)
        existing = find_runs()
        if run in existing:
            return existing[run]
        cohort, _, profile = run.partition("-")
        if cohort not in BUILT_IN:
            raise InputError(f"there is no run {run!r}; there are: {', '.join(existing)}")
        params = read_profile(profile)
        return cls(**params["run"] | params["compute"] | {"name": run, "cohort": cohort})

    @property
    def all_seeds(self) -> range:
        """The seed of each training. The folds stay those of the first."""
        return range(self.seed, self.seed + self.seeds)

    @property
    def is_complete(self) -> bool:
        """Whether the profile's schedules are long enough for a verdict on a paper."""
        return self.profile in ("full", "paper")

    @property
    def shows_demographics(self) -> bool:
        """Whether results may show ages and sexes: never on a publishable page of real cases."""
        return not self.pipeline or self.galleries or self.cohort == "phantom"

    @property
    def fit_settings(self) -> dict[str, Any]:
        """The settings that studies must share to be compared."""
        return self.model_dump(include={"seed", "seeds", "folds", "region"})

    @property
    def directory(self) -> Path:
        """The run's private directory, which git ignores."""
        return paths.ROOT / "runs" / self.name

    @property
    def cache(self) -> Path:
        """The directory of finished fits and prepared crops."""
        return self.directory / "cache"

    @property
    def results(self) -> Path:
        """The pipeline's publishable results: a page and a directory for each study."""
        return paths.ROOT / self.output if self.output else self.directory / "report"

    def read_parameters(self, study: str) -> dict[str, Any]:
        """Read a study's section of the run's params.yaml, or else of its profile."""
        if self.params_file:
            return read_yaml(Path(self.params_file)).get(study) or {}
        return read_profile(self.profile).get(study) or {}

    def get_results_directory(self, study: str, *, by_hand: bool) -> Path:
        """Get the directory of a study's results: the pipeline's, or those of work by hand."""
        return self.directory / "studies" / study if by_hand else self.results / study

    def get_private_directory(self, study: str, *, by_hand: bool) -> Path:
        """Get the directory of a study's fitted models, and of all else that is not published."""
        return self.directory / ("studies" if by_hand else "models") / study

    def is_only_by_hand(self, study: str) -> bool:
        """Tell whether a study's plain name means work by hand, as the pipeline has no result."""
        return not self.pipeline and not (self.results / study / RECORD).exists()

    def get_notebook_copy(self, study: str) -> Path:
        """Get the path of a study's published report notebook, with its outputs."""
        directory = self.results if study == "comparison" else self.results / "notebooks"
        return directory / study / "report.ipynb"

    def list_trained(self, *, by_hand: bool) -> list[str]:
        """List the studies that have predictions: the pipeline's methods, or the work by hand."""
        if by_hand:
            names = sorted(file.parent.name for file in self.directory.glob("studies/*/cases.csv"))
        else:
            names = list(read_study_titles())
        directories = {name: self.get_results_directory(name, by_hand=by_hand) for name in names}
        return [name for name in names if (directories[name] / "predictions.csv").exists()]


def find_runs(unreadable: list[Path] | None = None) -> dict[str, Run]:
    """Find the runs that exist.

    Args:
        unreadable: Receives the files of settings that cannot be parsed.

    Returns:
        The runs, sorted by name, with the published one last.
    """
    runs = {}
    # A run that was only ever given as settings to a Study has the run.yaml that this wrote.
    for pattern in ("runs/*/run.yaml", "runs/*/params.yaml", "params.yaml"):
        for file in paths.ROOT.glob(pattern):
            try:
                run = Run(**read_yaml(file)) if file.name == "run.yaml" else Run.from_file(file)
                runs[run.name] = run
            except InputError, KeyError, TypeError, ValueError:
                if unreadable is not None:
                    unreadable.append(file)
    return {name: runs[name] for name in sorted(runs, key=lambda name: (name == PUBLISHED, name))}
