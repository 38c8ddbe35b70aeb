import io
import os
import subprocess
import sys
import traceback

import numpy as np
import pydicom
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from pydicom.pixels import apply_windowing

from cvmlib.data import raster
from cvmlib.data.images import read_film
from cvmlib.data.pixels import compute_luminance, normalize_intensity
from cvmlib.errors import InputError
from tests.data.image_builders import (
    EXPECTED_PIXELS,
    GREY,
    GREY_12_BIT,
    SYNTAXES,
    create_dataset,
    create_lut,
    create_raw_lut,
    encode_16_bit_png,
    encode_dataset,
    encode_dicom,
    encode_dicom_without,
    encode_dicom_without_preamble,
    encode_image,
    encode_non_image,
    encode_png,
    encode_raw_text_tags,
    encode_tiff,
    write_compressed_dicom,
)

RAMP = np.arange(4096, dtype="<u2")
OPAQUE = np.full_like(GREY_12_BIT, 65535)
WINDOW = {"WindowCenter": 2048, "WindowWidth": 4096}
ENCODINGS = {
    "png": lambda: encode_image(GREY, "PNG"),
    "png rgb": lambda: encode_image(GREY, "PNG", "RGB"),
    "png rgba": lambda: encode_image(GREY, "PNG", "RGBA"),
    "png grey and alpha": lambda: encode_image(GREY, "PNG", "LA"),
    "png palette": lambda: encode_image(GREY, "PNG", "P"),
    "png 16": lambda: encode_image(GREY.astype(np.uint16) * 257, "PNG"),
    "png 12 in 16": lambda: encode_image(GREY_12_BIT, "PNG"),
    "png rgb 12 in 16": lambda: encode_16_bit_png([GREY_12_BIT] * 3, 2),
    "png rgba 12 in 16": lambda: encode_16_bit_png([GREY_12_BIT] * 3 + [OPAQUE], 6),
    "png grey and alpha 12 in 16": lambda: encode_16_bit_png([GREY_12_BIT, OPAQUE], 4),
    "bmp": lambda: encode_image(GREY, "BMP"),
    "bmp rgb": lambda: encode_image(GREY, "BMP", "RGB"),
    "jp2 16": lambda: encode_image(GREY_12_BIT, "JPEG2000"),
    "tiff lzw": lambda: encode_image(GREY, "TIFF", compression="tiff_lzw"),
    "tiff big-endian": lambda: encode_tiff(GREY_12_BIT, byteorder=">"),
    "tiff signed": lambda: encode_tiff(GREY_12_BIT.astype(np.int16) - 2000),
    "tiff float": lambda: encode_tiff(GREY / np.float32(256)),
    "tiff white is zero": lambda: encode_tiff(~GREY, photometric="miniswhite"),
    "tiff 16 white is zero": lambda: encode_tiff(~GREY_12_BIT, photometric="miniswhite"),
    "tiff rgb 12 in 16": lambda: encode_tiff(np.dstack([GREY_12_BIT] * 3), rowsperstrip=8),
    "tiff rgb 12 in 16 deflated": lambda: encode_tiff(
        np.dstack([GREY_12_BIT] * 3), compression="zlib"
    ),
    "tiff with preview": lambda: encode_image(
        GREY, "TIFF", save_all=True, append_images=[Image.new("L", (8, 8))]
    ),
    "dicom 8": lambda: encode_dicom(GREY),
    "dicom 12": lambda: encode_dicom(GREY_12_BIT, bits=12, **WINDOW),
    "dicom 12 in 16": lambda: encode_dicom(GREY_12_BIT, WindowCenter=32768, WindowWidth=65536),
    "dicom overlay in unused bits": lambda: encode_dicom(
        GREY_12_BIT | (GREY_12_BIT & 16) << 11, BitsStored=12
    ),
    "dicom signed": lambda: encode_dicom(GREY_12_BIT.astype(np.int16) - 2000),
    "dicom rgb": lambda: encode_dicom(np.dstack([GREY] * 3), "RGB"),
    "dicom no preamble": encode_dicom_without_preamble,
    "monochrome1": lambda: encode_dicom(4095 - GREY_12_BIT, "MONOCHROME1", 12, **WINDOW),
    "monochrome1 inverse": lambda: encode_dicom(
        ~GREY, "MONOCHROME1", PresentationLUTShape="INVERSE"
    ),
    "monochrome2 inverse": lambda: encode_dicom(~GREY, PresentationLUTShape="INVERSE"),
    "negative slope": lambda: encode_dicom(
        4095 - GREY_12_BIT, RescaleSlope=-1, RescaleIntercept=4095
    ),
    "negative slope and window": lambda: encode_dicom(
        4095 - GREY_12_BIT, RescaleSlope=-1, RescaleIntercept=4095, **WINDOW
    ),
    "empty tags": lambda: encode_dicom(
        GREY_12_BIT, RescaleSlope=None, WindowCenter=None, WindowWidth=None, PixelSpacing=None
    ),
    "window of no width": lambda: encode_dicom(GREY_12_BIT, WindowCenter=0, WindowWidth=0),
    "window beside the data": lambda: encode_dicom(
        GREY_12_BIT, WindowCenter=30000, WindowWidth=100
    ),
    "two windows": lambda: encode_dicom(
        GREY_12_BIT, WindowCenter=[2048, 10], WindowWidth=[4096, 10]
    ),
    "voi table": lambda: encode_dicom(
        GREY_12_BIT, VOILUTSequence=create_lut(np.arange(4096) // 16, 8)
    ),
    "modality table": lambda: encode_dicom(
        4095 - GREY_12_BIT, ModalityLUTSequence=create_lut(4095 - np.arange(4096), 16)
    ),
    "decimal commas": lambda: encode_raw_text_tags(
        GREY_12_BIT, WindowCenter="2047,5", WindowWidth="4095,5"
    ),
    "comma in slope": lambda: encode_raw_text_tags(
        4095 - GREY_12_BIT, RescaleSlope="-1,0", RescaleIntercept="4095,0"
    ),
    "words for numbers": lambda: encode_raw_text_tags(
        GREY_12_BIT, WindowCenter="auto", RescaleSlope="n/a"
    ),
    "no numbers": lambda: encode_raw_text_tags(
        GREY_12_BIT, WindowCenter="NaN", WindowWidth="inf", RescaleSlope="NaN"
    ),
    "slope of zero": lambda: encode_dicom(GREY_12_BIT, RescaleSlope=0, RescaleIntercept=0),
    "two slopes": lambda: encode_dicom(GREY_12_BIT, RescaleSlope=[1, 1], RescaleIntercept=[0, 0]),
    "width alone": lambda: encode_dicom(GREY_12_BIT, WindowWidth=4096),
    "negative width": lambda: encode_dicom(GREY_12_BIT, WindowCenter=2048, WindowWidth=-4096),
    "unknown function": lambda: encode_dicom(GREY_12_BIT, VOILUTFunction="LOG", **WINDOW),
    "window for 8 bits": lambda: encode_dicom(GREY_12_BIT - 300, WindowCenter=128, WindowWidth=256),
    "window of two levels": lambda: encode_dicom(GREY_12_BIT, WindowCenter=2048, WindowWidth=2),
    "frames in words": lambda: encode_raw_text_tags(GREY_12_BIT, NumberOfFrames="1A"),
    "shape in small letters": lambda: encode_raw_text_tags(~GREY, PresentationLUTShape="inverse"),
    "unknown photometric": lambda: encode_dicom(
        GREY_12_BIT, PhotometricInterpretation="MONOCHROME"
    ),
    "palette missing": lambda: encode_dicom(GREY, PhotometricInterpretation="PALETTE COLOR"),
    "too many bits stored": lambda: encode_dicom(GREY, BitsStored=12),
    "gaps in the header": lambda: encode_dicom_without(
        "PhotometricInterpretation", "BitsStored", "SamplesPerPixel", "PixelRepresentation"
    ),
    "table of bytes": lambda: encode_dicom(
        4095 - GREY_12_BIT, VOILUTSequence=create_raw_lut([4096, 0, 8], (~RAMP >> 4).astype("u1"))
    ),
    "table an entry short": lambda: encode_dicom(
        4095 - GREY_12_BIT, VOILUTSequence=create_raw_lut([4096, 0, 12], RAMP[:0:-1])
    ),
    "table half missing": lambda: encode_dicom(
        GREY_12_BIT, VOILUTSequence=create_raw_lut([4096, 0, 12], RAMP[:2048])
    ),
    "table without data": lambda: encode_dicom(GREY_12_BIT, VOILUTSequence=[pydicom.Dataset()]),
    "table of two numbers": lambda: encode_dicom(
        GREY_12_BIT, VOILUTSequence=create_raw_lut([4096, 0], RAMP)
    ),
    "table from below zero": lambda: encode_dicom(
        2047 - GREY_12_BIT.astype(np.int16),
        VOILUTSequence=create_raw_lut([4096, 2**16 - 2048, 16], RAMP[::-1]),
    ),
    "modality table of 12 bits": lambda: encode_dicom(
        4095 - GREY_12_BIT, ModalityLUTSequence=create_lut(4095 - np.arange(4096), 12)
    ),
    "png with bad exif": lambda: encode_image(GREY, "PNG", exif=b"Exif\0\0not a directory"),
    "array": lambda: GREY,
    "array of 16 bits": lambda: GREY_12_BIT.astype(">u2"),
    "array of wide integers": lambda: GREY.astype(int)[..., None],
    "array of floats": lambda: GREY / 255,
    "array of rgb": lambda: np.dstack([GREY] * 3),
    "array of rgba floats": lambda: np.dstack([GREY / 255] * 3 + [np.ones(GREY.shape)]),
    "pil": lambda: Image.fromarray(GREY).convert("P"),
    "pil not loaded": lambda: Image.open(io.BytesIO(encode_image(GREY_12_BIT, "PNG"))),
    "dataset": lambda: create_dataset(4095 - GREY_12_BIT, "MONOCHROME1", 12, **WINDOW),
    "dataset without meta": lambda: pydicom.Dataset(dict(create_dataset(GREY_12_BIT).items())),
    "bytearray": lambda: bytearray(encode_dicom(GREY)),
}


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_the_same_film_gives_the_same_pixels_in_every_encoding(encoding):
    film = read_film(ENCODINGS[encoding]())
    assert film.pixels.dtype == np.uint8
    np.testing.assert_array_equal(film.pixels, EXPECTED_PIXELS)


@pytest.mark.parametrize("syntax", SYNTAXES)
def test_compressed_dicom_with_no_extension(tmp_path, syntax):
    path = write_compressed_dicom(tmp_path, syntax)
    np.testing.assert_array_equal(read_film(path).pixels, EXPECTED_PIXELS)
    np.testing.assert_array_equal(read_film(pydicom.dcmread(path)).pixels, EXPECTED_PIXELS)


@settings(derandomize=True, max_examples=30, deadline=None)
@given(
    st.integers(1500, 2500),
    st.integers(1500, 5000),
    st.sampled_from(["LINEAR", "LINEAR_EXACT", "SIGMOID"]),
)
def test_a_window_is_pydicoms(centre, width, function):
    header = create_dataset(
        GREY_12_BIT, WindowCenter=centre, WindowWidth=width, VOILUTFunction=function
    )
    expected = normalize_intensity(GREY_12_BIT, lambda levels: apply_windowing(levels, header))
    np.testing.assert_array_equal(read_film(header).pixels, expected)


def test_the_callers_file_and_dataset_are_not_modified():
    stream = io.BytesIO()
    stream.write(encode_image(GREY, "PNG"))
    np.testing.assert_array_equal(read_film(stream).pixels, EXPECTED_PIXELS)
    assert stream.read() == b""
    header = create_dataset(GREY_12_BIT, VOILUTSequence=create_lut(np.arange(4096) // 16, 8))
    before = encode_dataset(header)
    read_film(header)
    assert encode_dataset(header) == before


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (np.zeros((3, 8, 8)), r"got float64 of shape \(3, 8, 8\)"),
        (np.zeros((0, 8)), "no numbers"),
        (np.full((8, 8), np.nan), "no numbers"),
        (np.full((8, 8), "a"), "must hold numbers"),
        (np.broadcast_to(np.uint8(0), (9000, 9000)), "80 million"),
        (io.StringIO("text"), "mode 'rb'"),
        (pydicom.Dataset(), "no image"),
    ],
)
def test_a_bad_source_in_memory_is_refused_with_its_cause(source, cause):
    with pytest.raises(InputError, match=cause):
        read_film(source)


def test_an_unsupported_type_lists_the_supported_ones():
    with pytest.raises(TypeError, match=r"NumPy array.*got list"):
        read_film(["a.jpg"])


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.integers(0, 100), st.integers(1, 155), st.sampled_from([1, 4, 16, 257]))
def test_eight_bit_data_is_scaled_from_its_minimum_to_its_maximum(low, span, scale):
    grey = np.append(np.arange(low, low + span // 4 + 1), low + span).astype(np.uint8)[None]
    expected = np.rint((grey - low) * 255.0 / span)
    for stored in (grey, grey.astype(np.uint16) * scale):
        np.testing.assert_array_equal(read_film(encode_image(stored, "PNG")).pixels, expected)


@pytest.mark.parametrize("tint", [(1, 1, 1), (0.8, 0.9, 1)])
def test_a_colour_jpeg_gives_the_greys_of_its_decoded_colours(tint):
    colours = (EXPECTED_PIXELS[..., None] * np.array(tint)).astype(np.uint8)
    jpeg = encode_image(colours, "JPEG")
    decoded = read_film(encode_image(np.asarray(Image.open(io.BytesIO(jpeg))), "PNG")).pixels
    assert abs(read_film(jpeg).pixels.astype(int) - decoded).mean() <= (min(tint) < 1)


def test_a_jpeg_is_read_by_content_under_any_name(tmp_path):
    path = tmp_path / "Снимок 頭部.PNG"
    path.write_bytes(encode_image(EXPECTED_PIXELS, "JPEG"))
    np.testing.assert_array_equal(read_film(path).pixels, Image.open(path))


def test_monochrome1_is_windowed_before_it_is_inverted():
    stored = np.array([[0, 500, 700, 1500, 4095]], np.uint16)
    film = read_film(encode_dicom(stored, "MONOCHROME1", 12, WindowCenter=1000.5, WindowWidth=1001))
    assert film.pixels.tolist() == [[255, 255, 204, 0, 0]]


@pytest.mark.parametrize("region", [np.s_[0, 0], np.s_[:4, :12], np.s_[:12]])
def test_a_hot_pixel_label_or_border_does_not_blacken_a_twelve_bit_film(region):
    stored, expected = GREY_12_BIT.copy(), EXPECTED_PIXELS.copy()
    stored[region], expected[region] = 65535, 255
    for contents in (encode_image(stored, "PNG"), encode_dicom(stored)):
        np.testing.assert_array_equal(read_film(contents).pixels, expected)


def test_a_dead_pixel_does_not_whiten_a_film():
    stored, expected = GREY_12_BIT + 50001, EXPECTED_PIXELS.copy()
    stored[0, 0] = expected[0, 0] = 0
    np.testing.assert_array_equal(read_film(encode_image(stored, "PNG")).pixels, expected)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.uint32])
def test_white_stays_white_at_any_depth(dtype):
    assert compute_luminance(np.full((1, 3), np.iinfo(dtype).max, dtype)).tolist() == [
        np.iinfo(dtype).max
    ]


def test_transparent_parts_are_black():
    rgba = np.array([[[255] * 3 + [0], [100] * 3 + [255], [255] * 4]], np.uint8)
    assert read_film(encode_image(rgba, "PNG")).pixels.tolist() == [[0, 100, 255]]


@pytest.mark.parametrize("image_format", ["PNG", "TIFF"])
@pytest.mark.parametrize(
    ("orientation", "transform"),
    [(2, np.fliplr), (3, np.flip), (5, np.transpose), (6, np.rot90), (8, lambda a: np.rot90(a, 3))],
)
def test_exif_orientation_is_applied_once(tmp_path, image_format, orientation, transform):
    exif = Image.Exif()
    exif[0x0112] = orientation
    (tmp_path / "film").write_bytes(encode_image(transform(GREY), image_format, exif=exif))
    film = read_film(tmp_path / "film")
    np.testing.assert_array_equal(film.pixels, EXPECTED_PIXELS)
    assert film.orientation == orientation
    opened = Image.open(io.BytesIO((tmp_path / "film").read_bytes()))
    for _ in range(2):
        np.testing.assert_array_equal(read_film(opened).pixels, EXPECTED_PIXELS)


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ({}, None),
        ({"PatientAge": "034Y"}, 34),
        ({"PatientAge": "150M"}, 12.5),
        ({"PatientBirthDate": "20000301", "StudyDate": "20200301"}, 20),
        ({"PatientAge": "000Y", "PatientBirthDate": "20000301", "StudyDate": "20200301"}, 20),
        ({"PatientBirthDate": "19000101", "StudyDate": "20200301"}, None),
        ({"PatientBirthDate": "20000301", "StudyDate": ""}, None),
    ],
)
def test_patient_age_is_read_from_the_dicom_header(tags, expected):
    assert read_film(encode_dicom(GREY, **tags)).patient_age == expected


REFUSED = {
    "pdf": (lambda: encode_image(GREY, "PDF"), "this is a PDF: export its picture"),
    "heic": (lambda: b"\0\0\0\x18ftypheic" + bytes(40), "HEIC"),
    "document": (lambda: b"PK\3\4" + bytes(40), "office document"),
    "pgm": (lambda: encode_image(GREY, "PPM"), "no JPEG"),
    "tiff of doubles": (lambda: encode_tiff(GREY / 256.0), "not read"),
    "dose report": (encode_non_image, "no image, but a report"),
    "no rows": (lambda: encode_dicom_without("Rows"), "gives no Rows"),
    "packed bits": (lambda: encode_dicom(GREY_12_BIT, BitsAllocated=12), "not read"),
    "empty": (lambda: b"", "no JPEG"),
    "text": (lambda: b"Zelda Quill", "no JPEG"),
    "truncated jpeg": (lambda: encode_image(GREY, "JPEG")[:-300], "cut short"),
    "truncated png": (lambda: encode_image(GREY, "PNG")[:-300], "cut short"),
    "truncated bmp": (lambda: encode_image(GREY, "BMP")[:-300], "cut short"),
    "truncated tiff": (lambda: encode_image(GREY, "TIFF")[:-300], "cut short"),
    "truncated dicom": (lambda: encode_dicom(GREY)[:-300], "cut short"),
    "pages": (lambda: encode_tiff(np.stack([GREY] * 2), photometric="minisblack"), "several"),
    "frames": (lambda: encode_dicom(np.stack([GREY] * 2)), "several"),
    "planes": (
        lambda: encode_tiff(
            np.stack([GREY_12_BIT] * 3), photometric="rgb", planarconfig="separate"
        ),
        "planes",
    ),
    "large": (lambda: encode_png(9000, 9000, 8, 0, b""), "80 million"),
    "larger": (lambda: encode_png(10000, 10000, 8, 0, b""), "80 million"),
    "huge": (lambda: encode_png(90000, 90000, 8, 0, b""), "80 million"),
    "large dicom": (lambda: encode_dicom(GREY, Rows=9000, Columns=9000), "80 million"),
    "absurd spacing": (lambda: encode_dicom(GREY, PixelSpacing=[100, 0.1]), "spacing"),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("case", REFUSED)
def test_a_bad_file_is_refused_with_its_cause_and_no_name(tmp_path, case):
    create_contents, cause = REFUSED[case]
    path = tmp_path / "Zelda Quill.jpg"
    path.write_bytes(create_contents())
    with pytest.raises(InputError, match=cause) as caught:
        read_film(path)
    assert "Quill" not in "".join(traceback.format_exception(caught.value))
    assert "damaged" not in str(caught.value) or case.startswith("truncated")


def test_an_internal_error_is_not_reported_as_a_damaged_file(monkeypatch):
    monkeypatch.setattr(raster, "normalize_intensity", None)
    with pytest.raises(InputError, match=r"reader failed \(TypeError\)"):
        read_film(encode_image(GREY, "PNG"))


def test_a_missing_file_and_a_directory_are_refused(tmp_path):
    with pytest.raises(InputError, match="missing"):
        read_film(tmp_path / "none.jpg")
    with pytest.raises(InputError, match="not a file"):
        read_film(tmp_path)


def test_directories_named_like_gdcms_imports_do_not_stop_dicom(tmp_path):
    write_compressed_dicom(tmp_path, "JPEGLSLossless")
    for name in ("dl", "DLFCN", "gdcm", "openjpeg", "libjpeg", "rle", "jpeg_ls"):
        (tmp_path / name).mkdir()
    code = "from cvmlib.data.images import read_film; read_film('packed'); import dl"
    paths = os.pathsep.join([".", os.environ.get("PYTHONPATH", ".")])
    environment = os.environ | {"PYTHONPATH": paths}
    assert (
        subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=environment).returncode == 0
    )


def test_pydicom_is_loaded_only_for_dicom():
    code = "import sys, cvmlib.data.images; sys.exit('pydicom' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
