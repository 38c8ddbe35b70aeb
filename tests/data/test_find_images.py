import io
import os
import zipfile

import pytest
from pydicom import uid

from cvmlib.data import raster
from cvmlib.data.images import find_images, read_film
from cvmlib.errors import InputError
from tests.data.image_builders import (
    GREY,
    encode_dicom,
    encode_image,
    encode_non_image,
)


def test_directories_are_searched_for_films_only(tmp_path):
    films = ["A.JPG", "b/1.2.840.5", "b/IM0001", "b/c/ß.Tiff", "broken.dcm"]
    others = ["DICOMDIR", "._A.JPG", ".cache/x.png", "__MACOSX/x.png", "notes.txt", "README"]
    for name in films + others:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        is_dicom = name in ("b/1.2.840.5", "b/IM0001", "DICOMDIR")
        (tmp_path / name).write_bytes(encode_dicom(GREY) if is_dicom else b"text")
    (tmp_path / "b/loop").symlink_to(tmp_path)
    found = find_images([tmp_path, tmp_path / "A.JPG", tmp_path / "gone.png"])
    assert found == [tmp_path / name for name in [*films, "gone.png"]]


def test_dicom_objects_without_an_image_are_skipped_but_truncated_films_are_listed(tmp_path):
    sop_classes = [
        uid.GrayscaleSoftcopyPresentationStateStorage,
        uid.EncapsulatedPDFStorage,
        "1.2.3.4",
    ]
    for name, sop_class in zip(["state.dcm", "PDF001", "private.DCM"], sop_classes, strict=True):
        (tmp_path / name).write_bytes(encode_non_image(sop_class))
    (tmp_path / "dose.dcm").write_bytes(encode_non_image())
    lengths = range(133, 700, 7)
    for length in lengths:
        (tmp_path / f"cut{length}").write_bytes(encode_dicom(GREY)[:length])
    assert find_images([tmp_path]) == [tmp_path / f"cut{length}" for length in lengths]


def test_cyclic_links_neither_hide_nor_add_files(tmp_path):
    films = tmp_path / "films"
    films.mkdir()
    for name in ("films/a.jpg", "films/b.pdf", "outside.jpg"):
        (tmp_path / name).touch()
    for name, target in {"loop": "loop", "x": "y", "y": "x", "up": "..", "c.jpg": "c.jpg"}.items():
        (films / name).symlink_to(target)
    assert [path.name for path in find_images([films])] == ["a.jpg", "c.jpg"]
    assert [path.name for path in find_images([films], unread=True)] == ["a.jpg", "b.pdf", "c.jpg"]


def encode_zip(name):
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        archive.writestr(name, b"")
    return stream.getvalue()


@pytest.mark.parametrize("image_format", raster.FORMATS)
def test_every_supported_format_is_found_without_a_suffix(tmp_path, image_format):
    (tmp_path / "IMG0001").write_bytes(encode_image(GREY, image_format))
    assert find_images([tmp_path]) == [tmp_path / "IMG0001"]


def test_every_file_that_could_hold_a_film_is_listed_and_refused(tmp_path):
    unsupported = {
        "archive.zip": encode_zip("lateral.jpg"),
        "archive.7z": b"7z\xbc\xaf\x27\x1c\0\4",
        "letter.docx": encode_zip("word/media/image1.png"),
        "pdf": b"%PDF-1.4 text only",
        "pdf.dcm": encode_non_image(uid.EncapsulatedPDFStorage),
        "private.dcm": encode_non_image("1.2.3.4"),
        "scan.pgm": b"P2 1 1 255 0",
        "vendor.dex": bytes(range(256)),
    }
    others = {
        "dose.dcm": encode_non_image(),
        "labels.xlsx": encode_zip("xl/workbook.xml"),
        "notes.docx": encode_zip("word/document.xml"),
        "notes.txt": "text".encode("utf-16"),
        "README": b"BMI and other notes on the films",
        "Thumbs.db": bytes(range(256)),
    }
    for name, contents in (unsupported | others).items():
        (tmp_path / name).write_bytes(contents)
    paths = find_images([tmp_path], unread=True)
    assert {path.name for path in paths} == unsupported.keys()
    assert find_images([tmp_path]) == []
    for path in paths:
        assert path in find_images([path.parent], unread=True)
        with pytest.raises(InputError, match=r"export|take the film out"):
            read_film(path)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_named_pipe_is_not_opened(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    assert find_images([tmp_path], unread=True) == []
