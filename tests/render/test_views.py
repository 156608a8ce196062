import math
import re

import pandas as pd
import pytest

import perflab
from perflab import Result
from perflab.render.frame_tables import frame_table, share_cell
from perflab.timing.outcome import Outcome
from tests.support import simulation
from tests.support.simulation import race_code


def raced(costs, noise=simulation.steady):
    return Outcome(race_code(costs, noise), 1.0, 0.005).result("compare", "race")


def row_of(result, variant):
    return next(re.split(r"\s\s+", line) for line in repr(result).splitlines() if line.startswith(f"{variant}  "))


@pytest.mark.parametrize(
    ("interval", "ratio", "shown", "sentence"),
    [
        ((1.2315, 1.2377), "1.235", "1.231 to 1.238", "takes 23.5% more time"),
        ((1.19, 1.28), "1.23", "1.19 to 1.28", "takes 23% more time"),
        ((1.05, 1.45), "1.2", "1.0 to 1.5", "takes 20% more time"),
    ],
)
def test_only_supported_digits_are_printed(interval, ratio, shown, sentence):
    result = raced({"a": 1e-3, "b": 2e-3})
    result.frame.loc[1, ["ratio", "ratio_low", "ratio_high"]] = [1.23456, *interval]
    assert row_of(result, "b")[3:] == [ratio, shown, "slower"]
    assert sentence in repr(result)


def test_a_ratio_that_rounds_up_to_one_keeps_its_decimals():
    result = raced({"a": 1e-3, "b": 2e-3})
    result.frame.loc[1, ["ratio", "ratio_low", "ratio_high", "verdict"]] = [0.999, 0.987, 1.011, "same"]
    assert row_of(result, "b")[3:5] == ["1.00", "0.98 to 1.02"]


def test_a_tail_that_the_samples_cannot_show_is_left_blank():
    result = raced({"a": 10.0, "b": 1.0})
    assert not math.isnan(result.frame["p95_s"][0])
    assert row_of(result, "a")[2:] == ["1", "baseline"]


def test_html_is_static_and_users_text_stays_text():
    result = raced({"<script>alert(1)</script>": 1e-3, "\x1b[2J$x$": 2e-3})
    html = result._repr_html_()
    assert "&lt;script&gt;" in html
    assert not re.search(r"<(script|style|link|iframe|svg)|https?:|[^-]color:(?!inherit)", html)
    assert "\x1b" not in repr(result)
    assert result.plot()._repr_png_().startswith(b"\x89PNG")


def test_the_plot_has_each_distribution_and_each_interval():
    result = raced({"a": 1e-3, "b": 2e-3})
    times, ratios = result.plot().axes
    assert [label.get_text() for label in times.get_yticklabels()] == ["a", "b"]
    assert len(times.collections[2].get_offsets()) == result.frame["samples"][1]
    drawn = [list(line.get_xdata()) for line in ratios.lines]
    assert list(result.frame.loc[1, ["ratio_low", "ratio_high"]]) in drawn


def test_flame_boxes_lie_within_their_callers():
    from perflab.render.views import view_of

    def leaf():
        sum(range(20_000))

    def branch():
        leaf()
        leaf()

    result = perflab.profile(lambda: (branch(), leaf()), "calls")
    path = []
    boxes = view_of(result).blocks[1].fallback.boxes
    for box in boxes:
        del path[box.depth :]
        if path:
            assert path[-1].start <= box.start <= box.start + box.width <= path[-1].start + path[-1].width + 1e-9
        path.append(box)
    assert {"branch", "leaf", "sum"} <= {box.label for box in boxes}
    assert result.plot().axes[0].patches


def test_results_with_nothing_in_them_still_show():
    for result in (perflab.profile(int), perflab.time(lambda: 1 / 0)):
        assert result.findings[0][:20] in repr(result)
        assert result.name in result._repr_html_()
        assert result.plot()._repr_png_()
    assert "self_s" in repr(Result("from a later version", "x", perflab.profile(globals, "calls").tables))


def test_shares_have_one_form_and_a_small_one_is_not_zero():
    shares = [share_cell(share).text for share in (0, 0.0001, 0.00096, 0.02, 0.0994, 0.0996, 1)]
    assert shares == ["0%", "<0.1%", "0.1%", "2.0%", "9.9%", "10%", "100%"]


def test_a_frame_of_any_columns_shows_no_raw_float():
    frame = pd.DataFrame({"wait_s": [0.0123456789], "error": [1.23456789e-7], "gain": [1234.56789], "ok": [True]})
    frame = frame.assign(sizes=[[1, 2]], change_bytes=2000)
    (row,) = frame_table(frame, {name: name for name in frame}, 5).rows
    assert [cell.text for cell in row] == ["12.3 ms", "1.2e-07", "1,234.57", "yes", "[1, 2]", "+2.00 kB"]


def test_names_in_backticks_are_set_as_code_and_stay_text():
    result = raced({"a": 1e-3})
    result.findings = ["Try `view <b>` next."]
    assert re.search(r"Try <code[^>]*>view &lt;b&gt;</code> next", result._repr_html_())
