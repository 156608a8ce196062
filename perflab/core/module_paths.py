"""One spelling for the place of a module in a network."""

import re


def module_path(dotted: str) -> str:
    """`encoder.layer.3.attention` as `encoder/layer.3/attention`, which is how ONNX exporters write it."""
    return "/".join(re.findall(r"(?!\d+(?:\.|$))[^.]+\.\d+(?=\.|$)|[^.]+", dotted))
