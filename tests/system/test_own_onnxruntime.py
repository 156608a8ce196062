"""Installing beside another build of onnxruntime. The usual wheel, under another name, stands for the GPU's."""

import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

pytestmark = pytest.mark.system
CHECKOUT = Path(__file__).parents[2]
BUILD = "python -c \"import onnxruntime; print(getattr(onnxruntime, 'BUILD', 'plain'))\""
RUN_TWICE = """python -W always -c "import perflab
for _ in range(2): print(perflab.run('model.onnx', budget=0.01).frame['verdict'][0])" """


def repack_as_gpu(folder):
    """Its version is one that no index has, so that pip takes this file."""
    subprocess.run([sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "onnxruntime"], check=True)
    (plain,) = Path().glob("onnxruntime-*.whl")
    version = plain.name.split("-")[1]
    old, new = f"onnxruntime-{version}", f"onnxruntime_gpu-{version}+test"
    folder.mkdir()
    with zipfile.ZipFile(plain) as source, zipfile.ZipFile(folder / plain.name.replace(old, new), "w") as target:
        for name in source.namelist():
            data = source.read(name)
            if name.endswith("/METADATA"):
                data = re.sub(rb"(?m)^Name: \S+", b"Name: onnxruntime-gpu", data, count=1)
                data = re.sub(rb"(?m)^Version: \S+", rb"\g<0>+test", data, count=1)
            elif name.endswith("/RECORD"):
                data = data.replace(old.encode(), new.encode())
            elif name == "onnxruntime/__init__.py":
                data += b"\nBUILD = 'gpu'\n"
            target.writestr(name.replace(old, new), data)


@pytest.mark.soak
def test_the_readmes_line_keeps_the_build_and_a_clash_comes_with_a_repair_that_works(tmp_path):
    repack_as_gpu(wheels := tmp_path / "wheels")
    subprocess.run([sys.executable, "-m", "venv", "env"], check=True)
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"} | {
        "PATH": os.pathsep.join([str(tmp_path / "env/bin"), os.defpath]),
        "PIP_FIND_LINKS": str(wheels),
    }

    def shell(line, folder=tmp_path):
        done = subprocess.run(["sh", "-c", line], cwd=folder, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, (line, done.stdout, done.stderr)
        return done

    def assert_whole():
        assert shell(BUILD).stdout == "gpu\n"
        shell("pip check")
        done = shell(RUN_TWICE)
        assert (done.stdout.split(), "PerflabWarning" in done.stderr) == (["baseline"] * 2, False)

    shell(f"pip install {next(wheels.iterdir())}")
    (line,) = re.findall(r"(?m)^pip install .*own-onnxruntime.*", (CHECKOUT / "README.md").read_text("utf-8"))
    shell(line, CHECKOUT)
    shell('pip install "perflab[reports]" && perflab example model.onnx && perflab export --help')
    assert_whole()
    files = shell("pip show --files perflab").stdout.partition("Files:")[2]

    shell("pip install .", CHECKOUT)
    assert shell(BUILD).stdout == "plain\n"
    packaged = r"(?m)^  (?:perflab|perflab_\w+)/.*"
    assert re.findall(packaged, files) == re.findall(packaged, shell("pip show --files perflab").stdout) != []
    (warning,) = re.findall(r"PerflabWarning: (.*)", shell(RUN_TWICE).stderr)
    assert re.match(r"onnxruntime-gpu \S+ and onnxruntime \S+ are installed together", warning)
    assert warning in shell('python -c "import perflab; print(*perflab.doctor().findings)"').stdout
    for step in re.findall("`(.+?)`", warning):
        shell(step, CHECKOUT)
    assert_whole()
