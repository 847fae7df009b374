import os
import subprocess
import sys

from scan_builders import save_head


def test_a_first_run_says_once_that_it_compiles(tmp_path):
    save_head(tmp_path / "head.nii.gz", 0)
    # The note is due early, so that the machine's speed does not decide.
    script = "from anatsim.cli import feedback, main; feedback.NOTE_SECONDS = 0.3; main()"
    command = [sys.executable, "-c", script, "images", "add", tmp_path / "library", tmp_path / "head.nii.gz"]
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "empty")}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    assert done.stderr.count("also compiles") == 1
