"""The shape stager, from a file to its stage."""

import os
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path

import numpy as np
from pydantic import ValidationError

from cvmlib.anatomy.plausibility import is_implausible_shape
from cvmlib.anatomy.stages import STAGES
from cvmlib.data.film import Film
from cvmlib.data.images import Source, read_film
from cvmlib.data.outputs import update_directory
from cvmlib.errors import InputError
from cvmlib.parallel import map_films
from cvmlib.regions.finder import CROP_HEIGHT, CROP_SHAPE
from cvmlib.regions.frames import Frame
from cvmlib.regions.locator import IMPLAUSIBLE_SHAPE, Locator, Neck
from cvmlib.regions.runtime import load_onnx_network
from cvmlib.staging.appearance import compute_feature_map, sample_appearance
from cvmlib.staging.result import Staging
from cvmlib.staging.scorer import Scorer

SHIPPED_MODEL_DIRECTORY = Path(__file__).parents[1] / "weights"


@cache
def _load_shipped_scorer() -> Scorer:
    return Scorer.model_validate_json((SHIPPED_MODEL_DIRECTORY / "stager.json").read_bytes())


@dataclass(frozen=True)
class Stager:
    """A model that stages films.

    Attributes:
        locator: Finds the 13 landmarks.
        appearance: The appearance network in ONNX; empty unless the model is of format 1.
        scorer: Turns the landmarks into probabilities.
    """

    locator: Locator
    appearance: bytes = field(repr=False)
    scorer: Scorer

    @cached_property
    def _is_shipped(self) -> bool:
        return self.scorer == _load_shipped_scorer()

    def get_files(self) -> dict[str, bytes]:
        """Return the contents of the model directory's files, by name."""
        scorer_json = self.scorer.model_dump_json(exclude_none=True) + "\n"
        appearance = {"appearance.onnx": self.appearance} if self.scorer.format == 1 else {}
        return self.locator.get_files() | appearance | {"stager.json": scorer_json.encode()}

    def save(self, directory: Path) -> None:
        """Write the model directory that `load_stager` reads."""
        update_directory(directory, self.get_files())

    def stage(self, source: Source) -> Staging:
        """Stage a film, without any corrections.

        Args:
            source: The film, as `read_film` takes it.

        Returns:
            The result. A bad file gives a refusal, not an error.
        """
        return self.read_and_stage(source)[0]

    def read_and_stage(self, source: Source) -> tuple[Staging, Film | None]:
        """Return the result of `stage`, and the decoded film unless it is unreadable."""
        file = os.fspath(source) if isinstance(source, str | os.PathLike) else ""
        try:
            film = read_film(source)
        except InputError as error:
            return Staging(file, reason=str(error)), None
        return self.stage_film(file, film), film

    def stage_film(self, file: str, film: Film) -> Staging:
        """Stage a decoded film. `file` is the name that the result carries."""
        neck = self.locator.locate(film.pixels)
        if neck.reason:
            result = Staging(file, reason=neck.reason, neck=neck)
        else:
            result = self.stage_neck(file, film.pixels, neck)
        grid_sizes = film.size, film.viewer_size
        return replace(result, patient_age=film.patient_age, grid_sizes=grid_sizes)

    def stage_neck(self, file: str, pixels: np.ndarray, neck: Neck) -> Staging:
        """Stage a film whose landmarks are known.

        Args:
            file: The name that the result carries.
            pixels: The film, uint8 (rows, columns).
            neck: Its 13 landmarks on `pixels`.
        """
        frame = Frame.from_landmarks(neck.points, height=CROP_HEIGHT)
        crop = frame.crop_image(~pixels if neck.negative else pixels, CROP_SHAPE)
        features = compute_feature_map(self.appearance, crop) if self.appearance else None
        unscored = Staging(file, neck=neck, frame=frame, crop=crop, features=features)
        return self.restage(unscored, neck.points)

    def restage(self, staged: Staging, points: np.ndarray) -> Staging:
        """Stage a film again with other landmarks. No network runs, so this is immediate.

        Args:
            staged: The film's result.
            points: (13, 2) as x and y on the grid of `staged.neck.points`.

        Returns:
            The new result; a refusal if the points form an impossible shape.

        Raises:
            InputError: The locator refused the film, so it has no neck crop.
        """
        if staged.frame is None:
            raise InputError(f"a refused film cannot be staged again: {staged.reason}")
        result = replace(staged, neck=replace(staged.neck, points=points), scorer=self.scorer)
        if is_implausible_shape(points):
            return replace(
                result, stage=None, reason=IMPLAUSIBLE_SHAPE, probabilities={}, range=None
            )
        appearance = None
        if staged.features is not None:
            appearance = sample_appearance(staged.features, staged.frame, points)
        probabilities = self.scorer.probabilities(points[None], appearance)
        first, last = self.scorer.ranges(probabilities)[0]
        return replace(
            result,
            stage=STAGES[self.scorer.stages(probabilities)[0]],
            reason="",
            probabilities=dict(zip(STAGES, probabilities[0].tolist(), strict=True)),
            range=(STAGES[first], STAGES[last]),
            is_shipped_model=self._is_shipped,
        )


def _read_stager(directory: Path) -> Stager:
    try:
        scorer = Scorer.model_validate_json((directory / "stager.json").read_bytes())
        locator = Locator.load(directory)
        appearance = (directory / "appearance.onnx").read_bytes() if scorer.format == 1 else None
        networks = locator.finder, locator.landmarks, appearance
        list(map_films(load_onnx_network, [network for network in networks if network is not None]))
        return Stager(locator, appearance or b"", scorer)
    except OSError as error:
        raise InputError(
            f"{directory} is no model directory: cannot read {error.filename}"
        ) from None
    except ValidationError as error:
        detail = error.errors()[0]
        hint = "; it needs a newer cvmlib" if detail["loc"] == ("format",) else ""
        message = f"{directory}/stager.json cannot be used ({detail['msg']}){hint}"
        raise InputError(message) from None
    except Exception as error:  # ONNX Runtime's errors share no base class
        raise InputError(f"a network in {directory} is damaged") from error


@cache
def _load_shipped_stager() -> Stager:
    return _read_stager(SHIPPED_MODEL_DIRECTORY)


def load_stager(directory: str | os.PathLike[str] | None = None) -> Stager:
    """Load a model.

    Args:
        directory: A model directory of format 1 or 2; None for the shipped model.

    Raises:
        InputError: A file is missing or damaged, or the format is a later one.
    """
    return _load_shipped_stager() if directory is None else _read_stager(Path(directory))
