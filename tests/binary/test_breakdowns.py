import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import perflab
from perflab.binary.mangling import read_heads
from perflab.binary.ranges import claim, holder, uncovered
from tests.support.native import check_whole, object_file, rows

pytestmark = pytest.mark.usefixtures("one_process")
GLOBAL, PLAIN = "[global namespace]", "[not a template]"
HEADS = {
    "plain_c": (GLOBAL, PLAIN),
    "_Z3fooN3bar3BazE": (GLOBAL, PLAIN),
    "_Z3maxIiET_S0_S0_": (GLOBAL, "max<>"),
    "_ZL6helperv": (GLOBAL, PLAIN),
    "_ZN3phiL6helperEv.cold": ("phi", PLAIN),
    "_ZN3phi5funcs6detail3AddEv": ("phi::funcs::detail", PLAIN),
    "_ZN3phi9AddKernelIfEEvRKNS_6TensorE": ("phi", "phi::AddKernel<>"),
    "_ZN3phi12_GLOBAL__N_15local3RunEv": ("phi::local", PLAIN),
    "_ZN3phi4nameB5cxx11Ev": ("phi", PLAIN),
    "_ZN3phi3mapB5cxx11IiEEvv": ("phi", "phi::map<>"),
    "_ZN3philsIiEEvT_": ("phi", "phi::operator<<<>"),
    "_ZN3phi6TensorC2Ev": ("phi", PLAIN),
    "_ZN3phi6TensorC2IiEET_": ("phi", "phi::Tensor::Tensor<>"),
    "_ZN3phi6Tensor5Inner4makeEv": ("phi", PLAIN),
    "_ZNK3phi5Place3getEv": ("phi", PLAIN),
    "_ZTVN3phi4NodeE": ("phi", PLAIN),
    "_ZN3phi4Node4nextEv": ("phi", PLAIN),
    "_ZTIPKN3phi3BoxIiEE": ("phi", "phi::Box<>"),
    "_ZThn96_N3phi3BoxIiED0Ev": ("phi", "phi::Box<>"),
    "_ZTv0_n24_N3phi4NodeD1Ev": ("phi", PLAIN),
    "_ZGVZN3phi5funcs3runEvE5count": ("phi::funcs", PLAIN),
    "_ZZN3phi4eachIiEEvvENKUlvE_clEv": ("phi", "phi::each<>"),
    "_ZNK3phi5funcsUlvE_clEv": ("phi::funcs", PLAIN),
    "_ZTIN3phi5funcsUlvE_E": ("phi::funcs", PLAIN),
    "_ZN6Widget4drawEv": (GLOBAL, PLAIN),
    "_ZTV6Widget": (GLOBAL, PLAIN),
    "_ZSt4sortIPiEvT_S1_": ("std", "std::sort<>"),
    "_ZSt9terminatev": ("std", PLAIN),
    "_ZNSt6vectorIiSaIiEE9push_backERKi": ("std", "std::vector<>"),
    "_ZNSt7__cxx114listIiSaIiEE5clearEv": ("std", "std::list<>"),
    "_ZNSt3__16vectorIiNS_9allocatorIiEEE5clearEv": ("std", "std::vector<>"),
    "_ZNSaIcEC1Ev": ("std", "std::allocator<>"),
    "_ZN5café4bitsEv": ("café", PLAIN),
    "_ZN99short": (GLOBAL, PLAIN),
    "_Z": (GLOBAL, PLAIN),
    "_ZTV": (GLOBAL, PLAIN),
}


def test_namespaces_and_template_families_from_mangled_names():
    heads = read_heads(pa.array([name.encode() for name in HEADS], pa.large_binary()))
    found = ([labels[code] for code in codes] for codes, labels in (heads.namespaces(3), heads.templates()))
    assert dict(zip(HEADS, zip(*found, strict=True), strict=True)) == HEADS


RANGES = st.lists(st.tuples(st.integers(0, 40), st.integers(0, 15)), max_size=8)


@given(RANGES, RANGES)
def test_each_byte_of_overlapping_ranges_has_one_owner(ranges, others):
    starts, sizes = claim(*np.array(ranges, np.int64).reshape(-1, 2).T)
    owners = {byte: n for n in range(len(ranges)) for byte in range(starts[n], starts[n] + sizes[n])}
    assert len(owners) == sizes.sum()
    assert owners.keys() == {byte for start, size in ranges for byte in range(start, start + size)}
    assert all(0 <= byte - ranges[n][0] < ranges[n][1] for byte, n in owners.items())
    assert holder(starts, sizes, np.arange(60)).tolist() == [owners.get(byte, -1) for byte in range(60)]
    left = uncovered(*np.array(others, np.int64).reshape(-1, 2).T, starts, sizes)
    assert left.tolist() == [len(set(range(start, start + size)) - owners.keys()) for start, size in others]


def test_levels_nest_and_add_up_to_each_level_alone(native):
    path = native / "x86_64.so"
    nested = perflab.size(path, by=["file", "section", "namespace"])
    check_whole(nested, path.stat().st_size)
    assert list(nested.frame) == ["label", "file", "section", "namespace", "file_bytes", "vm_bytes", "share", "symbols"]
    for level in ("section", "namespace"):
        assert nested.frame.groupby(level)["file_bytes"].sum().to_dict() == rows(perflab.size(path, by=level.upper()))
    counts = nested.frame.groupby("namespace")["symbols"].sum().to_dict()
    assert counts == {"paddle::dialect": 6, "paddle::primitive": 2, "phi": 5, GLOBAL: 4, "[unattributed]": 0}
    assert rows(perflab.size(path, by="namespace", depth=1), "symbols")["paddle"] == 8
    assert rows(perflab.size(path, by="template"), "symbols")["phi::Scale<>"] == 2


def test_top_keeps_the_largest_and_one_row_for_the_rest(native):
    path = native / "x86_64.so"
    result, everything = (perflab.size(path, by="symbol", top=top) for top in (3, 1000))
    check_whole(result, path.stat().st_size)
    assert list(result.frame["label"]) == [*everything.frame["label"][:3], "[the rest]"]
    assert result.meta["rest_rows"] == len(everything.frame) - 3


def test_a_name_goes_to_the_first_group_that_matches_it_demangled(native):
    groups = {"backward": "Grad|Vjp", "paddle": "paddle::", "unused": "Vjp"}
    result = perflab.size(native / "x86_64.so", groups=groups)
    check_whole(result, (native / "x86_64.so").stat().st_size)
    assert rows(result, "symbols") == {"backward": 2, "paddle": 7, "[no group]": 8, "[unattributed]": 0}
    assert result.findings[0].startswith("No name falls in unused.")
    assert perflab.size(native / "x86_64.so", by="symbol", groups=groups).meta["options"]["by"] == ["group", "symbol"]


def test_destructors_are_told_apart_and_names_spelt_alike_are_one_row():
    symbols = {
        "_ZN1AD0Ev": 50,
        "_ZN1AD1Ev": 40,
        "_ZN1AD2Ev": 30,
        "_Z1fv": 7,
        "_ZL1fv": 8,
        "_ZN4XD0E1gEv": 5,
        "_Zbad": 3,
    }
    found = rows(perflab.size(object_file("a.o", symbols), by="symbol"))
    del found["[unattributed]"]
    expected = {"A::~A() [deleting]": 50, "A::~A()": 40, "A::~A() [base object]": 30, "f()": 15, "XD0E::g()": 5}
    assert found == expected | {"_Zbad": 3}


def test_what_could_go(native):
    result = perflab.size(native / "dwarf5.so", by="section,symbol")
    sections, symbols = (result.frame.groupby(level)["file_bytes"].sum() for level in ("section", "symbol"))
    savings = result.tables["savings"].set_index("what")
    training = ["phi::AddGradKernel(int const*)", "phi::adam_step(int)", "paddle::primitive::AddVjp(int)"]
    dynamic = sections[[".dynsym", ".dynstr", ".hash", ".gnu.hash"]].sum()
    assert 0.9 * dynamic < savings.loc["exported names", "file_bytes"] < dynamic
    assert savings["file_bytes"].drop("exported names").to_dict() == {
        "debug info": sections.filter(like=".debug_").sum(),
        "symbol tables": sections[[".symtab", ".strtab"]].sum(),
        "training-only code": symbols[training].sum(),
        "largest template families": symbols.filter(like="Scale<").min(),
    }
    assert list(savings.index[~savings["estimate"]]) == ["debug info", "symbol tables"]


def test_training_only_code_is_told_from_names_like_it_and_called_an_estimate():
    training = ["_ZN3phi10ReluGradOpEv", "_Z13conv_backwardv", "_ZN2at9softmax_bwdEv", "_Z10SGDStepperv", "grad_norm"]
    others = ["_Z7Upgradev", "degrade", "_Z8Graduatev", "_ZSt13copy_backwardv", "_Z17set_requires_gradv", "adamant"]
    others += ["_Z14GraphOptimizerv", "_ZN3c108GradMode10is_enabledEv", "_Z8Hadamardv"]
    result = perflab.size(object_file("a.o", dict.fromkeys(training, 1000) | dict.fromkeys(others, 1)))
    assert "Training-only code is an estimated 5.00 kB, in 5 symbols" in result.findings[0]
    assert result.tables["savings"].iloc[0].tolist() == ["training-only code", 5000, 5, True]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"by": "namespac"}, "Did you mean 'namespace'"),
        ({"by": "group"}, "needs one or more"),
        ({"top": 0}, "whole number"),
        ({"groups": {"a": "("}}, "not a regular expression"),
        ({"groups": ["a"]}, "come in a dict"),
        ({"base": 3}, "must be a path"),
        ({"why": "x"}, "need a graph"),
    ],
)
def test_bad_options(native, options, cause):
    with pytest.raises(perflab.PerflabError, match=cause):
        perflab.size(native / "gnu.a", **options)


def test_a_level_that_does_not_apply_is_all_unattributed_and_says_why(native):
    result = perflab.size(native / "x86_64.so", by="unit")
    assert list(rows(result)) == ["[unattributed]"]
    assert "Build with -g" in result.findings[0]
