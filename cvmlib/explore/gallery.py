"""The necks that one model scored, each with its landmarks and saliency."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from matplotlib import colormaps
from PIL import Image, ImageOps

from cvmlib.anatomy.landmarks import CORNERS, NAMES, OUTLINES, select_points
from cvmlib.anatomy.stages import SCHEMES
from cvmlib.data.images import read_film
from cvmlib.errors import InputError, escape_unprintable
from cvmlib.explore.run_files import RunFiles
from cvmlib.explore.tool import encode_data_url, encode_png
from cvmlib.regions.frames import Frame

CARD_SIZE = 256
NO_PREDICTION = "none"


def crop_neck(pixels: np.ndarray, frame: Frame | None, size: int) -> np.ndarray:
    """Crop a square from a film, and stretch its contrast.

    Args:
        pixels: The film, uint8 (rows, columns).
        frame: The neck's position; None for the whole film.
        size: The crop's side in pixels.

    Returns:
        uint8 (size, size).
    """
    crop = (frame or Frame.from_film_shape(pixels.shape)).crop_image(pixels, (size, size))
    return np.asarray(ImageOps.autocontrast(Image.fromarray(crop), cutoff=0.5, ignore=0))


def _format_prediction(row: pd.Series) -> str:
    """Format a row of predictions.csv as its class and that class's probability."""
    stage = row["predicted"]
    return NO_PREDICTION if pd.isna(stage) else f"{stage} ({row[stage]:.0%})"


def _render_heatmap(saliency: np.ndarray) -> str:
    values = np.nan_to_num(saliency.astype(float)).clip(0)
    values /= values.max() or 1
    rgba = colormaps["autumn_r"](values, alpha=0.55 * values, bytes=True)
    return encode_data_url(encode_png(rgba))


def _fit_frame(points: np.ndarray) -> Frame | None:
    corners = select_points(points, *CORNERS)
    if np.isnan(corners).any():
        return None
    if np.isnan(points[:3]).any():  # stacking needs no C2, whose border lies just above C3
        points = np.concatenate([corners[[0, 0, 1]], points[3:]])
    return Frame.from_landmarks(points)


@dataclass
class Card:
    """One case. Points and lengths are in pixels of a square of CARD_SIZE."""

    case: str
    predictions: dict[str, str]
    file: str = ""
    note: str = ""
    image_url: str = ""
    heatmap_url: str = ""
    heatmap_width: float = CARD_SIZE
    outlines: list[np.ndarray] = field(default_factory=list)


class Gallery:
    """The predictions of one variant of a method on one cohort.

    Args:
        files: The run's result files.
        method, variant, cohort: Their names in the run.
    """

    def __init__(self, files: RunFiles, method: str, variant: str, cohort: str) -> None:
        self.files, self.method = files, method
        rows = files.predictions[method]
        self.rows = rows[(rows["variant"] == variant) & (rows["cohort"] == cohort)]
        self.classes = next(s.classes for s in SCHEMES if self.rows["true"].iloc[0] in s.classes)
        other_methods = [name for name in files.predictions if name != method]
        self.other_rows = {name: files.get_main_rows(name, cohort) for name in other_methods}
        cohorts = filter(None, map(files.cohorts.get, files.list_source_cohorts(cohort)[::-1]))
        #: Each case's film and landmarks, as its cohort gives them.
        self.inputs = {
            case: (film, points[: len(NAMES)])
            for part in cohorts
            for (case, film), points in zip(
                part.cases["image"].items(), part.landmarks, strict=True
            )
        }
        necks = files.read_necks(cohort)
        maps, aspect = files.read_saliency(method) if variant == "main" and necks else ({}, 1.0)
        self.input_aspect: float = aspect
        self.saliency_maps = {case: maps[case] for case in self.rows.index if case in maps}

        self.landmark_source = "the cohort's own"
        self.points = {case: points for case, (_, points) in self.inputs.items()}
        self.frames: dict[str, Frame | None] = {}
        self.neck_table = necks.table if necks else pd.DataFrame(columns=["reason", "negative"])
        if necks:
            self.landmark_source = "the region study's"
            self.points = dict(zip(necks.table.index, necks.points, strict=True))
            frames = necks.get_frames(files.run.region if self.saliency_maps else "locator")
            self.frames = dict(zip(necks.table.index, frames, strict=True))
            if variant == "main" and (points := files.read_landmarks(method)):
                self.landmark_source, self.points = f"{files.titles[method]}'s own", points

    @property
    def notes(self) -> list[str]:
        """What the cards display, and the cause of anything missing."""
        notes = [f"The landmarks are {self.landmark_source}."]
        if self.files.run.cohort == "phantom":
            notes.insert(0, "These films are SYNTHETIC.")
        if self.files.cohort_error:
            notes.append(f"No films are shown: {self.files.cohort_error}")
        if not self.saliency_maps:
            notes.append(
                "Grad-CAM is kept for an image network's main model, where it was fitted: "
                "it is derived from the films, so it is not published."
            )
        return notes

    def compute_confusion_matrix(self) -> pd.DataFrame:
        """Count the cases by true class (rows) and prediction, with a column for any refused."""
        table = pd.crosstab(self.rows["true"], self.rows["predicted"].fillna(NO_PREDICTION))
        columns = [*self.classes, *table.columns.intersection([NO_PREDICTION])]
        return table.reindex(index=self.classes, columns=columns, fill_value=0)

    def list_cases(self, true: str, predicted: str) -> list[str]:
        """Return the cases of class `true` that got `predicted`, the most confident first."""
        rows = self.rows[self.rows["true"] == true]
        rows = rows[rows["predicted"].fillna(NO_PREDICTION) == predicted]
        if predicted != NO_PREDICTION:
            rows = rows.sort_values(predicted, ascending=False, kind="stable")
        return rows.index.tolist()

    def create_card(self, case: str) -> Card:
        """Return the image of `case`, its overlays, and every method's prediction."""
        titles = self.files.titles
        card = Card(case, {titles[self.method]: _format_prediction(self.rows.loc[case])})
        for method, rows in self.other_rows.items():
            if case in rows.index:
                card.predictions[titles[method]] = _format_prediction(rows.loc[case])
        points = self.points.get(case, np.full((len(NAMES), 2), np.nan))
        frame = self.frames.get(case) or _fit_frame(points)
        if frame:
            crop_points = frame.to_crop(points, (CARD_SIZE, CARD_SIZE)) + 0.5
            lines = (select_points(crop_points, *names) for names in OUTLINES)
            card.outlines = [line[np.isfinite(line).all(axis=1)].round(1) for line in lines]
        if self.frames.get(case) and case in self.saliency_maps:
            card.heatmap_url = _render_heatmap(self.saliency_maps[case])
            card.heatmap_width = CARD_SIZE * self.input_aspect
        card.note = self.neck_table["reason"].get(case, "")
        if self.inputs and case not in self.inputs:
            card.note = "this film is no longer in the cohort"
        elif self.inputs and pd.notna(film := self.inputs[case][0]):
            card.file = escape_unprintable(film.name)
            try:
                pixels = read_film(film).pixels
                pixels = ~pixels if self.neck_table["negative"].get(case) else pixels
                card.image_url = encode_data_url(encode_png(crop_neck(pixels, frame, CARD_SIZE)))
            except InputError as error:
                card.note = str(error)
        return card
