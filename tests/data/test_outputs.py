import errno
import json
import ntpath
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cvmlib.data import outputs
from cvmlib.data.outputs import (
    check_directory,
    compute_checksum,
    get_relative_path,
    read_directory,
    update_directory,
)
from cvmlib.data.spreadsheet import open_table
from cvmlib.errors import InputError


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(outputs, "RETRY_DELAYS", (0, 0, 0))


def open_test_table(source="films", name="t.csv", command="cvm check"):
    return open_table(name, command=command, inputs=[Path(source)])


def write_table(contents, *arguments, **options):
    with open_test_table(*arguments, **options) as write:
        write(contents)


def read_visible_files():
    files = read_directory(Path())
    return {
        name: contents for name, contents in files.items() if not Path(name).name.startswith(".")
    }


def fail_replace(monkeypatch, error, call_numbers):
    """Make those calls of os.replace, counted from 0, raise `error`."""
    original_replace, calls = os.replace, []

    def replace(*arguments):
        calls.append(arguments)
        if len(calls) - 1 in call_numbers:
            raise error
        original_replace(*arguments)

    monkeypatch.setattr(os, "replace", replace)


def test_our_file_is_replaced_for_the_same_input():
    write_table(b"1")
    write_table(b"2", Path("films").absolute())
    assert read_visible_files() == {"t.csv": b"2"}
    assert sorted(path.name for path in Path().iterdir()) == [".t.csv.cvmlib", "t.csv"]


@pytest.mark.parametrize("options", [{"source": "films-2"}, {"command": "cvm stage"}])
def test_the_file_of_another_input_or_command_stays(options):
    write_table(b"1")
    with pytest.raises(InputError, match="another input"):
        write_table(b"2", **options)
    assert read_visible_files() == {"t.csv": b"1"}


@pytest.mark.parametrize("record", [None, b"{", b"[]", b'{"later": 1}'])
def test_a_changed_file_and_one_without_a_valid_record_stay(record):
    write_table(b"1")
    Path("t.csv").write_bytes(b"1, with a note")
    if record:
        Path(".t.csv.cvmlib").write_bytes(record)
    with pytest.raises(InputError, match="no record" if record else "has been changed"):
        write_table(b"2")
    assert read_visible_files() == {"t.csv": b"1, with a note"}


def test_a_file_that_is_changed_during_the_run_stays():
    with open_test_table() as write, pytest.raises(InputError, match="has been changed"):
        write(b"1")
        Path("t.csv").write_bytes(b"1, with a note")
        write(b"2")
    assert read_visible_files() == {"t.csv": b"1, with a note"}


def test_an_empty_or_deleted_file_is_free():
    Path("t.csv").touch()
    write_table(b"1")
    Path("t.csv").unlink()
    write_table(b"2", "other")
    assert read_visible_files() == {"t.csv": b"2"}


def test_a_second_run_is_refused_also_through_a_link_and_without_flock(monkeypatch):
    def reject_flock(*_):
        raise OSError(errno.EOPNOTSUPP, "Operation not supported")

    monkeypatch.setattr("fcntl.flock", reject_flock)
    Path("link.csv").symlink_to("t.csv")
    with open_test_table(), pytest.raises(InputError, match="another run"):
        write_table(b"2", name="link.csv")
    write_table(b"1", name="link.csv")
    assert Path("link.csv").is_symlink() and Path("t.csv").read_bytes() == b"1"


def test_the_lock_of_a_killed_process_is_reclaimed():
    script = """
import os, pathlib
from cvmlib.data.outputs import lock_file
with lock_file(pathlib.Path(".t.csv.cvmlib")):
    os._exit(0)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    assert list(Path().iterdir())
    write_table(b"1")
    assert read_visible_files() == {"t.csv": b"1"}


def test_a_passing_sharing_violation_is_retried_and_a_lasting_one_is_named(monkeypatch):
    fail_replace(monkeypatch, PermissionError(errno.EACCES, "Access is denied"), {1, 2, 5, 6, 7})
    write_table(b"1")
    with pytest.raises(InputError, match=r"t\.csv cannot be replaced"):
        write_table(b"2")
    assert read_directory(Path()).keys() == {".t.csv.cvmlib", "t.csv"}
    assert read_visible_files() == {"t.csv": b"1"}


def test_a_path_on_another_drive_is_absolute(monkeypatch):
    assert get_relative_path(Path("a/b"), Path("c")) == "../a/b"
    monkeypatch.setattr(os.path, "relpath", lambda *_: ntpath.relpath("C:/a", "D:/b"))
    assert get_relative_path(Path("a"), Path("b")) == Path("a").absolute().as_posix()


def test_a_private_file_stays_private():
    write_table(b"1")
    Path("t.csv").chmod(0o600)
    write_table(b"2")
    assert Path("t.csv").stat().st_mode & 0o777 == 0o600


def test_a_table_may_not_lie_in_a_publishable_directory():
    update_directory(Path("out"), {"index.html": b"1", "metrics.json": b"1"})
    with pytest.raises(InputError, match="publishable"):
        write_table(b"1", name="out/keys/t.csv")
    assert not Path("out/keys").exists()


def test_the_record_holds_when_the_whole_directory_moves():
    write_table(b"1", "study/films", name="study/t.csv")
    shutil.move("study", "moved")
    write_table(b"2", "moved/films", name="moved/t.csv")
    assert read_visible_files() == {"moved/t.csv": b"2"}


def test_records_of_version_1_are_recognised():
    Path("out").mkdir()
    for name, record_name, command, source in [
        ("t.csv", ".t.csv.cvmlib", "cvm check", "films"),
        ("out/a", "out/.cvmlib", "", compute_checksum(b"../films")),
    ]:
        Path(name).write_bytes(b"1")
        checksums = {Path(name).name: [compute_checksum(b"1")]}
        record = {"command": command, "inputs": [source], "checksums": checksums}
        Path(record_name).write_text(json.dumps(record))
    write_table(b"2")
    update_directory(Path("out"), {"b": b"2"}, inputs=[Path("films")])
    assert read_visible_files() == {"t.csv": b"2", "out/b": b"2"}


@pytest.mark.parametrize("step", range(4))
def test_a_run_that_dies_at_any_step_does_not_block_the_next(step, monkeypatch):
    write_table(b"1")
    update_directory(Path("out"), {"a": b"1", "old": b"1"})
    with monkeypatch.context() as patch:
        fail_replace(patch, KeyboardInterrupt, {step})
        with pytest.raises(KeyboardInterrupt), open_test_table() as write:
            for contents in (b"2", b"3"):
                write(contents)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        fail_replace(patch, KeyboardInterrupt, {step})
        update_directory(Path("out"), {"a": b"2", "b": b"2"})
    write_table(b"4")
    check_directory(Path("out"))
    update_directory(Path("out"), {"a": b"4"})
    assert read_visible_files() == {"t.csv": b"4", "out/a": b"4"}


def test_a_directory_loses_only_our_stale_files():
    update_directory(Path("out"), {"index": b"1", "old/deep/a": b"1", "study/a": b"1"})
    Path("out/study/notes").write_bytes(b"mine")
    check_directory(Path("out"))
    update_directory(Path("out"), {"index": b"2"})
    assert read_visible_files() == {"out/index": b"2", "out/study/notes": b"mine"}
    assert not Path("out/old").exists()


def test_the_check_names_a_changed_file_a_foreign_one_and_another_input():
    update_directory(Path("out"), {"a": b"1"}, inputs=[Path("Quill.csv")])
    assert b"Quill" not in Path("out/.cvmlib").read_bytes()
    Path("out/b").write_bytes(b"mine")
    with pytest.raises(InputError, match="another input"):
        check_directory(Path("out"), inputs=[Path("other.csv")])
    with pytest.raises(InputError, match="b is in the way"):
        check_directory(Path("out"), inputs=[Path("Quill.csv")], names=["a", "b"])
    Path("out/a").write_bytes(b"1, with a note")
    with pytest.raises(InputError, match="a has been changed"):
        check_directory(Path("out"), inputs=[Path("Quill.csv")])


def test_a_directory_without_a_record_neither_blocks_nor_loses():
    Path("out").mkdir()
    for name in ("same", "differs", "other"):
        Path("out", name).write_bytes(b"0")
    check_directory(Path("out"))
    update_directory(Path("out"), {"same": b"0", "differs": b"1"})
    kept = {"out/same": b"0", "out/other": b"0", "out.earlier/differs": b"0"}
    assert read_visible_files() == kept | {"out/differs": b"1"}


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.lists(st.tuples(st.booleans(), st.sets(st.sampled_from(["a", "b", "c/d"]))), max_size=6))
def test_no_order_of_runs_and_edits_loses_an_edit(steps):
    with tempfile.TemporaryDirectory() as root:
        directory = Path(root, "out")
        for number, (by_user, names) in enumerate(steps):
            if by_user:
                (directory / "c").mkdir(parents=True, exist_ok=True)
                for name in names:
                    (directory / name).write_text(f"edited {number} {name}")
                continue
            edited = {
                contents
                for contents in read_directory(Path(root)).values()
                if contents[:6] == b"edited"
            }
            update_directory(directory, dict.fromkeys(names, b"%d" % number))
            assert edited <= set(read_directory(Path(root)).values())
            assert {
                name
                for name, contents in read_directory(directory).items()
                if contents[:6] != b"edited"
            } == names
