"""Each fault test has a short form, and the full counts that `make soak` asks for."""

import os

SOAKING = bool(os.environ.get("PERFLAB_SOAK"))


def count(short, full):
    return full if SOAKING else short
