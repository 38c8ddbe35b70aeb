import hashlib
import io
import struct
import zlib

import numpy as np
import pydicom
import pytest
from PIL import Image

from cvmlib.data.film import rescale_points
from cvmlib.data.images import read_film
from cvmlib.errors import InputError
from tests.data.image_builders import (
    EXPECTED_PIXELS,
    GREY,
    GREY_12_BIT,
    create_dataset,
    encode_dataset,
    encode_dicom,
    encode_image,
    encode_raw_text_tags,
    encode_tiff,
)


@pytest.mark.parametrize(
    ("tags", "shape", "mm_per_pixel"),
    [
        ({}, (48, 40), None),
        ({"PixelSpacing": [0, 0]}, (48, 40), None),
        ({"PixelSpacing": [0.1, 0.1]}, (48, 40), None),
        ({"ImagerPixelSpacing": [0.1, 0.1]}, (48, 40), None),
        ({"ImagerPixelSpacing": [0.1, 0.1], "PixelSpacing": [0.1, 0.1]}, (48, 40), None),
        ({"ImagerPixelSpacing": [0.11, 0.11], "PixelSpacing": [0.1, 0.1]}, (48, 40), 0.1),
        ({"PixelSpacing": [0.2, 0.1], "PixelSpacingCalibrationType": "FIDUCIAL"}, (96, 40), 0.1),
        ({"ImagerPixelSpacing": [0.1, 0.15]}, (48, 60), None),
        ({"PixelAspectRatio": [2, 1]}, (96, 40), None),
    ],
)
def test_spacing(tags, shape, mm_per_pixel):
    film = read_film(encode_dicom(GREY, **tags))
    assert (film.pixels.shape, film.mm_per_pixel) == (shape, mm_per_pixel)
    assert film.resampled_from == (None if shape == (48, 40) else (40, 48))


def test_spacing_with_decimal_commas_still_squares_the_pixels():
    assert read_film(encode_raw_text_tags(GREY, ImagerPixelSpacing="0,2\\0,1")).pixels.shape == (
        96,
        40,
    )


def create_item(*sequences, **tags):
    """Return a dataset that holds `tags` inside the nested `sequences`."""
    item = pydicom.Dataset()
    item.update({sequences[0]: [create_item(*sequences[1:], **tags)]} if sequences else tags)
    return item


def create_exif(horizontal, vertical, orientation=1):
    exif = Image.Exif()
    exif.update({0x011A: horizontal, 0x011B: vertical, 0x0112: orientation})
    return exif


def encode_with_jfif_aspect():
    """Return a JPEG whose JFIF header gives a ratio with no unit."""
    jpeg = encode_image(GREY, "JPEG")
    return jpeg[:13] + struct.pack(">B2H", 0, 3, 2) + jpeg[18:]


def encode_without_jfif():
    jpeg = encode_image(GREY, "JPEG", exif=create_exif(300, 200))
    return jpeg[:2] + jpeg[20:]


def encode_with_png_aspect():
    png, chunk = encode_image(GREY, "PNG"), b"pHYs" + struct.pack(">2IB", 3, 2, 0)
    return png[:33] + struct.pack(">I13sI", 9, chunk, zlib.crc32(chunk)) + png[33:]


def encode_with_jpeg2000_resolution(box_type):
    jp2 = encode_image(GREY, "JPEG2000")
    box = struct.pack(">I4sI4s4H2b", 26, b"res ", 18, box_type, 400, 2, 30, 1, 0, 1)
    start = jp2.index(b"jp2h") - 4
    length = int.from_bytes(jp2[start : start + 4])
    end = start + length
    return jp2[:start] + (length + len(box)).to_bytes(4) + jp2[start + 4 : end] + box + jp2[end:]


#: Each has pixels that are 1.5 times as tall as wide.
TALL_PIXELS = {
    "jfif": lambda: encode_image(GREY, "JPEG", dpi=(300, 200)),
    "jfif without a unit": encode_with_jfif_aspect,
    "exif": lambda: encode_image(GREY, "JPEG", exif=create_exif(300, 200)),
    "exif without jfif": encode_without_jfif,
    "default exif": lambda: encode_image(GREY, "JPEG", dpi=(300, 200), exif=create_exif(72, 72)),
    "png": lambda: encode_image(GREY, "PNG", dpi=(300, 200)),
    "png without a unit": encode_with_png_aspect,
    "png exif": lambda: encode_image(GREY, "PNG", exif=create_exif(300, 200)),
    "bmp": lambda: encode_image(GREY, "BMP", dpi=(300, 200)),
    "tiff": lambda: encode_image(GREY, "TIFF", dpi=(300, 200)),
    "tiff in centimetres": lambda: encode_tiff(GREY, resolution=(120, 80), resolutionunit=3),
    "tiff without a unit": lambda: encode_tiff(GREY_12_BIT, resolution=(3, 2), resolutionunit=1),
    "webp": lambda: encode_image(GREY, "WEBP", exif=create_exif(300, 200)),
    "jpeg 2000": lambda: encode_with_jpeg2000_resolution(b"resc"),
}


@pytest.mark.parametrize("encoding", TALL_PIXELS)
def test_declared_tall_pixels_are_made_square_in_files_and_pil_images(encoding):
    contents = TALL_PIXELS[encoding]()
    image = Image.open(io.BytesIO(contents))
    for source in (contents, image, image.copy()):
        film = read_film(source)
        assert (film.size, film.viewer_size, film.resampled_from) == ((40, 72), (40, 48), (40, 48))
        assert film.mm_per_pixel is None


def test_declarations_that_pillow_does_not_parse_are_read_from_the_file():
    gif = encode_image(GREY, "GIF")
    assert read_film(gif[:12] + bytes([17]) + gif[13:]).size == (40, 96)
    assert read_film(encode_with_jpeg2000_resolution(b"resd")).size == (40, 72)


@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "TIFF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_resolution_refers_to_the_stored_axes(image_format, orientation):
    contents = encode_image(GREY, image_format, exif=create_exif(300, 200, orientation))
    expected = ((72, 40), (48, 40)) if orientation >= 5 else ((40, 72), (40, 48))
    image = Image.open(io.BytesIO(contents))
    for source in (contents, image, image):  # the second reading finds the image loaded
        film = read_film(source)
        assert (film.size, film.viewer_size) == expected


@pytest.mark.parametrize(
    "contents",
    [
        encode_image(np.tile(GREY, (100, 1)), "BMP", dpi=(72.01, 71.98)),
        encode_image(GREY, "BMP", dpi=(0, 0)),
        encode_image(GREY, "TIFF", x_resolution=300),
        encode_image(GREY, "JPEG", dpi=(300, 300), exif=create_exif(600, 600)),
        encode_image(GREY, "JPEG", exif=create_exif(300, 0)),
    ],
    ids=["rounded", "zero", "one axis", "two equal pairs", "one zero"],
)
def test_equal_or_meaningless_resolutions_leave_the_pixels_unchanged(contents):
    film = read_film(contents)
    assert film.pixels is film.viewer_pixels
    assert film.resampled_from is None


@pytest.mark.parametrize(
    "item",
    [
        create_item("SharedFunctionalGroupsSequence", "PixelMeasuresSequence", PixelSpacing=[3, 2]),
        create_item(
            "PerFrameFunctionalGroupsSequence", "PixelMeasuresSequence", PixelSpacing=[3, 2]
        ),
        create_item(
            "SharedFunctionalGroupsSequence",
            "FramePixelDataPropertiesSequence",
            ImagerPixelSpacing=[3, 2],
        ),
        create_item("DisplayedAreaSelectionSequence", PresentationPixelAspectRatio=[3, 2]),
        create_item(ImagePlanePixelSpacing=[3, 2]),
        create_item(PixelSpacing=[1, 1], PixelAspectRatio=[3, 2]),
    ],
)
def test_other_dicom_spacings_square_the_pixels_but_not_the_viewer_grid(item):
    header = create_dataset(GREY)
    header.update(item)
    expected = read_film(encode_dicom(GREY, PixelSpacing=[3, 2]))
    assert expected.viewer_size == expected.size
    for source in (header, encode_dataset(header)):
        film = read_film(source)
        np.testing.assert_array_equal(film.pixels, expected.pixels)
        np.testing.assert_array_equal(film.viewer_pixels, EXPECTED_PIXELS)


def test_a_calibration_in_a_functional_group_gives_the_finer_spacing():
    measures = create_item(
        "PixelMeasuresSequence", PixelSpacing=[0.2, 0.1], PixelSpacingCalibrationType="FIDUCIAL"
    )
    assert (
        read_film(encode_dicom(GREY, SharedFunctionalGroupsSequence=[measures])).mm_per_pixel == 0.1
    )


def test_an_icons_aspect_ratio_is_ignored():
    icon = create_item(PixelAspectRatio=[3, 2])
    assert read_film(encode_dicom(GREY, IconImageSequence=[icon])).size == (40, 48)


def test_contradictory_declarations_are_refused_with_both_values():
    with pytest.raises(InputError, match=r"YResolution is 300 x 200.*jfif_density is 300 x 300"):
        read_film(encode_image(GREY, "JPEG", dpi=(300, 300), exif=create_exif(300, 200)))
    with pytest.raises(InputError, match=r"PixelSpacing is 0.1 x 0.1, PixelAspectRatio is 3 x 2"):
        read_film(encode_dicom(GREY, PixelSpacing=[0.1, 0.1], PixelAspectRatio=[3, 2]))


def test_the_digest_does_not_depend_on_the_declared_resolution():
    film = read_film(encode_image(GREY, "PNG", dpi=(300, 200)))
    assert film.compute_digest() == hashlib.sha256(EXPECTED_PIXELS.tobytes()).hexdigest()


def test_points_move_with_the_resampled_pixels():
    y, x = np.indices((48, 40))
    blob = (255 * np.exp(-((x - 12.3) ** 2 + (y - 30.6) ** 2) / 18)).astype(np.uint8)
    film = read_film(encode_image(blob, "PNG", dpi=(200, 300)))
    y, x = np.indices(film.pixels.shape)
    centroid = [np.average(axis, weights=film.pixels) for axis in (x, y)]
    actual = rescale_points([12.3, 30.6], film.viewer_size, film.size)
    np.testing.assert_allclose(actual, centroid, atol=0.05)
    assert rescale_points([0.1, 0.7], film.size, film.size).tolist() == [0.1, 0.7]
