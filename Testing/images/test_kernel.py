import os
import subprocess
import sys

MODULE = """
import os
from anatsim.images.kernel import kernel

@kernel
def double(number):
    return 2 * number

def warm_up():
    double(1)
    with open("warmed-by", "w") as file:
        file.write(str(os.getpid()))
"""
SCRIPT = """
import os, loops
from anatsim.images.kernel import warming_up
with warming_up(loops.warm_up):
    pass
print(loops.double(21), len(loops.double.stats.cache_misses), open("warmed-by").read() == str(os.getpid()))
"""


def test_another_process_compiles_on_the_first_run_and_none_on_the_next(tmp_path):
    (tmp_path / "loops.py").write_text(MODULE)
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    runs = [
        subprocess.check_output([sys.executable, "-c", SCRIPT], cwd=tmp_path, env=environment, text=True).split()
        for _ in range(2)
    ]
    assert runs == [["42", "0", "False"], ["42", "0", "True"]]
