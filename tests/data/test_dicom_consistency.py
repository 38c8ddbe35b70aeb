import numpy as np
import pydicom
import pytest
from PIL import Image
from pydicom import uid
from pydicom.encaps import encapsulate, generate_frames

from cvmlib.data.images import read_film
from cvmlib.errors import InputError
from tests.data.image_builders import (
    EXPECTED_PIXELS,
    GREY,
    GREY_12_BIT,
    SYNTAXES,
    create_dataset,
    encode_dataset,
    encode_dicom,
    encode_image,
    write_compressed_dicom,
)


@pytest.mark.parametrize("syntax", SYNTAXES)
def test_a_truncated_codestream_in_a_complete_file_is_refused(tmp_path, capfd, syntax):
    header = pydicom.dcmread(write_compressed_dicom(tmp_path, syntax))
    frame = next(generate_frames(header.PixelData))
    header.PixelData = encapsulate([frame[: len(frame) // 2] + b"\xff\xd9"])
    with pytest.raises(InputError, match="damaged"):
        read_film(encode_dataset(header))
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("syntax", SYNTAXES)
def test_a_wrong_row_count_is_refused_by_tag(tmp_path, syntax):
    header = pydicom.dcmread(write_compressed_dicom(tmp_path, syntax))
    header.Rows = 100
    with pytest.raises(InputError, match="Rows 100"):
        read_film(encode_dataset(header))


@pytest.mark.filterwarnings("ignore:The decoded RLE segment")
@pytest.mark.parametrize(("keyword", "value"), [("Columns", 39), ("Rows", 47)])
def test_rle_data_with_a_spare_row_or_column_is_refused(tmp_path, keyword, value):
    header = pydicom.dcmread(write_compressed_dicom(tmp_path, "RLELossless"))
    setattr(header, keyword, value)
    with pytest.raises(InputError, match=f"{keyword} {value}.*1,920 pixels"):
        read_film(encode_dataset(header))


def encode_baseline_jpeg(pixels):
    header = create_dataset(GREY)
    header.file_meta.TransferSyntaxUID = uid.JPEGBaseline8Bit
    header.PixelData = encapsulate([encode_image(pixels, "JPEG")])
    header["PixelData"].is_undefined_length = True
    return header


@pytest.mark.parametrize(
    ("pixels", "tags", "message"),
    [
        (np.dstack([GREY] * 3), {}, "SamplesPerPixel 1, but its compressed image has 3"),
        (GREY, {"SamplesPerPixel": 3}, "SamplesPerPixel 3, but its compressed image has 1"),
        (GREY, {"BitsAllocated": 16}, "BitsAllocated 16, but its compressed image has 8"),
        (GREY, {"Rows": 40, "Columns": 48}, "Rows 40, but its compressed image has 48"),
        (GREY, {"BitsStored": 6}, "BitsStored 6"),
    ],
)
def test_a_header_that_contradicts_its_jpeg_is_refused_by_tag(pixels, tags, message):
    header = encode_baseline_jpeg(pixels)
    header.update(tags)
    with pytest.raises(InputError, match=message):
        read_film(encode_dataset(header))


@pytest.mark.parametrize(
    ("pixels", "tags", "message"),
    [
        (GREY_12_BIT, {"BitsStored": 10}, "BitsStored 10.*reach 3584"),
        (GREY_12_BIT << 4, {"BitsStored": 12, "HighBit": 15}, "HighBit 15"),
        (GREY_12_BIT, {"BitsStored": 12, "PixelRepresentation": 1}, "PixelRepresentation 1"),
        (GREY_12_BIT.astype(np.int16) - 2000, {"PixelRepresentation": 0}, "PixelRepresentation 0"),
        (GREY_12_BIT, {"BitsAllocated": 8}, "3,840 bytes.*BitsAllocated 8"),
        (GREY_12_BIT, {"Columns": 39}, "Columns 39"),
        (np.dstack([GREY] * 3), {"SamplesPerPixel": 1}, "SamplesPerPixel 1"),
    ],
)
def test_a_header_that_contradicts_native_data_is_refused_by_tag(pixels, tags, message):
    photometric = "RGB" if pixels.ndim == 3 else "MONOCHROME2"
    with pytest.raises(InputError, match=message):
        read_film(encode_dicom(pixels, photometric, **tags))


@pytest.mark.parametrize("syntax", ["JPEGLosslessProcess14_1", "RLELossless"])
def test_compressed_values_above_bits_stored_are_refused(tmp_path, syntax):
    header = pydicom.dcmread(write_compressed_dicom(tmp_path, syntax))
    header.BitsStored = 10
    with pytest.raises(InputError, match="BitsStored 10"):
        read_film(header)


def test_a_label_with_all_bits_set_is_not_an_overflow():
    labelled, masked = GREY_12_BIT.copy(), GREY_12_BIT.copy()
    labelled[:4], masked[:4] = 65535, 4095
    actual, expected = (read_film(encode_dicom(x, BitsStored=12)) for x in (labelled, masked))
    np.testing.assert_array_equal(actual.pixels, expected.pixels)


def test_a_declared_overlay_in_the_lowest_unused_bit_is_masked():
    header = create_dataset(GREY_12_BIT | (GREY_12_BIT & 16) << 8, BitsStored=12)
    header.add_new(0x60000102, "US", 12)
    np.testing.assert_array_equal(read_film(header).pixels, EXPECTED_PIXELS)


@pytest.mark.parametrize("dtype", [np.uint16, np.int16])
def test_noise_over_the_whole_range_is_not_a_sign_error(dtype):
    noise = np.random.default_rng(0).integers(2**16, size=(48, 40)).astype(dtype)
    assert read_film(encode_dicom(noise)).size == (40, 48)


def test_swapped_rows_and_columns_are_refused():
    pixels = np.asarray(Image.fromarray(GREY).resize((400, 480), Image.Resampling.BICUBIC))
    assert read_film(encode_dicom(pixels)).size == (400, 480)
    with pytest.raises(InputError, match="Rows 400 and Columns 480 are swapped"):
        read_film(encode_dicom(pixels, Rows=400, Columns=480))
