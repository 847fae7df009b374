"""Run inside Slicer: the unittest cases of a module, with the outcome written as JSON.

Slicer's exit status alone would not show that no test ran.
"""

import importlib
import json
import os
import sys
import unittest
from pathlib import Path

import slicer

sys.path += [str(Path(__file__).parent), str(Path(__file__).parent / "host")]
if only := os.environ.get("ANATSIM_TEST_ONLY", "").split():
    unittest.defaultTestLoader.testNamePatterns = [f"*{words}*" for words in only]
suite = unittest.defaultTestLoader.loadTestsFromModule(importlib.import_module(os.environ["ANATSIM_TEST_MODULE"]))
result = unittest.TextTestRunner(sys.stdout, verbosity=2).run(suite)
outcome = {
    "ran": result.testsRun - len(result.skipped),
    "failures": [f"{case}\n{trace}" for case, trace in result.failures + result.errors],
}
Path(os.environ["ANATSIM_TEST_OUTCOME"]).write_text(json.dumps(outcome))
slicer.util.exit(0)
