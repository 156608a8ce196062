import numpy as np
import pytest
from scipy import spatial, special, stats

from perflab import PerflabError
from perflab.accuracy.comparator import Comparator
from perflab.accuracy.metrics.catalogue import find_metric
from perflab.accuracy.padding import Padding
from perflab.accuracy.scores import Score, Scores
from tests.support.models import normal


def errors(name, ours, theirs, mask=None):
    ours, theirs = ({"y": each} if not isinstance(each, dict) else each for each in (ours, theirs))
    metric = find_metric(name, 0)
    reference = Comparator(ours, padding=None if mask is None else Padding.of({"attention_mask": mask}))
    found = metric.errors(reference.pair(theirs), metric.outputs(reference.pair(ours)))
    return {output: each.tolist() for output, each in found.items()}


def test_cosine_is_by_row_and_leaves_out_padding_and_masks():
    ours, theirs = normal(2, 3, 4), normal(2, 3, 4, seed=1)
    pairs = [(ours[0], theirs[0]), (ours[1, :2], theirs[1, :2])]
    expected = [spatial.distance.cosine(a.ravel(), b.ravel()) for a, b in pairs]
    assert errors("cosine", ours, theirs, np.array([[1, 1, 1], [1, 1, 0]]))["y"] == pytest.approx(expected, abs=1e-6)
    assert errors("cosine", np.float32([[1, 0, -1e9]]), np.float32([[0, 1, -1e9]])) == {"y": [1]}
    assert errors("cosine", np.float32([[0, 0], [1, 1]]), np.zeros((2, 2), "f")) == {"y": [0, 1]}


def test_a_class_is_missed_or_kept():
    ours = np.tile(np.arange(8, dtype="f"), (4, 1))
    theirs = np.array([ours[0] * 2, [0, 0, 0, 0, 0, 0, 9, 8], ours[0][::-1], np.ones(8)], "f")
    assert (errors("top1", ours, theirs), errors("top5", ours, theirs)) == ({"y": [0, 1, 1, 1]}, {"y": [0, 0, 1, 1]})
    assert errors("top1", np.float32([[1, 1, 0]]), np.float32([[0.9, 1, 0]])) == {"y": [0]}
    assert errors("top1", np.array(["a", "b"]), np.array(["a", "c"])) == {"y": [0, 1]}


def test_tokens_and_pixels_each_have_a_class():
    ours = np.eye(5, dtype="f")[None, :3]
    theirs = ours[:, [0, 2, 1]]
    assert errors("top1", ours, theirs, np.array([[1, 1, 0]])) == {"y": [0.5]}
    image = np.float32([[[[1, 0]], [[0, 1]]]])
    assert errors("top1", image, np.float32([[[[1, 2]], [[0, 1]]]])) == {"y": [0.5]}


def test_a_hidden_state_is_not_taken_for_classes():
    ours = {"hidden": normal(1, 8), "logits": normal(1, 3)}
    assert errors("top1", ours, ours | {"hidden": -ours["hidden"]}) == {"logits": [0]}


def test_kl_takes_logits_and_probabilities():
    ours, theirs = normal(3, 6), normal(3, 6, seed=1)
    p, q = (special.softmax(each, -1) for each in (ours, theirs))
    for pair in ((ours, theirs), (p, q), (np.log(p), np.log(q))):
        assert errors("KL", *pair)["y"] == pytest.approx(stats.entropy(p, q, axis=1), rel=1e-5)


@pytest.mark.parametrize(("name", "shape"), [("cosine", (4, 1)), ("top1", (4, 1)), ("top5", (1, 5)), ("kl", ())])
def test_a_metric_that_could_not_fail_is_refused(name, shape):
    with pytest.raises(PerflabError, match=f"The metric {name} needs"):
        errors(name, np.ones(shape, "f"), np.ones(shape, "f"))


def scores(values, aggregate, limit, rate=False, **more):
    rows = [Score(number, "y", each) for number, each in enumerate(values)]
    return Scores(rows, "the error", aggregate, limit, len(values) * rate, **more)


def test_too_few_samples_to_support_a_limit():
    assert "up to 0.14. It takes about 300" in scores([0] * 20, "mean", 0.01, rate=True).doubt
    assert not scores([0] * 300, "mean", 0.01, rate=True).doubt
    assert "up to 45% of such inputs" in scores([0.001] * 5, "worst", 0.01).doubt
    assert not scores([0.001] * 30, "worst", 0.01).doubt
    assert not scores([1e-7] * 2, "worst", 0.01, is_rounding=True).doubt
    assert scores([0, 0.018] * 10, "mean", 0.01).doubt
    assert not scores([0.001, 0.002] * 10, "mean", 0.01).doubt


def test_a_figure_just_over_its_limit_does_not_read_as_the_limit():
    assert "averages 0.01004 on 2 samples, over the limit of 0.01" in scores([0.01004] * 2, "mean", 0.01).clause(
        "", True
    )
