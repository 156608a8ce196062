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
from tests.support.native import check_whole, rows

pytestmark = pytest.mark.frameworks


def test_libpaddle_agrees_with_nm():
    path = Path(importlib.util.find_spec("paddle").origin).parent / "base/libpaddle.so"
    result = perflab.size(path, by="symbol", top=100)
    check_whole(result, path.stat().st_size)
    listing = subprocess.run(["nm", "-D", "-S", "-t", "d", path], capture_output=True, text=True, check=True).stdout
    places = set(re.findall(r"(?m)^(\d+) (\d+) [TWRDVu] ", listing))
    largest = sorted((int(size) for _, size in places), reverse=True)[:20]
    assert result.frame.query("symbols == 1")["file_bytes"][:20].tolist() == largest
    assert "stripped: its symbols cover" in result.findings[0]
    assert "libphi_core.so" in set(result.tables["targets"].query("type == 'library'")["target"])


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
