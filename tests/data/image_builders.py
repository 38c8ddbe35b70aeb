"""Builders of small image files for the reader's tests."""

import io
import struct
import zlib

import gdcm
import numpy as np
import pydicom
import tifffile
from PIL import Image
from pydicom import uid

SYNTAXES = ["JPEGLosslessProcess14_1", "JPEG2000Lossless", "JPEGLSLossless", "RLELossless"]
#: A film that spans 20 to 224, so that normalisation meets exact halves, and its expected pixels.
GREY = np.random.default_rng(0).integers(20, 225, (48, 40)).astype(np.uint8)
EXPECTED_PIXELS = np.rint((GREY - 20) * 255.0 / 204).astype(np.uint8)
GREY_12_BIT = GREY.astype(np.uint16) * 16


def encode_image(pixels, image_format, mode=None, **options):
    stream = io.BytesIO()
    image = Image.fromarray(pixels)
    (image.convert(mode) if mode else image).save(stream, image_format, **options)
    return stream.getvalue()


def encode_tiff(pixels, **options):
    stream = io.BytesIO()
    tifffile.imwrite(stream, pixels, **options)
    return stream.getvalue()


def encode_png(width, height, depth, colour, rows):
    def encode_chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    head = b"IHDR" + struct.pack(">IIBBBBB", width, height, depth, colour, 0, 0, 0)
    parts = (head, b"IDAT" + zlib.compress(rows), b"IEND")
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(encode_chunk, parts))


def encode_16_bit_png(channels, colour):
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in np.dstack(channels))
    return encode_png(40, 48, 16, colour, rows)


def create_dataset(pixels, photometric="MONOCHROME2", bits=None, **tags):
    header = pydicom.Dataset()
    header.SOPClassUID = uid.SecondaryCaptureImageStorage
    header.PatientName = "Quill^Zelda"
    header.set_pixel_data(pixels, photometric, bits or 8 * pixels.itemsize)
    header.update(tags)
    return header


def encode_dataset(header):
    stream = io.BytesIO()
    header.save_as(stream, enforce_file_format=True)
    return stream.getvalue()


def encode_dicom(*arguments, **tags):
    return encode_dataset(create_dataset(*arguments, **tags))


def encode_dicom_without_preamble():
    header, stream = create_dataset(GREY_12_BIT), io.BytesIO()
    del header.file_meta
    header.save_as(stream, implicit_vr=True, little_endian=True)
    return stream.getvalue()


def write_compressed_dicom(directory, syntax, pixels=GREY_12_BIT, bits=12):
    path = directory / "packed"
    path.write_bytes(encode_dicom(pixels, bits=bits))
    reader, change, writer = (
        gdcm.ImageReader(),
        gdcm.ImageChangeTransferSyntax(),
        gdcm.ImageWriter(),
    )
    reader.SetFileName(str(path))
    assert reader.Read()
    change.SetTransferSyntax(gdcm.TransferSyntax(getattr(gdcm.TransferSyntax, syntax)))
    change.SetInput(reader.GetImage())
    assert change.Change()
    writer.SetFileName(str(path))
    writer.SetFile(reader.GetFile())
    writer.SetImage(change.GetOutput())
    assert writer.Write()
    return path


def create_lut(entries, depth):
    item = pydicom.Dataset()
    item.add_new("LUTDescriptor", "US", [len(entries), 0, depth])
    item.add_new("LUTData", "US", entries.tolist())
    return [item]


def create_raw_lut(descriptor, data):
    item = pydicom.Dataset()
    item.add_new("LUTDescriptor", "US", descriptor)
    item.add_new("LUTData", "OW", data.tobytes())
    return [item]


def encode_raw_text_tags(pixels, **texts):
    """A file whose tags hold text that pydicom would not write."""
    placeholders = {keyword: str(n + 1) * 12 for n, keyword in enumerate(texts)}
    contents = encode_dicom(pixels, **placeholders)
    for keyword, text in texts.items():
        contents = contents.replace(placeholders[keyword].encode(), text.ljust(12).encode())
    return contents


def encode_dicom_without(*keywords):
    header = create_dataset(GREY_12_BIT)
    for keyword in keywords:
        del header[keyword]
    return encode_dataset(header)


def encode_non_image(sop_class=uid.XRayRadiationDoseSRStorage):
    header = create_dataset(GREY, SOPClassUID=sop_class)
    del header[0x00280000:]
    return encode_dataset(header)
