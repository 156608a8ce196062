"""The start of a worker in another environment. It runs as a script, before perflab can be imported there.

The worker sees that environment's packages, and of perflab's only the few that it is lent by name.
"""

import json
import sys
from collections.abc import Iterator
from importlib import machinery, metadata
from typing import Any


class _EntryPoints(metadata.Distribution):
    def __init__(self, text: str) -> None:
        self._files = {"entry_points.txt": text, "METADATA": "Name: perflab\nVersion: 0\n"}

    def read_text(self, filename: str) -> str | None:
        return self._files.get(filename)

    def locate_file(self, path: Any) -> Any:
        raise NotImplementedError


class _Lender:
    """`folders` has, by the name of a package, the folder that holds it."""

    def __init__(self, folders: dict[str, str], entry_points: str) -> None:
        self._folders, self._entry_points = folders, entry_points

    def find_spec(self, name: str, path: object = None, target: object = None) -> machinery.ModuleSpec | None:
        return machinery.PathFinder.find_spec(name, [self._folders[name]]) if name in self._folders else None

    def find_distributions(self, context: Any = None) -> Iterator[metadata.Distribution]:
        if getattr(context, "name", None) is None:
            yield _EntryPoints(self._entry_points)


if __name__ == "__main__":
    sys.path[:], folders, entry_points = json.loads(sys.argv[1])
    sys.meta_path.insert(0, _Lender(folders, entry_points))
    from perflab.workers.serving import serve

    serve(int(sys.argv[2]), is_guest=True)
