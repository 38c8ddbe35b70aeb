"""Recognising a model's training films, by hashes that are too short to hold a picture.

A film has two. That of the whole picture is the same for every model, and survives renaming,
resizing and recompression. That of the located neck survives cropping and turning too.
A case with no film has one, of its landmarks as written.
"""

import hashlib
from collections.abc import Iterable
from functools import cache
from pathlib import Path

import numpy as np

from cvmlib.anatomy.landmarks import NAMES
from cvmlib.data.duplicates import FINGERPRINT_SIDE, compute_fingerprint
from cvmlib.data.images import Source, read_film
from cvmlib.errors import InputError
from cvmlib.staging.stager import Stager

#: A model directory's list of those films: a kind and a hash on each line.
FILE_NAME = "films.txt"
BITS = 256
#: The most bits in which the hashes of one film may differ. Those of different public films differ
#: in 50 or more, and those of their necks in 88 or more.
TOLERANCES = {"film": 36, "neck": 72, "landmarks": 0}

Hashes = dict[str, np.ndarray]


@cache
def _get_projection() -> np.ndarray:
    random = np.random.RandomState(0)  # unlike a Generator's, its stream is fixed for all time
    return 2 * random.randint(2, size=(FINGERPRINT_SIDE**2, BITS)).astype(np.float32) - 1


def _compute_hash(values: np.ndarray) -> np.ndarray:
    """Return the sign of each random projection of a fingerprint, as BITS / 8 bytes."""
    return np.packbits(values.ravel().astype(np.float32) @ _get_projection() > 0)


def compute_film_hashes(whole: np.ndarray, crop: np.ndarray | None = None) -> Hashes:
    """Hash a decoded film.

    Args:
        whole: The `compute_fingerprint` of its pixels.
        crop: Its upright neck crop; None if it is refused.

    Returns:
        BITS / 8 bytes for each kind.
    """
    if crop is None:
        return {"film": _compute_hash(whole)}
    top, left = (round(0.18 * side) for side in crop.shape)
    return {
        "film": _compute_hash(whole),
        "neck": _compute_hash(compute_fingerprint(crop[top:-top, left:-left])),
    }


def compute_file_hashes(film: Source, stager: Stager) -> Hashes:
    """Read a film, locate its neck with `stager`, and return its `compute_film_hashes`."""
    pixels = read_film(film).pixels
    return compute_film_hashes(compute_fingerprint(pixels), stager.stage(pixels).crop)


def compute_landmark_hashes(points: np.ndarray) -> Hashes:
    """Hash the points (13 or 19, 2) of a case that has no film."""
    digest = hashlib.sha256(str(points[: len(NAMES)].round(2).tolist()).encode()).digest()
    return {"landmarks": np.frombuffer(digest, np.uint8)}


def encode_hash_list(films: Iterable[Hashes]) -> bytes:
    """Return the contents of FILE_NAME for the films."""
    lines = {f"{kind} {value.tobytes().hex()}\n" for film in films for kind, value in film.items()}
    return "".join(sorted(lines)).encode()


def get_model_files(stager: Stager, learnt: Iterable[Hashes]) -> dict[str, bytes]:
    """Return a model directory's files by name, with the list of its training cases' hashes."""
    return stager.get_files() | {FILE_NAME: encode_hash_list(learnt)}


def read_hash_lists(directories: Iterable[Path]) -> Hashes:
    """Read the lists in those of the directories that have one.

    Returns:
        (films, BITS / 8) bytes for each kind.

    Raises:
        InputError: A list is damaged.
    """
    listed: dict[str, list[np.ndarray]] = {kind: [] for kind in TOLERANCES}
    for file in filter(Path.exists, (directory / FILE_NAME for directory in directories)):
        try:
            for kind, text in map(str.split, file.read_text("ascii").splitlines()):
                listed[kind].append(np.frombuffer(bytes.fromhex(text), np.uint8).reshape(BITS // 8))
        except KeyError, ValueError:
            raise InputError(
                f"{file} is damaged: expected a kind and a hash on each line"
            ) from None
    return {kind: np.array(rows, np.uint8).reshape(-1, BITS // 8) for kind, rows in listed.items()}


def is_listed(film: Hashes, listed: Hashes) -> bool:
    """Return whether any of a film's hashes is within its tolerance of a listed one."""
    return any(
        (np.bitwise_count(value ^ listed[kind]).sum(axis=1) <= TOLERANCES[kind]).any()
        for kind, value in film.items()
    )
