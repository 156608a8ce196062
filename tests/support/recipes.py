"""Running the code that `tune` hands over, in a Python where perflab can't be imported."""

import subprocess
import sys

import numpy as np

_BEFORE = "import sys\nsys.modules['perflab'] = None\n"
_AFTER = """
import numpy
outputs = run(dict(numpy.load('recipe-in.npz')))
numpy.savez('recipe-out.npz', *(outputs if isinstance(outputs, list) else [outputs]))
"""


def run_recipe(code, inputs, setup=""):
    np.savez("recipe-in.npz", **inputs)
    subprocess.run(
        [sys.executable, "-c", _BEFORE + setup + code + _AFTER], check=True, capture_output=True, timeout=600
    )
    return list(np.load("recipe-out.npz").values())
