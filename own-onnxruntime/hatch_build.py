"""Builds the project in the folder above, without the requirements that would bring in a build of onnxruntime."""

import tomllib
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from hatchling.metadata.plugin.interface import MetadataHookInterface

_ROOT = Path(__file__).resolve().parents[1]
_PROJECT = tomllib.loads((_ROOT / "pyproject.toml").read_text("utf-8"))


class Metadata(MetadataHookInterface):
    def update(self, metadata: dict[str, Any]) -> None:
        project = _PROJECT["project"]
        metadata |= {key: project[key] for key in metadata["dynamic"] if key in project}
        metadata["dependencies"] = _kept(project["dependencies"])
        metadata["optional-dependencies"] = {
            extra: _kept(requirements) for extra, requirements in project["optional-dependencies"].items()
        }


class Files(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            raise ValueError("This folder can't be installed as editable. Leave out -e.")
        packages = _PROJECT["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
        build_data["force_include"] |= {str(_ROOT / package): Path(package).name for package in packages}


def _kept(requirements: list[str]) -> list[str]:
    return [each for each in requirements if not each.startswith("onnxruntime")]
