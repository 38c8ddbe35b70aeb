"""DICOM's display pipeline (PS3.3): modality transform, VOI transform, at most one inversion."""

import numpy as np
from pydicom import Dataset

from cvmlib.data.dicom.tags import get_code, get_number, get_numbers, get_value

#: A window or LUT that leaves a smaller fraction of the pixels unsaturated is ignored.
MIN_VISIBLE_FRACTION = 0.3


def _apply_lut(
    dataset: Dataset, keyword: str, values: np.ndarray, byte_order: str
) -> np.ndarray | None:
    """Map `values` through the first LUT of the sequence `keyword`; None without a valid LUT."""
    try:
        lut = get_value(dataset, keyword)[0]
        entry_count, first_value, bit_depth = map(int, get_numbers(lut, "LUTDescriptor"))
        data = lut.LUTData
        if not isinstance(data, bytes):
            data = np.array(data).astype(f"{byte_order}u2").tobytes()
    except AttributeError, LookupError, TypeError, ValueError:
        return None
    entry_count = entry_count % 2**16 or 2**16
    # Devices store 8-bit entries in either one byte or two.
    size = 1 if bit_depth <= 8 and len(data) <= entry_count + 1 else 2
    entries = np.frombuffer(data, f"{byte_order}u{size}", min(entry_count, len(data) // size))
    if len(entries) < 0.99 * entry_count or entries.min() == entries.max():
        return None
    if first_value >= 2**15 and values.min() < 0:  # a signed number, stored as unsigned
        first_value -= 2**16
    return entries.take(np.rint(values).astype(np.int64) - first_value, mode="clip").astype(float)


def _apply_window(dataset: Dataset, values: np.ndarray) -> np.ndarray | None:
    """Map `values` to [0, 1] by the first window (PS3.3 C.11.2.1); None without a valid window."""
    centres, width = get_numbers(dataset, "WindowCenter"), get_number(dataset, "WindowWidth")
    function = get_code(dataset, "VOILUTFunction")
    if function not in ("SIGMOID", "LINEAR_EXACT"):
        centres, width = [centre - 0.5 for centre in centres], width - 1
    if not centres or width <= 0:
        return None
    offsets = (values - centres[0]) / width
    return (np.tanh(2 * offsets) + 1) / 2 if function == "SIGMOID" else (offsets + 0.5).clip(0, 1)


def compute_brightness(
    dataset: Dataset, stored: np.ndarray, levels: np.ndarray, *, byte_order: str
) -> np.ndarray:
    """Compute the brightness that a viewer gives each stored value.

    Args:
        dataset: The header with the display tags.
        stored: The stored values, (rows, columns).
        levels: The sorted distinct values of `stored`.
        byte_order: The byte order of LUT data, "<" or ">".

    Returns:
        The brightness of each of `levels`, on an arbitrary scale.
    """
    values = _apply_lut(dataset, "ModalityLUTSequence", levels, byte_order)
    if values is None:
        slope = get_number(dataset, "RescaleSlope") or 1
        values = levels * slope + get_number(dataset, "RescaleIntercept")
    sample = stored.ravel()[:: 1 + stored.size // 10_000]
    sample = sample[(sample > levels[0]) & (sample < levels[-1])]  # without background and labels

    def is_visible(output: np.ndarray) -> bool:
        mapped = np.interp(sample, levels, output)
        visible_count = ((mapped > output.min()) & (mapped < output.max())).sum()
        return output.min() < output.max() and visible_count >= MIN_VISIBLE_FRACTION * len(sample)

    voi = _apply_lut(dataset, "VOILUTSequence", values, byte_order), _apply_window(dataset, values)
    brightness = next((out for out in voi if out is not None and is_visible(out)), values)
    is_inverse = get_code(dataset, "PresentationLUTShape") == "INVERSE"
    is_monochrome1 = get_code(dataset, "PhotometricInterpretation") == "MONOCHROME1"
    return -brightness if is_inverse or is_monochrome1 else brightness
