"""pandas' options are the user's to set, and some of them change what perflab's own tables would say."""

import contextlib
import sys
import threading
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

# No version of pandas has them all.
_USUAL = {
    "compute.use_numba": False,
    "future.distinguish_nan_and_na": False,
    "future.no_silent_downcasting": False,
    "future.python_scalars": False,
    "mode.chained_assignment": "warn",
    "mode.data_manager": "block",
    "mode.use_inf_as_na": False,
}


@contextlib.contextmanager
def usual_pandas_options() -> Iterator[None]:
    """For perflab's own work, and never around the code that it measures. It serves as a decorator too.

    Options are shared by all threads, so a job in the background leaves them to the cells that run meanwhile.
    """
    pandas = sys.modules.get("pandas") if threading.current_thread() is threading.main_thread() else None
    if not pandas or not hasattr(pandas, "__version__"):
        yield
        return
    users: dict[str, Any] = {}
    try:
        _set(pandas, _USUAL | {"future.infer_string": not pandas.__version__.startswith("2.")}, users)
        yield
    finally:
        if users:
            _set(pandas, users, {})


def _set(pandas: Any, options: Mapping[str, Any], replaced: dict[str, Any]) -> None:
    # Even to read a deprecated option gives a warning.
    with warnings.catch_warnings(action="ignore"):
        for name, value in options.items():
            # Without numba, pandas takes `use_numba` and only then complains.
            with contextlib.suppress(pandas.errors.OptionError, ImportError):
                if (before := pandas.get_option(name)) != value:
                    replaced[name] = before
                    pandas.set_option(name, value)
