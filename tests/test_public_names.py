"""Programs are written against these. A name or a parameter may be added here, never changed or removed."""

import inspect

import pytest

import perflab
from perflab.commands import NAMES, find_command
from perflab.conversion import protocol as converter_protocol
from perflab.engines import protocol as engine_protocol

SIGNATURES = {
    "trace": "fn, schedule=None, *, on_ready=None, timer_only=False, memory=False, frameworks=True, limit=1000000, "
    "name=None",
    "Tracer": "schedule=None, *, on_ready=None, timer_only=False, memory=False, frameworks=True, limit=1000000, "
    "name=None",
    "span": "name, category='user'",
    "step": "samples=None",
    "schedule": "skip=0, wait=0, warmup=0, record=1, repeat=0",
    "summary": "result=None, view=None, *, sort=None, by_thread=False, unit='s', name=None",
    "ops": "model, engine=None, inputs=None, shapes=None, runs=20, *, samples=None, prompts=None, tokenizer=None, "
    "variants=None, on=(), off=(), threads=None, level=None, options=None, python=None, timeout=600.0, name=None",
    "profile": "fn, mode='sample', *, functions=(), name=None",
    "Profiler": "mode='sample', *, functions=(), name=None",
    "view": "part, result=None, *, name=None",
    "callers": "function=None, result=None, *, name=None",
    "callees": "function=None, result=None, *, name=None",
    "time": "fn, budget=1.0, *, margin=0.005, sync=None, name=None",
    "compare": "variants, budget=1.0, *, margin=0.005, sync=None, name=None",
    "run": "model, variants=None, inputs=None, shapes=None, budget=5.0, tolerance=None, *, samples=None, metric=None, "
    "aggregate=None, concurrency=None, rate=None, goal=None, engine=None, on=(), off=(), threads=None, level=None, "
    "options=None, python=None, margin=0.02, check=True, sync=None, timeout=600.0, name=None",
    "generate": "model, variants=None, prompts=None, new_tokens=32, budget=20.0, *, tokenizer=None, batch=1, "
    "metric=None, tolerance=None, aggregate=None, engine=None, on=(), off=(), threads=None, level=None, options=None, "
    "python=None, margin=0.02, check=True, timeout=600.0, name=None",
    "passes": "model, engine=None, *, on=(), off=(), level=None, options=None, python=None, inputs=None, shapes=None, "
    "timeout=600.0, name=None",
    "convert": "model=None, to='onnx', inputs=None, output=None, *, shapes=None, samples=None, prompts=None, "
    "tokenizer=None, metric=None, aggregate=None, dynamic=None, opset=None, input_names=(), output_names=(), "
    "sot=False, scratch=None, profile=False, check=True, tolerance=None, timeout=600.0, name=None",
    "optimize": "model, on=(), off=(), only=None, output=None, inputs=None, shapes=None, verify=True, *, "
    "samples=None, metric=None, aggregate=None, tolerance=None, options=None, timeout=600.0, name=None",
    "size": "path, by='section', base=None, top=1000, *, groups=None, depth=2, debug=None, graph=None, why=None, "
    "cut=(), name=None",
    "ablate": "model, inputs=None, shapes=None, budget=60.0, tolerance=None, *, samples=None, metric=None, "
    "aggregate=None, engine=None, on=(), off=(), threads=None, level=None, options=None, python=None, margin=0.02, "
    "check=True, sync=None, timeout=600.0, name=None",
    "bisect": "model, inputs=None, shapes=None, tolerance=None, *, samples=None, metric=None, aggregate=None, "
    "engine=None, on=(), off=(), threads=None, level=None, options=None, python=None, check=True, timeout=600.0, "
    "name=None",
    "tune": "model, tolerance=None, budget=60.0, inputs=None, shapes=None, *, goal='latency', concurrency=None, "
    "max_memory=None, samples=None, prompts=None, new_tokens=32, tokenizer=None, metric=None, aggregate=None, "
    "output=None, engine=None, threads=None, static=True, on=(), off=(), level=None, options=None, python=None, "
    "margin=0.02, check=True, sync=None, timeout=600.0, name=None",
    "quantize": "model, samples=None, metric=None, tolerance=None, output=None, budget=120.0, *, prompts=None, "
    "new_tokens=32, tokenizer=None, aggregate=None, recipe=None, engine=None, threads=None, concurrency=None, "
    "options=None, margin=0.02, timeout=600.0, name=None",
    "layers": "a, b=None, inputs=None, shapes=None, tolerance=None, *, samples=None, prompts=None, tokenizer=None, "
    "metric=None, aggregate=None, engine=None, on=(), off=(), threads=None, level=None, options=None, python=None, "
    "timeout=600.0, name=None",
    "sweep": "spec=None, executor=None, *, models=(), shapes=(), batch=None, variants=None, inputs=None, "
    "samples=None, prompts=None, prompt_length=None, new_tokens=None, tokenizer=None, metric=None, aggregate=None, "
    "concurrency=None, rate=None, budget=None, tolerance=None, engine=None, on=(), off=(), threads=None, level=None, "
    "options=None, python=None, margin=None, check=True, resume=True, timeout=None, name=None",
    "check": "result, baseline, threshold=0.05, *, baseline_model=None, inputs=None, samples=None, prompts=None, "
    "tokenizer=None, metric=None, aggregate=None, tolerance=None, python=None, options=None, budget=5.0, check=True, "
    "timeout=600.0, name=None",
    "cache": "*, clear=False, name=None",
    "doctor": "*, name=None",
    "graph_pass": "function=None, *, name=None, runs='middle'",
    "runs": "*, name=None, kind=None, search=None",
    "annotate": "result, notes=None, *, name=None",
    "dashboard": "result=None, view=None, *, model=None, name=None",
    "load": "name_or_id_or_file=None, *, name=None",
    "last": "*, name=None",
    "diff": "a, b, *, name=None",
    "delete": "results=None, *, name=None",
    "export": "path, results=None, *, title=None, notes=None, texts=False, name=None",
    "example": "path='example.onnx', *, name='transformer'",
}


def test_the_public_names_are_exactly_these():
    assert set(perflab.__all__) == {*SIGNATURES, "Result", "PerflabError", "PerflabWarning", "__version__"}
    assert all(getattr(perflab, name) for name in dir(perflab))
    assert set(NAMES) == set(SIGNATURES) - {"Tracer", "span", "step", "schedule", "Profiler", "graph_pass"}


@pytest.mark.parametrize("name", SIGNATURES)
def test_signature(name):
    parameters = inspect.signature(getattr(perflab, name)).parameters.values()
    bare = inspect.Signature([parameter.replace(annotation=parameter.empty) for parameter in parameters])
    assert str(bare) == f"({SIGNATURES[name]})"


def test_the_flags_of_run():
    flags = "model vs inputs shape budget tolerance samples metric aggregate concurrency rate goal engine on off "
    flags += "threads level option python margin no-check sync timeout name"
    assert [option.flag for option in find_command("run").options] == [f"--{flag}" for flag in flags.split()]


def test_a_result_has_its_parts():
    result = perflab.profile(lambda: None, "calls")
    for part in ("id", "name", "kind", "created", "frame", "tables", "meta", "findings", "plot", "export"):
        assert hasattr(result, part)
    assert {"options", "versions", "machine"} <= result.meta.keys()


def test_a_flag_is_a_switch_everywhere_or_nowhere_and_sets_one_parameter():
    meanings = {}
    for option in (option for name in NAMES for option in find_command(name).options if option.flag):
        meanings.setdefault(option.flag, set()).add((option.form == "switch", option.name.removesuffix("s")))
    assert {flag for flag, own in meanings.items() if len(own) > 1} == set()


@pytest.mark.parametrize("protocol", [engine_protocol, converter_protocol])
def test_every_method_of_a_public_protocol_says_what_it_owes(protocol):
    classes = [each for each in vars(protocol).values() if getattr(each, "__module__", "") == protocol.__name__]
    methods = [
        each for kind in classes for name, each in vars(kind).items() if inspect.isfunction(each) and name[0] != "_"
    ]
    assert len(methods) > 5
    assert [each.__qualname__ for each in methods if not each.__doc__] == []
