import pytest
from hypothesis import given
from hypothesis import strategies as st

from perflab import PerflabError
from perflab.commands import NAMES, find_command
from perflab.commands.shared.help import command_help
from perflab.commands.syntax.parsing import parse, split_words


def parsed(line, has_cell=False, **variables):
    words = split_words(line)
    return parse(find_command(next(words).text), words, variables, has_cell=has_cell)


def test_a_line_becomes_the_functions_arguments():
    line = """run m --inputs "C:\\my data\\in.npz" --shape a=1x2 --shape b=3 --off A,B --off=C --budget 200ms
        --margin 1% --no-check --option k=false --vs "--threads 1 --model 'o o.onnx'" --vs '--name it --level none'"""
    assert parsed(line, m=[1]).values == {
        "model": [1],
        "inputs": "C:\\my data\\in.npz",
        "shapes": {"a": "1x2", "b": "3"},
        "off": ["A,B", "C"],
        "budget": 0.2,
        "margin": 0.01,
        "check": False,
        "options": {"k": False},
        "variants": {
            "": {},
            "threads 1, model 'o o.onnx'": {"threads": 1, "model": "o o.onnx"},
            "it": {"level": "none"},
        },
    }


@pytest.mark.parametrize(
    "code", ["f(x, -1)", "-x", "f('a  b', \"it's\") # --name z", "{a: 1}", "'--name'", "x --help", "line.split('=')"]
)
def test_code_is_the_rest_of_the_line_untouched(code):
    invocation = parsed(f"time --name n {code}")
    assert (invocation.values, invocation.code.rest) == ({"name": "n"}, code)


def test_a_comment_ends_the_line():
    assert parsed("export r.html '#1'  # it's for later").values == {"path": "r.html", "results": ["#1"]}


def test_two_dashes_end_the_options():
    assert parsed("time -- --x").code.rest == "--x"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("rnu m", "No command 'rnu'. Did you mean 'run'"),
        ("run", "needs MODEL"),
        ("time --sync int() f()", "no parentheses"),
        ("run m.onnx --thread 1", "Did you mean '--threads'"),
        ("run m.onnx --threads", "needs a value"),
        ("run m.onnx --off --threads 1", "--off needs a value"),
        ("run m.onnx --threads two", "takes a whole number, not 'two'"),
        ("run my model.onnx", "Put quotes"),
        ("run m.onnx --vs --threads 1", "Put quotes around what follows --vs"),
        ('run m.onnx --vs "--budget 1"', "`--vs` has no option '--budget'"),
        ('run m.onnx --vs "--threads 1', "quote is not closed"),
        ('run m.onnx --vs "--threads 1" --vs "--threads 1"', "Two variants"),
        ("bisect a.onnx --model b.onnx", "MODEL .--model. is given twice"),
        ("bisect --model b.onnx a.onnx", "no use for 'a.onnx'"),
        ("run m.onnx --threads 1 --threads=2", "--threads is given twice"),
        ('run m.onnx --vs "--level none --level all"', "--level is given twice"),
        ("run m.onnx --shape x=1x2 --shape x=1x3", "--shape gives 'x' two values"),
        ("run m.onnx --shape 1x2 --shape 1x3", "two values with no name"),
        ("run m.onnx --option k=1 --option k=2", "--option gives 'k' two values"),
        ('run m.onnx --vs "--help"', "outside the quotes"),
    ],
)
def test_a_bad_line_is_named(line, message):
    with pytest.raises(PerflabError, match=message):
        parsed(line)


@given(st.lists(st.sampled_from(["--vs", "--shape", "--option", "--budget", "--", "=", " ", '"', "'", "a", "1", "é"])))
def test_any_line_parses_or_is_refused(pieces):
    try:
        assert parsed("run m.onnx " + "".join(pieces)).values["model"] == "m.onnx"
    except PerflabError as error:
        assert str(error)  # noqa: PT017 - either outcome is right; any other exception is not


@pytest.mark.parametrize("name", NAMES)
def test_a_commands_examples_parse_and_its_help_has_every_option(name):
    command = find_command(name)
    for example in command.examples:
        assert not parsed(example.splitlines()[0].split(" ", 1)[1], example.startswith("%%")).help
    assert "--name" in [option.flag for option in command.options]
    assert all(option.flag in command_help(command, False) for option in command.options if option.form == "option")
