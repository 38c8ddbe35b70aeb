"""Filling data/ from a mirror, else from the origins. A source arrives whole or not at all."""

import csv
import os
import shutil
import sys
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pooch
from PIL import Image
from tqdm import tqdm

from cvmlib.pipeline.transfer import Downloader
from cvmlib.study import paths

GITHUB = "https://raw.githubusercontent.com"
#: Where each directory of origins.csv lies, pinned to a commit. The longest prefix wins.
BASE_URLS = {
    "aariz-crops/": f"{GITHUB}/HyunchanAn/"
    "Automatic-Cephalometric-Landmark-Detection-and-CVM-Stage-Classification/"
    "9084ab2dca8abf51540cbd90c5a88b435062aaa5/Aariz_CVM_Clean/",
    "cvm900/": f"{GITHUB}/iCVM/CVM-900/6e6f87001a7570d9a27b46859015b631ec5a51dd/",
    "cvm900/icvmlabel.zip": f"{GITHUB}/ybupengwang/LM-PCVMNet/"
    "f3c38b796a2b24b8333e8480c9c4230fee076786/icvmlabel.zip",
    "isbi2015/": f"{GITHUB}/Thiggel/Cephalometric-Landmark-Detection-Using-Contemporary-DL/"
    "8438e22cb1312ce734bad284805e660b21020cd5/dataset/benchmark/",
}
#: The one archive, which is unpacked.
AARIZ = "Aariz.zip"
#: How many of a picture hash's 256 bits may differ. Saving the crops again at JPEG quality 50 to
#: 95 changes at most 8, and two different crops are at least 35 apart.
PICTURE_TOLERANCE = 24


@dataclass(frozen=True)
class Remote:
    """A file at its origin. A picture hash pins it where the origin's bytes are not known."""

    url: str
    sha256: str | None = None
    picture_hash: str | None = None
    other_urls: tuple[str, ...] = ()


def compute_picture_hash(file: Path) -> str:
    """Compute a difference hash of 16 by 16 bits, in hexadecimal."""
    with Image.open(file) as picture:
        grid = np.asarray(picture.convert("F").resize((17, 16), Image.Resampling.BOX))
    return np.packbits(np.diff(grid) > 0.5).tobytes().hex()


def read_origins() -> dict[str, dict[str, Remote]]:
    """Read each source's files, by their path in its directory."""
    # Version 1 of doi:10.6084/m9.figshare.27986417, 2.1 GB.
    archive = Remote(
        "https://ndownloader.figshare.com/files/51041642",
        "d9fa872b36065dac9615cfcad0c7512c450fe2d86a1839cdec4cbe001def33ea",
        other_urls=("https://api.figshare.com/v2/file/download/51041642",),
    )
    sources = {"aariz": {AARIZ: archive}}
    with Path(__file__).with_name("origins.csv").open(encoding="utf-8") as table:
        for row in csv.DictReader(table):
            prefix = max(filter(row["path"].startswith, BASE_URLS), key=len)
            source, path = row["path"].split("/", 1)
            url = BASE_URLS[prefix] + row["path"].removeprefix(prefix)
            sources.setdefault(source, {})[path] = Remote(
                url, row["sha256"] or None, row["picture_hash"] or None
            )
    return sources


def get_mirror() -> Path | None:
    """Get the directory that CVM_DATA_MIRROR names, by default ../shared/data. Empty means none."""
    value = os.environ.get("CVM_DATA_MIRROR", str(paths.ROOT.parent / "shared" / "data"))
    return Path(value).expanduser() if value else None


def _unpack_aariz(archive: Path, target: Path) -> None:
    """Unpack the splits and the device table, whatever directory the archive keeps them in."""
    with zipfile.ZipFile(archive) as packed:
        for member in tqdm(packed.namelist(), "unpacking", unit="file"):
            packed.extract(member, target / "all")
    inner = min(target.glob("all/**/train/Cephalograms"), key=lambda p: len(p.parts), default=None)
    if inner is None:
        raise ValueError(f"{archive.name} holds no train/Cephalograms directory")
    for entry in [*inner.parents[1].iterdir()]:
        entry.rename(target / entry.name)
    for table in [*target.glob("all/**/cephalogram_machine_mappings.csv")]:
        table.replace(target / table.name)
    shutil.rmtree(target / "all")


def _retrieve_file(remote: Remote, file: Path, downloader: Downloader) -> None:
    """Get one file unless it is there, and keep it only if it is the pinned one."""

    def resume_download(url: str, output: str, _: object) -> None:
        part = file.with_name(f"{file.name}.part")
        downloader.download([url, *remote.other_urls], part)
        part.replace(output)
        if remote.picture_hash:
            differing = int(compute_picture_hash(Path(output)), 16) ^ int(remote.picture_hash, 16)
            if differing.bit_count() > PICTURE_TOLERANCE:
                raise ValueError(f"{url} is another picture than the pinned one")

    pooch.retrieve(remote.url, remote.sha256, file.name, file.parent, downloader=resume_download)


def _download_source(name: str, files: Mapping[str, Remote], staging: Path, target: Path) -> None:
    """Download into `staging`, where a later run can resume, and then fill `target`."""
    pooch.get_logger().setLevel("WARNING")
    single = len(files) == 1
    with Downloader(progress=single) as downloader:
        for path, remote in tqdm(files.items(), name, unit="file", disable=single):
            _retrieve_file(remote, staging / path, downloader)
    if AARIZ in files:
        _unpack_aariz(staging / AARIZ, target)
    else:
        shutil.copytree(staging, target)


def fetch_sources(
    data: Path, *, mirror: Path | None, sources: Mapping[str, Mapping[str, Remote]], staging: Path
) -> dict[str, str]:
    """Add the sources that the directory `data` lacks.

    Args:
        data: Gets a directory for each source.
        mirror: A directory to copy sources from, where it has them.
        sources: From `read_origins`.
        staging: The directory of partial downloads.

    Returns:
        By source, the cause of each failure.
    """
    failures = {}
    for name, files in sources.items():
        if (data / name).is_dir():
            continue
        partial = data / f".{name}.part"
        shutil.rmtree(partial, ignore_errors=True)
        try:
            if mirror and (mirror / name).is_dir():
                print(f"Copying {name} from the mirror", file=sys.stderr)
                shutil.copytree(mirror / name, partial, copy_function=shutil.copyfile)
                for directory in (partial, *partial.rglob("*/")):  # the mirror may be read-only
                    directory.chmod(directory.stat().st_mode | 0o200)
            else:
                print(f"Downloading {name} from its origin", file=sys.stderr)
                _download_source(name, files, staging / name, partial)
            partial.rename(data / name)
            shutil.rmtree(staging / name, ignore_errors=True)
        except (OSError, ValueError, zipfile.BadZipFile) as error:
            failures[name] = str(error)
        finally:
            shutil.rmtree(partial, ignore_errors=True)
    return failures


def write_marker(directory: Path) -> None:
    """Write the output of the `download` stage, which data.dvc depends on."""
    (directory / ".downloaded").write_text("The download stage has run.\n", encoding="utf-8")


def fetch_public_data() -> set[str]:
    """Fetch what data/ lacks, print each failure, and return the sources that are still missing."""
    data, staging = paths.ROOT / "data", paths.ROOT / "runs/.downloads"
    failures = fetch_sources(data, mirror=get_mirror(), sources=read_origins(), staging=staging)
    for name, reason in failures.items():
        print(f"Could not get {name}: {reason}", file=sys.stderr)
    if "aariz" not in failures:
        write_marker(paths.ROOT)
    return set(failures)
