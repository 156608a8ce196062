import pytest

from perflab import PerflabError
from perflab.engines.protocol import Settings
from perflab.models.variants import resolve_variants


def test_a_variant_replaces_the_common_options_that_it_names():
    common = {"model": "m", "off": ["A,B"], "threads": 2, "level": "Basic"}
    variants = resolve_variants(common, {"": {}, "x": {"threads": 1, "off": "C"}, "y": {"on": ["A"], "level": 0}})
    assert [(variant.name, variant.settings) for variant in variants] == [
        ("baseline", Settings((), ("A", "B"), 2, "basic")),
        ("x", Settings((), ("C",), 1, "basic")),
        ("y", Settings(("A",), ("B",), 2, "none")),
    ]


@pytest.mark.parametrize(
    ("variants", "message"),
    [
        ({}, "dict by name"),
        ({"a": "--threads 1"}, "must be a dict"),
        ({"a": {"thread": 1}}, "Did you mean 'threads'"),
        ({"a": {"threads": 0}}, "1 or more"),
        ({"a": {"level": "max"}}, "Choose from: none, basic"),
        ({"a": {"engine": "onnxrt"}}, "Did you mean 'onnxruntime'"),
        ({"a": {"on": ["A"], "off": ["A"]}}, "both on and off"),
        ({"": {}, "default": {}}, "Two variants are called 'default'"),
    ],
)
def test_a_bad_variant_is_named(variants, message):
    with pytest.raises(PerflabError, match=message):
        resolve_variants({"model": "m"}, variants)
