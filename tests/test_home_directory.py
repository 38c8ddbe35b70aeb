"""The entry points turn off their libraries' telemetry, and write nothing in the home directory."""

import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
from PIL import Image

from cvmlib.anatomy.landmarks import COLUMNS
from cvmlib.data.phantom import phantom_cohort

ROOT = Path(__file__).parents[1]
OPT_OUT_VARIABLES = ("ORT_DISABLE_TELEMETRY", "HF_HUB_DISABLE_TELEMETRY", "DVC_NO_ANALYTICS")

#: Runs first in each process. If cvmlib has not opted out, the import fails before ONNX Runtime
#: can start, so a regression fails the test without sending anything.
IMPORT_GUARD = """
import os, sys

class Guard:
    def find_spec(self, name, path, target=None):
        if name == "onnxruntime" and os.environ.get("ORT_DISABLE_TELEMETRY") != "1":
            sys.exit("onnxruntime was imported with telemetry on")

sys.meta_path.insert(0, Guard())
"""
COMMANDS = """
from cvmlib.cli import app

for line, expected_status in [
    ("stage ramp.png --csv stages.csv --report pages", 1),
    ("check cohort.csv --csv checked.csv", 0),
    ("validate cohort.csv --out validation", 0),
    ("adapt landmarks.csv --out adapted", 0),
]:
    assert (app(line.split(), standalone_mode=False) or 0) == expected_status, line
"""


def run_in_empty_home(code, directory, python=sys.executable):
    """Return the process's output, and the paths that it created in its home directory."""
    home = directory / "home"
    home.mkdir()
    environment = {"HOME": str(home), "PYTHONPATH": str(ROOT)}
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    command = [python, "-c", IMPORT_GUARD + code]
    output = subprocess.check_output(command, cwd=directory, env=environment, text=True)
    return output, list(home.rglob("*"))


def test_the_commands_write_nothing_in_the_home_directory(tmp_path):
    Image.linear_gradient("L").save(tmp_path / "ramp.png")
    (tmp_path / "cohort.csv").write_text("file,stage\nramp.png,3\n")
    phantoms = phantom_cohort(12)
    table = pd.DataFrame(phantoms.landmarks[:, :13].reshape(12, -1), columns=COLUMNS)
    table.assign(stage=phantoms.stages).to_csv(tmp_path / "landmarks.csv", index_label="case")
    output, created = run_in_empty_home(COMMANDS, tmp_path)
    assert "adapted: kappa" in output
    assert created == []


def test_stage_writes_nothing_in_the_home_directory(tmp_path):
    Image.linear_gradient("L").save(tmp_path / "ramp.png")
    code = "import cvmlib; cvmlib.stage('ramp.png'); print('onnxruntime' in sys.modules)"
    assert run_in_empty_home(code, tmp_path) == ("True\n", [])


def test_child_processes_inherit_the_opt_outs_even_if_they_were_disabled(tmp_path):
    code = f"""
os.environ.update(dict.fromkeys({OPT_OUT_VARIABLES}, "0"))
import cvmlib
os.system("printenv {" ".join(OPT_OUT_VARIABLES)}")
"""
    assert run_in_empty_home(code, tmp_path)[0].split() == ["1", "1", "1"]


def test_the_pipeline_keeps_library_state_in_the_checkout(tmp_path):
    python = tmp_path / "checkout/scripts/python"
    python.parent.mkdir(parents=True)
    (ROOT / "scripts/python").copy(python, preserve_metadata=True)
    code = """
import IPython.paths, jupyter_core.paths, matplotlib

print(matplotlib.get_cachedir(), IPython.paths.get_ipython_dir(), sep="\\n")
print(os.environ["KERAS_HOME"])
print(jupyter_core.paths.jupyter_config_dir(), jupyter_core.paths.jupyter_runtime_dir(), sep="\\n")
"""
    output, created = run_in_empty_home(code, tmp_path, python)
    state_directory = tmp_path.resolve() / "checkout/runs/.state"
    assert [Path(line).is_relative_to(state_directory) for line in output.splitlines()] == [
        True
    ] * 5
    assert created == []
