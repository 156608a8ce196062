import sys
from pathlib import Path

from perflab.engines.onnxruntime.builds import find_clash, installed_builds


def install(folder, name, version, file="onnxruntime/__init__.py"):
    (records := Path(folder, f"{name.replace('-', '_')}-{version}.dist-info")).mkdir(parents=True)
    Path(folder, file).parent.mkdir(exist_ok=True)
    (records / "METADATA").write_text(f"Name: {name}\nVersion: {version}\n")
    (records / "RECORD").write_text(f"LICENSE,,\n{file},sha256=x,1\n")


def test_a_build_is_known_by_its_files_and_not_by_its_name():
    install("site", "onnxruntime", "1.24.1")
    install("site", "ort-nightly", "1.25.0")
    install("site", "onnxruntime-genai", "0.9", "onnxruntime_genai/__init__.py")
    assert installed_builds(["site", "absent", "site"]) == [("ort-nightly", "1.25.0"), ("onnxruntime", "1.24.1")]


def test_a_build_that_is_hidden_from_another_folder_clashes_too(monkeypatch):
    install("system", "onnxruntime-gpu", "1.24.4")
    install("user", "onnxruntime", "1.32.0")
    monkeypatch.setattr(sys, "path", ["user", "system"])
    repair = "pip uninstall -y onnxruntime-gpu onnxruntime && pip install onnxruntime-gpu==1.24.4"
    assert find_clash().repair == f"To keep onnxruntime-gpu, run `{repair}`."


def test_two_versions_of_one_build_are_no_clash(monkeypatch):
    install("system", "onnxruntime", "1.24.4")
    install("user", "onnxruntime", "1.32.0")
    monkeypatch.setattr(sys, "path", ["user", "system"])
    assert find_clash() is None
