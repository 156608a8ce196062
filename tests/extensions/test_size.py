"""`size` on the frameworks' real libraries, and on models that Paddle saved."""

import importlib.util
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import perflab
from tests.support import paddle_models
from tests.support.native import check_whole, rows, said

pytestmark = pytest.mark.frameworks


def test_libpaddle_agrees_with_nm():
    path = Path(importlib.util.find_spec("paddle").origin).parent / "base/libpaddle.so"
    result = perflab.size(path, by="symbol", top=100)
    check_whole(result, path.stat().st_size)
    # Whether it is stripped differs from one platform's wheel to another's.
    full = said("nm", "-S", "-t", "d", path)
    sizes = set(map(int, re.findall(r"(?m)^\d+ (\d+) \w ", full or said("nm", "-D", "-S", "-t", "d", path))))
    single = result.frame.query("symbols == 1")["file_bytes"]
    assert len(single) > 20
    assert set(single) <= sizes
    assert ("stripped: its symbols cover" in result.findings[0]) == (not full)
    needed = re.findall(r"NEEDED.*\[(.*)\]", said("readelf", "-d", path))
    assert set(result.tables["targets"].query("depth == 1")["target"]) == set(needed)


@pytest.mark.parametrize("suffix", [".json", ".pdmodel"])
def test_a_model_that_paddle_saved(suffix):
    cnn = paddle_models.Cnn()
    if suffix == ".json":
        cnn.eval()
        paddle_models.save(cnn, "cnn", [None, 3, 8, 8])
    else:
        environment = os.environ | {"FLAGS_enable_pir_api": "0"}
        subprocess.run(
            [sys.executable, paddle_models.__file__, "cnn"], env=environment, check=True, capture_output=True
        )
    result = perflab.size(f"cnn{suffix}", by="weight")
    check_whole(result, sum(Path(f"cnn{each}").stat().st_size for each in (suffix, ".pdiparams")))
    found = {re.sub(r"_\d+\.", ".", name): size for name, size in rows(result).items() if name != "[unattributed]"}
    assert found == {re.sub(r"_\d+\.", ".", each.name): each.numpy().nbytes for each in cnn.state_dict().values()}
