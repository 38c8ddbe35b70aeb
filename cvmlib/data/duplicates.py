"""Detection of duplicate films, and the groups that folds keep together."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from PIL import Image
from scipy.ndimage import gaussian_filter
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

FINGERPRINT_SIDE = 64
#: Two films are copies above this fingerprint correlation. On Aariz, copies reach 0.99 and
#: different films stay under 0.8.
MIN_COPY_CORRELATION = 0.9
#: A pair's full fingerprints are compared above this correlation of their random projections.
MIN_SKETCH_CORRELATION = 0.8
#: Two Aariz films show the same head below this Procrustes distance between skull landmarks.
MAX_SKULL_DISTANCE = 0.037


def compute_fingerprint(pixels: np.ndarray) -> np.ndarray:
    """Compute a map of fine detail that is robust to size, exposure and compression.

    Args:
        pixels: uint8 (rows, columns).

    Returns:
        int8 (64, 64).
    """
    thumbnail = Image.fromarray(pixels).resize(
        (FINGERPRINT_SIDE, FINGERPRINT_SIDE), Image.Resampling.BOX
    )
    grey = np.asarray(thumbnail, np.float32)
    detail = grey - gaussian_filter(grey, 1)
    # Local contrast normalisation stops the rulers and edges that all films share from dominating.
    detail /= gaussian_filter(abs(detail), 3) + 0.5
    return np.rint(16 * detail).clip(-127, 127).astype(np.int8)


def _normalize_rows(rows: np.ndarray) -> np.ndarray:
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True).clip(1e-9)


def _find_similar_pairs(first: np.ndarray, second: np.ndarray, threshold: float) -> np.ndarray:
    """Return the index pairs i < j of unit rows with an |inner product| above `threshold`."""
    pairs = [np.empty((0, 2), int)]
    for start in range(0, len(first), 512):
        is_similar = abs(first[start : start + 512] @ second[start:].conj().T) > threshold
        pairs.append(np.argwhere(np.triu(is_similar, 1)) + start)
    return np.concatenate(pairs)


def _label_components(node_count: int, pairs: ArrayLike) -> np.ndarray:
    edges = np.asarray(pairs, int).reshape(-1, 2).T
    graph = coo_array((np.ones(edges.shape[1]), tuple(edges)), shape=(node_count, node_count))
    return connected_components(graph, directed=False)[1]


def group_copies(fingerprints: np.ndarray) -> np.ndarray:
    """Group the copies of each film, including mirrored and negative ones.

    Random projections propose the pairs, so only a few full fingerprints are compared.

    Args:
        fingerprints: (films, 64, 64).

    Returns:
        An integer label per film, shared by copies.
    """
    projection = np.random.default_rng(0).standard_normal((FINGERPRINT_SIDE**2, 128), np.float32)
    maps = np.asarray(fingerprints).reshape(-1, FINGERPRINT_SIDE, FINGERPRINT_SIDE)

    def compute_sketches(views: np.ndarray) -> np.ndarray:
        batches = np.array_split(views.reshape(-1, FINGERPRINT_SIDE**2), len(views) // 512 + 1)
        return _normalize_rows(np.concatenate([batch @ projection for batch in batches]))

    sketches = compute_sketches(maps)
    copies = []
    for views in (maps, maps[..., ::-1]):
        for i, j in _find_similar_pairs(sketches, compute_sketches(views), MIN_SKETCH_CORRELATION):
            pair = _normalize_rows(np.array([maps[i].ravel(), views[j].ravel()], np.float32))
            if abs(pair[0] @ pair[1]) > MIN_COPY_CORRELATION:
                copies.append((i, j))
    return _label_components(len(maps), copies)


def group_skulls(skulls: np.ndarray) -> np.ndarray:
    """Group films by skull shape, which detects a recropped film that fingerprints miss.

    Args:
        skulls: Landmarks (films, points) as x + iy. A row with NaN matches nothing.

    Returns:
        An integer label per film, shared by equal shapes.
    """
    shapes = _normalize_rows(np.nan_to_num(skulls - skulls.mean(axis=1, keepdims=True)))
    pairs = _find_similar_pairs(shapes, shapes, np.sqrt(1 - MAX_SKULL_DISTANCE**2))
    return _label_components(len(shapes), pairs)


def join_groups(*labellings: ArrayLike) -> np.ndarray:
    """Merge groupings transitively.

    Args:
        *labellings: Each has one label per case. A missing label links nothing.

    Returns:
        For each case, the index of the first case that a chain of shared labels links it to.
    """
    pairs = []
    for labels in labellings:
        codes = pd.Series(labels).factorize()[0]
        indices = pd.Series(np.arange(len(codes)))
        pairs.append(np.c_[indices, indices.groupby(codes).transform("first")][codes >= 0])
    components = _label_components(len(codes), np.concatenate(pairs))
    return np.unique(components, return_index=True)[1][components]
