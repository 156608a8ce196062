"""The way into a child process. A spawned one imports this before its job, so it imports nothing that could fail."""

import os

from perflab.core.neighbours import libraries


class SampledRun:
    """Stands in for one process's `run`. It travels with the process, whether that is forked or pickled."""

    def __init__(self, process: object, folder: str) -> None:
        self._process, self._folder = process, folder

    def __call__(self) -> object:
        process = self._process
        del process.run  # type: ignore[attr-defined]
        run, name = process.run, process.name  # type: ignore[attr-defined]
        try:
            with libraries:
                from perflab.profiling.child import ChildSampler
                from perflab.profiling.launch import launch

            sampler = ChildSampler(os.path.join(self._folder, f"{os.getpid()}.jsonl"), name)
            sampler.start()
        except Exception:
            return run()
        try:
            return launch(run)
        finally:
            sampler.finish()
