"""The real engine, but given a number of threads it never gets past the model. It leaves a file to say so."""

import time
from pathlib import Path

from perflab.engines.onnxruntime import OnnxRuntime


class Stuck(OnnxRuntime):
    name = "stuck"

    def check(self, settings, model):
        if settings.threads:
            Path("stuck").touch()
            time.sleep(3600)
