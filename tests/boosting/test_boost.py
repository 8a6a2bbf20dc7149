import math
import pickle

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import torchboost as tb
from tests.helpers import cancer, close, lp_value, noisy_table, random_costs, random_pool, same_result
from torchboost.hypotheses.pool.search import PoolSearch

XOR = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]


def worst_mean(scores, slack):
    count = max(1, slack * len(scores))
    return (
        scores.sort(descending=True).values * (count - torch.arange(len(scores)).double()).clamp(0, 1)
    ).sum() / count


@given(
    st.integers(2, 4),
    st.integers(1, 40),
    st.integers(4, 40),
    st.sampled_from(["hedge", "lp"]),
    st.sampled_from([0, 0, 0.01, 0.3]),
    st.integers(0, 99),
)
def test_the_bounds_bracket_the_value_and_can_be_recomputed(classes, hypotheses, points, method, slack, seed):
    predictions, y = random_pool(hypotheses, points, classes, seed=seed)
    costs = random_costs(classes, 2) * 7
    result = tb.boost(tb.Pool(predictions), y, costs, rounds=150, method=method, slack=slack)
    for i, matrix in enumerate(costs):
        dense = matrix[predictions, y]
        witness = result.witness[i]
        lower = result.lower[i]
        upper = result.upper[i]
        assert lower - 1e-9 <= lp_value(dense, slack) <= upper + 1e-9
        recomputed = (
            (dense @ witness).min(),
            worst_mean((result.ensemble.votes(predictions)[i] @ matrix)[range(points), y], slack),
        )
        close(torch.stack(recomputed), [lower, upper], 1e-11)
        assert lower <= recomputed[0]
        assert upper >= recomputed[1]
        close(witness.sum(), 1)
        assert 0 <= witness.min() <= witness.max() <= (1 / (slack * points) if slack else 1) + 1e-15
        assert method == "hedge" or upper - lower <= 1e-7 * result.threshold[i]
        errors = int((result.ensemble.predict(predictions)[i] != y).sum())
        assert not result.boostable[i] or errors < max(1, slack * points)


def test_every_ratio_on_the_breast_cancer_table_is_boostable():
    X, y = cancer()
    ratios = 2 ** torch.linspace(-4, 4, 17).double()
    result = tb.boost(tb.Stumps(X), y, tb.binary_costs(1, ratios))
    assert result.boostable.all()
    assert (result.ensemble.predict(X) == y).all()
    close(result.threshold, ratios / (1 + ratios))
    assert (result.history.lower.diff() >= 0).all()
    assert torch.equal(result.history.upper[:, -1], result.upper)


@pytest.mark.parametrize("kind", ["stumps", "stumps3", "pool", "pool3", "large pool", "trees", "slack"])
def test_a_batch_member_is_the_problem_alone_on_any_threads(kind, set_threads):
    classes = 3 if kind.endswith("3") else 2
    if "pool" in kind:
        new, y = random_pool(9000 if kind == "large pool" else 1100, 150, classes, 0.15)
        hypotheses = tb.Pool(new)
    else:
        new, y = noisy_table(40_000 if kind == "stumps" else 300, 12, classes)
        hypotheses = tb.Trees(new, depth=2) if kind == "trees" else tb.Stumps(new)
    costs = random_costs(classes, 9)
    settings = {"rounds": 40 if kind == "trees" else 700, "tol": 0.05, "slack": 0.2 * (kind == "slack")}
    set_threads(3)
    batch = tb.boost(hypotheses, y, costs, **settings)
    set_threads(1)
    for i in {0, int(batch.rounds.argmin()), int(batch.rounds.argmax())}:
        alone = tb.boost(hypotheses, y, costs[i], **settings)
        for name in ("lower", "upper", "rounds", "witness"):
            assert torch.equal(getattr(alone, name), getattr(batch, name)[i]), name
        assert torch.equal(alone.ensemble.votes(new), batch.ensemble[i].votes(new))


def test_problems_stop_one_by_one_unless_tol_is_zero():
    predictions, y = random_pool(200, 40)
    pool = tb.Pool(predictions)
    costs = tb.binary_costs(1, [1, 8])
    result = tb.boost(pool, y, costs, rounds=5000, tol=0.05)
    assert result.rounds[0] != result.rounds[1]
    assert (result.upper - result.lower <= 0.05 * result.threshold).all()
    assert tb.boost(pool, y, costs, rounds=333, tol=0).rounds.tolist() == [333, 333]


def test_counts_survive_more_rounds_than_16_bits_hold():
    result = tb.boost(tb.Stumps([[1], [1]]), [0, 1], rounds=2**16 + 64, tol=0)  # each point is wrong in half
    close(torch.stack([result.lower, result.upper]), 0.5)
    assert result.rounds == 2**16 + 64


def test_widening_the_counts_in_the_middle_of_a_game_changes_nothing(monkeypatch):
    predictions, y = random_pool(100, 60, accuracy=0.1)
    narrow = tb.boost(tb.Pool(predictions), y, rounds=70, tol=0)
    monkeypatch.setattr("torchboost.boosting.game.hedge_player._NARROW_ROUNDS", 20)
    same_result(tb.boost(tb.Pool(predictions), y, rounds=70, tol=0), narrow)


def test_a_perfect_stump_ends_the_game_at_once():
    X = np.arange(10)[:, None].repeat(2, 1)
    result = tb.boost(tb.Stumps(X, feature_names=["age", "copy"]), X[:, 0] > 4, tol=0)
    assert (result.boostable, result.rounds, result.upper) == (True, 1, 0)
    assert (
        result.ensemble.describe(labels=["young", "old"])
        == "100.00%  young if age <= 4.5 or missing, else old"
    )


@pytest.mark.parametrize(("X", "y"), [XOR, ([[1]] * 5, [0, 0, 0, 1, 1]), ([[math.nan]] * 2, [0, 1])])
def test_xor_and_constant_features_are_never_boostable(X, y):
    costs = tb.binary_costs(1, [1, 3, 0.1])
    assert not tb.boost(tb.Stumps(X), y, costs, rounds=200).boostable.any()
    assert (tb.boost(tb.Stumps(X), y, costs, method="lp").verdict == tb.Verdict.NOT_BOOSTABLE).all()


def test_trees_fit_xor_although_no_first_split_gains():
    assert tb.boost(tb.Trees(XOR[0], depth=2), XOR[1]).ensemble.predict(XOR[0]).tolist() == XOR[1]


@pytest.mark.parametrize("classes", [2, 4])
def test_a_certificate_from_trees_holds_for_their_predictions(classes):
    X, y = noisy_table(300, classes=classes)
    X[::5, 0] = np.nan
    costs = random_costs(classes)
    result = tb.boost(tb.Trees(X, depth=9), y, costs)
    assert (result.boostable, result.lower) == (True, 0)
    close((result.ensemble.votes(X) @ costs)[range(300), y].max(), result.upper)


def test_published_values():
    close(tb.boost(tb.Stumps(np.arange(6)[:, None]), [0, 0, 1, 1, 0, 0], method="lp").upper, 1 / 3, 1e-8)
    generator = np.random.default_rng(0)  # Long and Servedio's 21 features
    mixed = [
        np.concatenate([generator.permutation(11) < 5, generator.permutation(10) < 6]) for _ in range(500)
    ]
    agree = np.vstack([np.ones((250, 21), bool), np.tile(np.arange(21) < 11, (250, 1)), mixed])
    y = generator.choice([-1, 1], 1000)
    close(tb.boost(tb.Stumps(np.where(agree, 1, -1) * y[:, None]), y, method="lp").upper, 10 / 21, 1e-8)


def test_the_linear_program_decides_what_hedge_cannot_and_is_sparse():
    X, y = noisy_table(400, 3)
    stumps = tb.Stumps(X, bins=16)
    costs = tb.binary_costs(1, 3)
    assert tb.boost(stumps, y, costs).verdict == tb.Verdict.UNDECIDED
    assert tb.boost(stumps, y, costs, method="lp").verdict == tb.Verdict.NOT_BOOSTABLE
    predictions, y = random_pool(1000, 220, accuracy=0.1)
    exact = tb.boost(tb.Pool(predictions), y, method="lp")
    close(exact.upper, lp_value(predictions != y), 1e-7)
    assert len(exact.ensemble.hypotheses) <= 220


@pytest.mark.parametrize("slack", [0.01, 0.1, 0.3, 0.5])
def test_soft_margin_bounds_close_on_the_value(slack):
    predictions, y = random_pool(60, 300)
    result = tb.boost(tb.Pool(predictions), y, slack=slack, rounds=20_000)
    value = lp_value(predictions != y, slack)
    assert result.lower <= value <= result.upper
    assert result.upper - result.lower <= 0.005
    close(tb.boost(tb.Pool(predictions), y, slack=slack, method="lp").upper, value, 1e-7)


@pytest.mark.parametrize("method", ["hedge", "lp"])
def test_slack_saves_a_pool_from_mislabelled_points_and_the_witness_names_them(method):
    predictions, y = random_pool(300, 200, accuracy=0.7)
    predictions[:, [3, 50, 77]] = y[[3, 50, 77]]
    y[[3, 50, 77]] ^= 1
    pool = tb.Pool(predictions)
    hard = tb.boost(pool, y, method=method)
    soft = tb.boost(pool, y, method=method, slack=0.1)
    assert (hard.verdict, soft.verdict) == (tb.Verdict.NOT_BOOSTABLE, tb.Verdict.BOOSTABLE)
    assert hard.blamed(1)[0].item() in {3, 50, 77}
    close(soft.witness[[3, 50, 77]], 1 / 20, 1e-3)


@pytest.mark.parametrize("scale", [1000, 1e-9])
def test_scaled_costs_scale_the_bounds(scale):
    X, y = cancer()
    costs = tb.binary_costs(1, [1, 3])
    plain, scaled = (tb.boost(tb.Stumps(X), y, each, rounds=200) for each in (costs, costs * scale))
    assert torch.equal(plain.verdict, scaled.verdict)
    close(scaled.upper / scale, plain.upper, 0.005)


@pytest.mark.parametrize(
    "coded", [lambda y: y.bool(), lambda y: 2 * y - 1, lambda y: (2 * y - 1).float(), lambda y: y.byte()]
)
def test_predictions_come_back_coded_like_the_labels(coded):
    predictions, y = random_pool(100, 20, accuracy=0.5)
    found = tb.boost(tb.Pool(coded(predictions)), coded(y)).ensemble.predict(coded(predictions))
    assert found.dtype == coded(y).dtype
    assert torch.equal(found, coded(y))


@pytest.mark.parametrize("classes", [2, 3])
def test_the_working_set_keeps_the_bounds_true_and_scans_rarely(classes, monkeypatch):
    predictions, y = random_pool(8300, 60, classes, 0.1)
    scans = []
    scan = PoolSearch.sums
    monkeypatch.setattr(PoolSearch, "sums", lambda *arguments: scans.append(1) or scan(*arguments))
    result = tb.boost(tb.Pool(predictions), y, rounds=1500, tol=0)
    assert len(scans) < 1500 / 15
    close(((predictions != y).double() @ result.witness).min(), result.lower)
    close(1 - result.ensemble.votes(predictions)[range(60), y].min(), result.upper)
    assert result.upper - result.lower < 0.02


@pytest.mark.parametrize(
    ("y", "settings", "message"),
    [
        (
            [0, 1, 0],
            {"costs": [[[0, 1], [1, 0]], [[0, -1], [1, 0]]]},
            r"costs\[0, 1\] is -1 in batch member 1",
        ),
        ([0, 1, 0], {"costs": [[0, 1], [math.nan, 0]]}, r"costs\[1, 0\] is nan"),
        ([0, 1, 0], {"costs": [[[0, 1], [1, 0]], [[0, 0], [0, 0]]]}, "all zeros in batch member 1"),
        ([0, 1, 0], {"costs": [[0, 1], [1, 2]]}, r"costs\[1, 1\] is 2"),
        ([0, 1, 0], {"costs": tb.binary_costs(0, 1)}, "labels 0 and 1"),
        ([0, 1, 2], {"costs": [[0, 1, 1], [1, 0, 0], [1, 1, 0]]}, "labels 1 and 2"),
        ([0, 1, 2], {"costs": tb.binary_costs()}, "2 x 2 but y has 3 classes"),
        ([0, 1, math.nan], {}, r"y\[2\] is nan; a label is missing"),
        ([1, 1, 1], {}, "only one class"),
        ([0, 1], {}, r"expected \[3\]"),
        ([0, 1, 0], {"rounds": 0}, "rounds is 0"),
        ([0, 1, 0], {"slack": 1}, "slack is 1"),
        ([0, 1, 0], {"method": "exact"}, "method is 'exact'"),
    ],
)
def test_bad_input_is_named(y, settings, message):
    with pytest.raises(ValueError, match=message):
        tb.boost(tb.Stumps([[0], [1], [2]]), y, **settings)


@pytest.mark.parametrize("method", ["hedge", "auto", "lp"])
def test_a_refutation_that_is_the_work_of_the_bins_says_so(method):
    X = np.arange(1000)[:, None]
    with pytest.warns(UserWarning, match=r"about the stumps on 255 bins a feature. The rows .*500, 501"):
        result = tb.boost(tb.Stumps(X), X[:, 0] >= 501, method=method)
    assert not result.boostable
    assert {500, 501} <= set(result.shared_bin_rows)
    assert pickle.loads(pickle.dumps(result)).shared_bin_rows == result.shared_bin_rows


def test_a_vote_that_ties_everywhere_points_to_fit_vote():
    X, y = noisy_table(400, 3)
    with pytest.warns(UserWarning, match="ties on every row.*fit_vote"):
        tb.boost(tb.Stumps(X, bins=8), y, tb.binary_costs(1, 3), method="lp").ensemble.predict(X)


def test_the_progress_bar_shows_only_when_wanted_and_changes_nothing(capsys):
    quiet = tb.boost(tb.Stumps(XOR[0]), XOR[1])
    assert capsys.readouterr().err == ""
    same_result(tb.boost(tb.Stumps(XOR[0]), XOR[1], progress=True), quiet)
    assert "rounds" in capsys.readouterr().err


@pytest.mark.filterwarnings("ignore:the costs span")
@pytest.mark.parametrize("method", ["hedge", "lp"])
def test_a_thin_edge_at_lopsided_costs_is_never_refuted(method):
    costs = tb.binary_costs(1, [1e-4, 1e-6, 1e-8, 1e-9])
    assert (
        tb.boost(tb.Stumps(np.arange(6)[:, None]), [0, 0, 1, 1, 0, 0], costs, method=method).verdict >= 0
    ).all()


def test_a_linear_program_says_why_costs_that_span_too_much_leave_it_undecided():
    X = np.random.default_rng(0).normal(size=(150, 4))
    with pytest.warns(UserWarning, match="the costs span a factor of 1e.12"):
        result = tb.boost(tb.Stumps(X), X.sum(1) > 0, tb.binary_costs(1, 1e12), method="lp")
    assert result.lower <= result.upper
    assert (
        tb.boost(tb.Stumps(X), X.sum(1) > 0, tb.binary_costs(1, 1e6), method="lp").verdict
        == tb.Verdict.BOOSTABLE
    )
