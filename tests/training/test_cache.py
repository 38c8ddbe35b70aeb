import shutil
from functools import partial

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.linear_model import LogisticRegression

from cvmlib.anatomy.landmarks import add_midpoints
from cvmlib.models import Measurements, ShippedStager, Stacking
from cvmlib.training import cache, keys, workers
from cvmlib.training.cache import Cache
from cvmlib.training.keys import compute_key


def build_task(value):
    return partial(add_midpoints, np.full((13, 2), float(value)))


@pytest.mark.parametrize(
    ("cores", "gpu", "task_count", "jobs", "expected"),
    [
        (2, "", 1, -1, 1),
        (2, "", 4, -1, 2),
        (2, "", 5, -1, 3),
        (2, "", 99, -1, 2),
        (2, "", 5, 2, 2),
        (16, "H100", 47, -1, workers.MAX_GPU_WORKERS),
        (8, "H100", 47, 8, 8),
    ],
)
def test_workers_fill_the_cores_and_few_share_a_gpu(
    monkeypatch, cores, gpu, task_count, jobs, expected
):
    monkeypatch.setattr(workers.joblib, "effective_n_jobs", lambda _: cores)
    monkeypatch.setattr(workers, "find_gpu", lambda: gpu)
    assert workers.count_workers(task_count, jobs) == expected


def test_a_killed_run_resumes_without_refitting(tmp_path, monkeypatch):
    started, run_task = [], workers.run_task

    def interrupt_third_task(key, task):
        started.append(task.args[0][0, 0])
        if len(started) == 3:
            raise KeyboardInterrupt
        return run_task(key, task)

    monkeypatch.setattr(workers, "run_task", interrupt_third_task)
    tasks, store = [build_task(value) for value in range(4)], Cache(tmp_path)
    with pytest.raises(KeyboardInterrupt):
        store.finish_tasks(tasks, label="", jobs=1)
    finished = store.finish_tasks(tasks, label="", jobs=1)
    assert started == [0, 1, 2, 2, 3]
    assert [store.load_entry(key)[0][18, 0] for key in finished] == [0, 1, 2, 3]


@pytest.mark.parametrize("size", [0, 4, 200, -1])
def test_a_truncated_entry_is_computed_again(tmp_path, size):
    store = cache.Cache(tmp_path)
    [key] = store.finish_tasks([build_task(7)], label="", jobs=1)
    for finish in (store.call_task, lambda task: store.finish_tasks([task], label="", jobs=1)):
        (tmp_path / key).write_bytes((tmp_path / key).read_bytes()[:size])
        finish(build_task(7))
        assert store.load_entry(key)[0][18, 0] == 7


@pytest.mark.parametrize(
    "build",
    [
        build_task,
        lambda n: {"a": {"n": n}},
        lambda n: LogisticRegression(alpha=n),
        lambda n: pd.DataFrame({"crop": [np.full((40, 40), 1), np.pad([[n]], 99)]}),
        lambda n: pd.DataFrame({"age": [1.0]}, index=[f"case-{n}"]),
    ],
)
def test_the_key_follows_every_value(build):
    assert compute_key(build(1)) == compute_key(build(1)) != compute_key(build(2))


def test_code_from_outside_the_library_is_never_reused():
    assert compute_key(partial(build_task, 1)) != compute_key(partial(build_task, 1))


def test_the_key_follows_the_weights_that_an_estimator_loads(tmp_path, monkeypatch):
    [shipped] = (file for file in ShippedStager().get_weight_files() if file.name == "stager.json")
    file = shutil.copy(shipped, tmp_path / "stager.json")
    monkeypatch.setattr(ShippedStager, "get_weight_files", lambda _: [file])
    before = compute_key({"nested": [ShippedStager()]})
    assert compute_key({"nested": [ShippedStager()]}) == before
    file.write_bytes(file.read_bytes().replace(b"1", b"2"))
    assert compute_key({"nested": [ShippedStager()]}) != before


@pytest.mark.parametrize(
    ("edited", "changed"),
    [
        ("models/stacking/ratios.py", [True, False]),
        ("models/common/base.py", [True, True]),
        ("training/fold.py", [True, True]),
        ("models/cnndf/network.py", [False, False]),
        ("data/dicom/display.py", [False, False]),
        ("study/plots.py", [False, False]),
    ],
)
def test_the_key_follows_an_estimators_own_and_shared_code_only(monkeypatch, edited, changed):
    assert (keys.PACKAGE / edited).exists()
    models, hash_file = [Stacking(), Measurements()], keys.compute_file_checksum
    before = list(map(compute_key, models))
    monkeypatch.setattr(keys, "hash_code", keys.hash_code.__wrapped__)
    monkeypatch.setattr(
        keys, "compute_file_checksum", lambda f: "" if f.match(edited) else hash_file(f)
    )
    assert [compute_key(m) != key for m, key in zip(models, before, strict=True)] == changed


def test_a_new_version_of_a_library_changes_the_key(monkeypatch):
    seen = {compute_key(LogisticRegression())}
    monkeypatch.setattr(sklearn, "__version__", "99")
    seen.add(compute_key(LogisticRegression()))
    monkeypatch.setattr(keys, "get_library_versions", lambda: {"numpy": "99"})
    seen.add(compute_key(LogisticRegression()))
    assert len(seen) == 3
