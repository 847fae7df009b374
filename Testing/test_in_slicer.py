"""The tests that need the real application. SLICER names its launcher; without it they are skipped."""

import csv
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from contract.workspace import write_workspace

from anatsim import shape
from anatsim.images.phantoms import head, write_series
from anatsim.shape.synthetic import synthetic_populations, write_populations

ROOT = Path(__file__).parents[1]
MODULES = ["FeatureManifold", "ShapeSimilarity"]
CASES = {module: ROOT / module / f"{module}Lib" / "selftest.py" for module in MODULES}
CASES["host_cases"] = ROOT / "Testing" / "host" / "host_cases.py"
CASES["contract.logic_cases"] = ROOT / "Testing" / "contract" / "logic_cases.py"
CASES |= {f"window.{name}": ROOT / "Testing" / "window" / f"{name}.py" for name in ("manifold_cases", "shape_cases")}
# ANATSIM_INSTALLED names the modules' folder of an installed extension, to be tested in place of the checkout.
PATHS = [os.environ["ANATSIM_INSTALLED"]] if "ANATSIM_INSTALLED" in os.environ else [ROOT / name for name in MODULES]
SCREEN = ["xvfb-run", "-a", "-s", "-screen 0 2800x1600x24"]  # room for a laptop's window at 200 %

pytestmark = pytest.mark.skipif(not os.environ.get("SLICER"), reason="SLICER does not name a Slicer launcher")


def slicer(*arguments, window=False, **environment):
    needs_display = sys.platform == "linux" and not os.environ.get("DISPLAY") and shutil.which("xvfb-run")
    command = [*(SCREEN if needs_display else []), os.environ["SLICER"], "--no-splash", "--disable-settings"]
    command += [*([] if window else ["--no-main-window"]), "--additional-module-paths", *PATHS, *arguments]
    environment = os.environ | {name: str(value) for name, value in environment.items()}
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "errors": "replace"}
    with tempfile.TemporaryDirectory() as folder:  # Slicer leaves an empty DICOM database in its current folder
        return subprocess.run(command, cwd=folder, env=environment, timeout=1800, **output)


@pytest.mark.parametrize("module", CASES)
def test_every_self_test_runs_and_passes(module, tmp_path):
    file = tmp_path / "outcome.json"
    runner = ROOT / "Testing" / "slicer_runner.py"
    environment = {"ANATSIM_TEST_MODULE": module, "ANATSIM_TEST_OUTCOME": file, "ANATSIM_TEST_WORKSPACE": tmp_path}
    if module.startswith("contract"):
        write_workspace(tmp_path)
    done = slicer("--testing", "--python-script", runner, window=module.startswith("window"), **environment)
    assert file.exists(), done.stdout
    outcome = json.loads(file.read_text())
    assert not outcome["failures"], "\n".join(outcome["failures"])
    assert outcome["ran"] > 0
    if not os.environ.get("ANATSIM_TEST_ONLY"):
        assert outcome["ran"] == len(re.findall(r"^    def test", CASES[module].read_text(), re.MULTILINE))
    assert "Traceback" not in done.stdout, done.stdout  # an exception in a Qt slot reaches no test
    assert done.returncode == 0, done.stdout


def test_the_example_script_audits_a_folder(tmp_path):
    for patient, scan in [("A", 0), ("B", 1)]:
        write_series(head(1, scan=scan), tmp_path / "scans" / patient, patient)
    script = ROOT / "examples" / "audit_scans.py"
    done = slicer("--python-script", script, tmp_path / "scans", tmp_path / "results", "--install")
    assert done.returncode == 0, done.stdout
    with (tmp_path / "results" / "groups.csv").open() as stream:
        assert [row["group"] for row in csv.DictReader(stream)] == ["1", "1"]


def test_the_example_script_compares_shapes(tmp_path):
    folders = write_populations(synthetic_populations(8, 200), tmp_path)
    script = ROOT / "examples" / "compare_shapes.py"
    done = slicer("--python-script", script, *folders[:2], tmp_path / "results", "--install")
    assert done.returncode == 0, done.stdout
    with (tmp_path / "results" / "pairs.csv").open(encoding="utf-8-sig") as stream:
        [row] = csv.DictReader(stream)
    assert float(row["overlap"]) == pytest.approx(shape.compare(*folders[:2]).pairs[0].overlap)


def test_a_script_that_was_not_told_to_install_fails_with_the_line_to_run(tmp_path):
    script = ROOT / "examples" / "audit_scans.py"
    done = slicer("--python-script", script, tmp_path, tmp_path / "results", ANATSIM_PACKAGES=tmp_path / "packages")
    assert done.returncode != 0
    assert "FeatureManifoldLogic().installPackages()" in done.stdout
    assert not (tmp_path / "packages").exists()
