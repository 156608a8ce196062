import contextlib
import functools
import signal
import sys
import threading

import pytest

from perflab.core.interrupts import InterruptGuard
from perflab.render.showing import Shown
from perflab.render.view import Image, View


def as_perflab(source, **names):
    """Frames count as perflab's by their module's name."""
    variables = {"__name__": "perflab.pretended", "signal": signal, "log": [], **names}
    exec(compile(source, "pretended.py", "exec"), variables)
    return variables


@pytest.fixture
def library(tmp_path, monkeypatch):
    """A module that is interrupted half way through its import."""
    (folder := tmp_path / "site-packages").mkdir()
    (folder / "fragile.py").write_text("import signal\nsignal.raise_signal(signal.SIGINT)\nwhole = True")
    monkeypatch.syspath_prepend(folder)
    yield
    sys.modules.pop("fragile", None)


def test_perflabs_import_ends_before_the_interrupt_goes_on(library):
    with pytest.raises(KeyboardInterrupt), InterruptGuard():
        as_perflab("import fragile")
    assert sys.modules["fragile"].whole
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_a_held_interrupt_ends_a_wait_that_follows(library):
    with InterruptGuard(), pytest.raises(KeyboardInterrupt):
        as_perflab("import fragile\nnever.wait(120)", never=threading.Event())


def test_the_users_import_is_interrupted_at_once(library):
    with pytest.raises(KeyboardInterrupt), InterruptGuard():
        as_perflab("theirs()", theirs=lambda: __import__("fragile"))
    assert "fragile" not in sys.modules


@pytest.mark.parametrize(("signals", "done"), [(1, ["put back"]), (2, [])])
def test_a_clean_up_ends_unless_the_user_insists(monkeypatch, signals, done):
    monkeypatch.setattr(InterruptGuard, "_retry", lambda self: None)
    block = as_perflab(f"def __exit__():\n {'signal.raise_signal(2);' * signals} log.append('put back')")
    with pytest.raises(KeyboardInterrupt), InterruptGuard():
        block["__exit__"]()
    assert block["log"] == done


def test_a_block_that_never_begins_is_given_up_on():
    block = as_perflab("def __enter__(): signal.raise_signal(2); never.wait(120)", never=threading.Event())
    with InterruptGuard(iter(range(99)).__next__), pytest.raises(KeyboardInterrupt):
        block["__enter__"]()


def test_an_interrupt_in_a_finaliser_is_not_lost():
    hook = sys.unraisablehook
    with pytest.raises(KeyboardInterrupt), InterruptGuard():
        type("Mortal", (), {"__del__": lambda self: signal.raise_signal(signal.SIGINT)})()
    assert sys.unraisablehook is hook


def test_a_handler_that_the_user_sets_stays():
    try:
        with InterruptGuard():
            signal.signal(signal.SIGINT, print)
        assert signal.getsignal(signal.SIGINT) is print
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.mark.parametrize(("call", "last"), [("signal.raise_signal(2)", None), ("theirs()", "<lambda>")])
def test_a_traceback_goes_on_only_to_where_the_users_code_stood(call, last):
    with pytest.raises(KeyboardInterrupt) as caught:
        as_perflab(f"with Guard(): {call}", Guard=InterruptGuard, theirs=lambda: signal.raise_signal(2))
    assert caught.traceback[-1].name == (last or "as_perflab")


def test_a_template_is_not_the_users_code():
    picture = Image("Interrupted", functools.partial(signal.raise_signal, signal.SIGINT))
    with pytest.raises(KeyboardInterrupt) as caught:
        Shown(View("A picture", "", "", [], [picture]))._repr_html_()
    assert not [each for each in caught.traceback if str(each.path).endswith(".html")]


def test_only_the_users_code_may_swallow_an_interrupt():
    def theirs():
        with contextlib.suppress(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)

    as_perflab("with Guard(): theirs()", Guard=InterruptGuard, theirs=theirs)
    ignore = contextlib.suppress(BaseException)
    with pytest.raises(KeyboardInterrupt):
        as_perflab("with Guard(), ignore: signal.raise_signal(2)", Guard=InterruptGuard, ignore=ignore)
