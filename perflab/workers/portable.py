"""Pickles that another version of Python and of NumPy can read. Those of paths and arrays name private modules."""

import io
import pickle
import sys
from pathlib import Path, PurePath
from typing import Any


class Portable(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        return reduced(value)


def reduced(value: Any) -> Any:
    if isinstance(value, PurePath):
        return _path, (str(value),)
    if (numpy := sys.modules.get("numpy")) is None or not isinstance(value, numpy.ndarray | numpy.generic):
        return NotImplemented
    array = numpy.asarray(value)
    if array.dtype.name == "bfloat16":
        # Only ml_dtypes has this type, and float32 holds each of its values.
        array = array.astype("float32")
    data = array.ravel().tolist() if array.dtype.hasobject else bytearray(array.tobytes())
    return _array, (data, array.dtype.str, array.shape, isinstance(value, numpy.generic))


def dumps(value: object) -> bytes:
    Portable(stream := io.BytesIO(), 5).dump(value)
    return stream.getvalue()


def _path(text: str) -> Path:
    return Path(text)


def _array(data: Any, dtype: str, shape: tuple[int, ...], is_scalar: bool) -> Any:
    import numpy as np

    flat = np.fromiter(data, object, len(data)) if isinstance(data, list) else np.frombuffer(data, dtype).copy()
    return flat[0] if is_scalar else flat.reshape(shape)
