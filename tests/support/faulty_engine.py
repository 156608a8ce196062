"""The real engine, with a fault that an option sets off. It registers as any third party's engine would."""

import ctypes
import dataclasses
import os
import signal
import time

from perflab.engines.onnxruntime import OnnxRuntime

FAULTS = {
    "segfault": lambda: ctypes.string_at(0),
    "killed": lambda: os.kill(os.getpid(), signal.SIGKILL),
    "exit": lambda: (print("giving up", flush=True), os._exit(3)),
    "hang": lambda: time.sleep(3600),
    "memory": lambda: bytearray(1 << 60),
    "swell": lambda: ([time.sleep(0.01) or b"x" * 10**7 for _ in range(300)], time.sleep(3600)),
    "abort": os.abort,
}


class Faulty(OnnxRuntime):
    name = "faulty"

    def check(self, settings, model):
        pass

    def inspect(self, model, settings, folder, thorough):
        return super().inspect(model, dataclasses.replace(settings, options={}), folder, thorough)

    def load(self, model, settings):
        if settings.options.get("after") == "load":
            FAULTS[settings.options["fault"]]()
        session = super().load(model, dataclasses.replace(settings, options={}))
        run, calls = session.run, iter(range(10**9))

        def run_or_fail(inputs):
            print("engines print, and that must not reach the pipe")
            if next(calls) == settings.options.get("after", 0) and "fault" in settings.options:
                FAULTS[settings.options["fault"]]()
            return run(inputs)

        session.run = run_or_fail
        return session
