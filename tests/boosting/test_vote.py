import itertools
import shutil

import cvxpy as cp
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import log_loss

import torchboost as tb
from tests import released
from tests.helpers import FIXTURES, close, noisy_table, random_costs, random_pool
from torchboost.boosting.vote import solver
from torchboost.hypotheses.pool.search import PoolSearch
from torchboost_kernels import dispatch


def dense_optimum(predictions, y, classes, penalty, weights=None):
    """The whole problem, with a variable for every hypothesis, by a conic solver."""
    predictions = np.asarray(predictions)
    y = np.asarray(y)
    shares = np.ones(len(y)) / len(y) if weights is None else weights / weights.sum()
    w = cp.Variable(len(predictions), nonneg=True)
    b = cp.Variable(classes)
    scores = cp.vstack([(predictions == label).T * 1.0 @ w + b[label] for label in range(classes)])
    truth = cp.sum(cp.multiply(scores, y == np.arange(classes)[:, None]), 0)
    problem = cp.Problem(
        cp.Minimize(shares @ (cp.log_sum_exp(scores, 0) - truth) + penalty * cp.sum(w)), [b[0] == 0]
    )
    return problem.solve(cp.CLARABEL, canon_backend=cp.SCIPY_CANON_BACKEND)


def objective_of(vote, X, y, weights=None):
    losses = -vote.predict_proba(X)[range(len(y)), y].log().numpy()
    return np.average(losses, weights=weights) + vote.penalty * vote.weights.sum()


@settings(max_examples=20)
@given(
    st.integers(2, 3), st.sampled_from([0.003, 0.02, 0.1]), st.booleans(), st.booleans(), st.integers(0, 99)
)
def test_the_objective_is_a_dense_solver_s_and_the_gap_never_overstates(
    classes, penalty, stumps, weighted, seed
):
    if stumps:
        X, y = noisy_table(80, 3, classes, seed)
        X[::7, 0] = np.nan
        hypotheses = tb.Stumps(X, bins=6)
        predictions = hypotheses.predict(range(hypotheses.mistakes(y).shape[0]))
    else:
        X, y = random_pool(90, 80, classes, 0.1, seed)
        hypotheses = tb.Pool(X)
        predictions = X
    weights = np.random.default_rng(seed).integers(4, size=80) if weighted else None
    optimum = dense_optimum(predictions, y, classes, penalty, weights)

    vote = tb.fit_vote(hypotheses, y, penalty=penalty, sample_weight=weights)
    close(objective_of(vote, X, y, weights), vote.objective)
    assert vote.objective - vote.gap - 1e-7 <= optimum <= vote.objective + 1e-7
    assert vote.gap <= 1e-3 * vote.objective
    assert (vote.weights > 0).all()
    for loose in ({"tol": 0.5}, {"max_voters": 2}):
        rough = tb.fit_vote(hypotheses, y, penalty=penalty, sample_weight=weights, **loose)
        assert rough.objective - rough.gap - 1e-7 <= optimum <= rough.objective + 1e-7


@settings(max_examples=12)
@given(st.integers(2, 3), st.lists(st.sampled_from([-1, 0, 1]), min_size=3, max_size=3), st.integers(0, 99))
def test_a_monotone_vote_is_the_dense_solver_s_best_of_the_stumps_that_go_the_right_way(
    classes, directions, seed
):
    X, y = noisy_table(90, 3, classes, seed)
    X[::7, 0] = np.nan
    stumps = tb.Stumps(X, bins=6)
    ids = range(stumps.mistakes(y).shape[0])
    allowed = np.ones(len(ids), bool)
    for feature, direction in enumerate(directions):
        ends = np.zeros((2, 3))
        ends[:, feature] = -9, 9
        allowed &= stumps.predict(ids, ends).diff()[:, 0].numpy() * direction >= 0
    optimum = dense_optimum(stumps.predict(ids)[allowed], y, classes, 0.005)

    vote = tb.fit_vote(stumps, y, penalty=0.005, monotone=dict(enumerate(directions)))
    assert allowed[vote.hypotheses.numpy()].all()
    assert vote.objective - vote.gap - 1e-7 <= optimum <= vote.objective + 1e-7
    assert vote.gap <= 1e-3 * vote.objective


@pytest.mark.parametrize("classes", [2, 3])
def test_a_vote_of_dice_is_the_dense_solver_s(classes):
    y = torch.arange(120) % classes
    dice = (torch.randn(7, 120, classes) + torch.eye(classes)[y]).softmax(2)
    dice[0, :40] = torch.eye(classes)[y[:40]]  # a probability of 1 takes a digit more than the others
    weights, intercept = cp.Variable(7, nonneg=True), cp.Variable(classes)
    scores = cp.vstack([dice[..., label].T.numpy() @ weights + intercept[label] for label in range(classes)])
    losses = cp.log_sum_exp(scores, 0) - cp.sum(cp.multiply(scores, np.eye(classes)[y].T), 0)
    problem = cp.Problem(cp.Minimize(cp.mean(losses) + 0.01 * cp.sum(weights)), [intercept[0] == 0])
    optimum = problem.solve(cp.CLARABEL, canon_backend=cp.SCIPY_CANON_BACKEND)

    vote = tb.fit_vote(tb.Pool.from_probabilities(dice), y, penalty=0.01, tol=1e-7)
    close(vote.objective, optimum, 1e-6)
    close(objective_of(vote, dice, y), vote.objective, 1e-9)


@pytest.mark.parametrize("classes", [2, 3])
def test_any_threads_and_the_reference_kernels_give_the_same_vote_of_stumps(classes, set_threads):
    X, y = noisy_table(30_000, 5, classes)
    X[::9, 0] = np.nan
    votes = []
    for threads in 1, 3:
        set_threads(threads)
        votes.append(tb.fit_vote(tb.Stumps(X), y))
    set_threads(1)
    few = tb.Stumps(X[:200], bins=8)
    votes.append(tb.fit_vote(few, y[:200], penalty=0.02))
    with dispatch.forced("reference"):
        votes.append(tb.fit_vote(few, y[:200], penalty=0.02))
    for first, second in votes[:2], votes[2:]:
        assert all(
            torch.equal(getattr(first, name), getattr(second, name))
            for name in ("weights", "hypotheses", "gap")
        )


def test_no_stump_is_formed_and_a_pass_reads_only_the_table(monkeypatch):
    X, y = noisy_table(3000)
    columns = set()
    passes = solver.gradient_sums
    monkeypatch.setattr(
        solver, "gradient_sums", lambda rows, tables: columns.add(rows.codes.shape) or passes(rows, tables)
    )
    dispatch.calls.clear()
    assert len(tb.fit_vote(tb.Stumps(X), y, penalty=1e-3).weights) > 200
    assert columns == {(1, 6, 3000)}
    assert not dispatch.calls["stump_labels", "numba"]


def test_a_fold_never_uses_a_tree_that_has_seen_its_labels():
    X, _ = noisy_table(400)
    y = np.random.default_rng(1).integers(2, size=400)
    vote = tb.fit_vote(tb.Trees(X, depth=5), y)
    assert vote.predict_proba(X).std(0).max() < 0.1


@pytest.mark.parametrize("kind", ["stumps", "trees", "pool"])
def test_a_checkpoint_of_format_2_resumes_from_its_voters(kind, tmp_path, monkeypatch):
    hypotheses, y, _ = released.job(kind)
    fresh = tb.fit_vote(hypotheses, y, penalty=0.02)
    starts = []
    activate = solver.Solver._activate
    monkeypatch.setattr(
        solver.Solver, "_activate", lambda own, ids: starts.append(len(ids)) or activate(own, ids)
    )
    path = shutil.copy(FIXTURES / f"format2_vote_of_{kind}.checkpoint", tmp_path)
    resumed, again = (tb.fit_vote(hypotheses, y, penalty=0.02, checkpoint=path) for _ in range(2))
    assert starts[0] > 1
    assert resumed.converged
    assert torch.equal(resumed.weights, again.weights)
    close(resumed.objective, fresh.objective, rtol=1e-3 if hypotheses.exact else 0.2)


def test_a_resumed_vote_takes_no_step_again_and_another_constraint_is_another_job(tmp_path):
    X, y = noisy_table(300)
    first = tb.fit_vote(tb.Stumps(X), y, checkpoint=tmp_path / "run")
    dispatch.calls.clear()
    assert torch.equal(tb.fit_vote(tb.Stumps(X), y, checkpoint=tmp_path / "run").weights, first.weights)
    assert not dispatch.calls["proximal_step", "numba"]
    with pytest.raises(ValueError, match="not a checkpoint of this job"):
        tb.fit_vote(tb.Stumps(X), y, monotone={0: 1}, checkpoint=tmp_path / "run")


@pytest.mark.parametrize(
    ("classes", "noise", "penalty"), [(2, 0, 1e-6), (2, 0, 1e-8), (2, 1, 3e-5), (3, 1, 1e-6)]
)
@pytest.mark.parametrize("seed", range(4))
def test_a_tiny_penalty_is_reached_from_a_cold_start(classes, noise, penalty, seed):
    generator = np.random.default_rng(seed)
    X = generator.standard_normal((250, 1)) + 0.25 * generator.standard_normal((250, 4))
    y = np.searchsorted([0, 0.7][: classes - 1], X[:, 0] + noise * generator.standard_normal(250))
    vote = tb.fit_vote(tb.Stumps(X), y, penalty=penalty)
    close(objective_of(vote, X, y), vote.objective, 1e-10)
    assert vote.converged
    assert vote.gap <= 1e-3 * vote.objective


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("penalty", [1e-2, 1e-5])
def test_a_short_vote_has_the_best_weights_for_its_voters(classes, penalty):
    X, y = noisy_table(200, classes=classes)
    stumps = tb.Stumps(X)
    vote = tb.fit_vote(stumps, y, penalty=penalty, max_voters=4)
    close(vote.objective, dense_optimum(stumps.predict(vote.hypotheses), y, classes, penalty), 1e-6)


def test_a_vote_whose_penalty_was_not_settled_has_not_converged():
    X, y = noisy_table(300)
    with pytest.warns(UserWarning, match="allow more"):
        assert not tb.fit_vote(tb.Stumps(X), y, rounds=3, max_voters=4).converged


def test_the_tables_of_many_narrow_features_count_against_the_budget():
    X, y = noisy_table(300, 1000, classes=6)
    X[:, 1:] = X[:, 1:] > 0
    dispatch.calls.clear()
    with pytest.raises(MemoryError):
        tb.fit_vote(tb.Stumps(X), y, memory=30e6)
    assert not dispatch.calls["score_tables", "numba"]


def test_a_tight_gap_on_many_rows_means_that_no_edge_exceeds_the_penalty():
    X, y = noisy_table(30_000, 3)
    vote = tb.fit_vote(tb.Stumps(X), y, penalty=1e-3, tol=1e-7)
    probabilities = vote.predict_proba(X)[:, 1].numpy()
    stumps = tb.Stumps(X)
    signs = 2.0 * stumps.predict(range(stumps.mistakes(y).shape[0])).numpy() - 1
    # No edge exceeds the penalty, and the voters' edges equal it.
    close((signs @ (y - probabilities)).max() / len(y), 1e-3, 1e-7)
    assert vote.gap <= 1e-7 * vote.objective


@given(st.lists(st.floats(0.01, 100), min_size=2, max_size=9), st.integers(0, 9))
@settings(max_examples=10)
def test_a_dearer_miss_never_gives_more_misses(miss_costs, seed):
    predictions, y = random_pool(40, 300, accuracy=0.1, seed=seed)
    vote = tb.fit_vote(
        tb.Pool(predictions[:, :150]), y[:150], tb.binary_costs(1, sorted(miss_costs)), penalty=0.01
    )
    assert (vote.predict(predictions).diff(dim=0) >= 0).all()


def test_decisions_are_the_bayes_rule_in_the_shape_of_the_batch_and_the_coding_of_the_labels():
    X, y = noisy_table(200, classes=3)
    costs = random_costs(3, 2, 4)
    vote = tb.fit_vote(tb.Stumps(X), y, costs, penalty=0.02)
    expected = torch.einsum("abij,nj->abni", costs, vote.predict_proba(X)).argmin(-1)
    assert torch.equal(vote.predict(X), expected)
    assert torch.equal(vote.predict(X, costs[1, 2]), expected[1, 2])
    assert set(tb.fit_vote(tb.Stumps(X), np.sign(y - 0.5), penalty=0.02).predict(X).tolist()) == {-1, 1}


@pytest.mark.parametrize("kind", ["stumps", "trees"])
def test_cross_validation_picks_a_penalty_that_does_well_on_new_rows(kind):
    X, y = noisy_table(5400, 4)
    hypotheses = tb.Stumps(X[:400]) if kind == "stumps" else tb.Trees(X[:400], depth=2, bins=16)
    vote = tb.fit_vote(hypotheses, y[:400])
    others = [tb.fit_vote(hypotheses, y[:400], penalty=vote.penalty * factor) for factor in (0.2, 1, 5)]
    losses = [log_loss(y[400:], each.predict_proba(X[400:])) for each in others]
    assert losses[1] == min(losses)
    close(others[1].objective, vote.objective, rtol=1e-3)
    close(objective_of(vote, X[:400], y[:400]), vote.objective)
    assert vote.gap.isinf() == (kind == "trees")


def test_the_folds_share_each_scan_which_runs_on_the_tuned_kernels(monkeypatch):
    predictions, y = random_pool(300, 200, accuracy=0.1)
    batches = []
    scan = PoolSearch.signed_sums
    monkeypatch.setattr(PoolSearch, "signed_sums", lambda pool, w: batches.append(len(w)) or scan(pool, w))
    dispatch.calls.clear()
    tb.fit_vote(tb.Pool(predictions), y)
    assert set(batches) == {2 * 6, 2}  # two limbs for the five folds and the full fit, and then for the vote
    assert {path for _, path in dispatch.calls} == {"numba"}
    assert {"pool_sums", "gradient_sums", "proximal_step"} <= {name for name, _ in dispatch.calls}


@pytest.mark.parametrize("classes", [2, 3])
def test_a_pool_on_file_and_any_threads_give_the_same_vote(classes, tmp_path, set_threads):
    predictions, y = random_pool(1500, 3000, classes, 0.03)
    tb.Pool.write(tmp_path / "pool", predictions.split(333))
    set_threads(1)
    expected = tb.fit_vote(tb.Pool(predictions), y, penalty=0.03)
    set_threads(3)
    found = tb.fit_vote(tb.Pool.open(tmp_path / "pool", memory=200_000), y, penalty=0.03)
    assert len(found.weights) > 20
    assert torch.equal(found.hypotheses, expected.hypotheses)
    assert torch.equal(found.weights, expected.weights)


def test_autocast_changes_no_bit_of_a_vote():
    predictions, y = random_pool(300, 1000, 2, 0.05)
    expected = tb.fit_vote(tb.Pool(predictions), y, penalty=0.01)
    with torch.autocast("cpu"):
        found = tb.fit_vote(tb.Pool(predictions), y, penalty=0.01)
    assert torch.equal(found.weights, expected.weights)


def test_a_short_vote_finds_the_few_hypotheses_that_matter():
    generator = torch.Generator().manual_seed(0)
    causes = torch.randint(2, (3, 2000), generator=generator)
    y = torch.bernoulli((torch.tensor([3.0, 2, 1]) @ (causes - 0.5)).sigmoid(), generator=generator).long()
    echoes = causes[0] ^ (torch.rand(40, 2000, generator=generator) < 0.05)  # their edges beat the third's
    pool = tb.Pool(torch.cat([echoes, causes]))
    for size, penalty in itertools.product([1, 3], [None, 1e-4]):
        assert (
            tb.fit_vote(pool, y, max_voters=size, penalty=penalty).hypotheses.tolist() == [40, 41, 42][:size]
        )


def test_weights_are_dropped_or_repeated_rows_and_twins_do_not_split_a_weight():
    predictions, y = random_pool(30, 120, accuracy=0.2)
    weights = torch.arange(120) % 3
    rows = torch.arange(120).repeat_interleave(weights)
    weighted = tb.fit_vote(
        tb.Pool(predictions.repeat(2, 1)), y, penalty=0.01, sample_weight=weights.double() * 8e307, tol=1e-8
    )
    repeated = tb.fit_vote(tb.Pool(predictions[:, rows]), y[rows], penalty=0.01, tol=1e-8)
    assert torch.equal(weighted.hypotheses, repeated.hypotheses)
    close(weighted.weights, repeated.weights, 1e-4)


def test_with_nothing_to_learn_the_vote_is_the_prior_and_an_absent_label_has_no_chance(tmp_path):
    y = [0] * 70 + [2] * 30
    vote = tb.fit_vote(tb.Stumps(np.zeros((100, 1))), y, [[0, 1, 5], [1, 0, 1], [1, 1, 0]])
    vote.save(tmp_path / "vote")
    for each in (vote, tb.load(tmp_path / "vote")):
        close(each.predict_proba([[3.0]]), [[0.7, 0, 0.3]], 1e-9)
        assert (len(each.hypotheses), each.predict([[3.0]]).tolist()) == (0, [2])


def test_separable_labels_get_a_finite_vote_that_describes_itself():
    X = np.arange(40.0)[:, None]
    vote = tb.fit_vote(tb.Stumps(X, feature_names=["age"]), X[:, 0] > 19, penalty=0.01, tol=1e-9)
    assert vote.describe(labels=["young", "old"]).startswith("  4.595")  # log((1 - penalty) / penalty)
    assert "young if age <= 19.5" in vote.describe(labels=["young", "old"])


def test_labels_that_count_from_1_are_refused_where_a_pool_counts_from_0():
    X, y = noisy_table(100)
    with pytest.warns(tb.DataWarning, match="subtract 1"):
        tb.fit_vote(tb.Stumps(X), y + 1, penalty=0.1)
    for play in tb.fit_vote, tb.boost:
        with pytest.raises(ValueError, match="the pool gives 0 to 1"):
            play(tb.Pool(X.T > 0), y + 1)


def test_running_out_of_rounds_or_memory_is_said(tmp_path):
    X, y = noisy_table(300)
    with pytest.warns(UserWarning, match="rounds ran out"):
        unfinished = tb.fit_vote(tb.Stumps(X), y, penalty=1e-3, rounds=2)
    unfinished.save(tmp_path / "vote")
    assert not tb.load(tmp_path / "vote").converged
    assert "not converged" in repr(unfinished)
    assert tb.fit_vote(tb.Stumps(X), y, penalty=1e-3).converged
    with pytest.raises(MemoryError, match="fitting 6 vote"):
        tb.fit_vote(tb.Stumps(X), y, memory=1e4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sample_weight": [1] * 11 + [-1]}, r"sample_weight\[11\] is -1"),
        ({"sample_weight": [np.nan] * 12}, r"sample_weight\[0\] is nan"),
        ({"sample_weight": [1, 2]}, r"expected \[12\]"),
        ({"sample_weight": [0] * 12}, "zero in every row"),
        ({"sample_weight": [1] * 9 + [0] * 3}, "weight to only one class"),
        ({"sample_weight": [1e30] * 9 + [1e-300] * 3}, "weight to only one class"),
        ({"penalty": 0}, "penalty is 0; it must be a number above 0"),
        ({"penalty": np.inf}, "penalty is inf"),
        ({"monotone": {"age": 1}}, "monotone names the column 'age'"),
        ({"monotone": {0: 2}}, r"monotone is 2 for x\[0\]; it must be 1, -1 or 0"),
        ({"monotone": {0: 1, "x[0]": -1}}, "two directions"),
        ({"monotone": [1, 1]}, r"monotone has shape \(2,\)"),
        ({"max_voters": 0}, "max_voters is 0"),
        ({"costs": [[0, 0], [0, 0]]}, "all zeros"),
        ({}, "the class 1 has 3 row.s., too few for the 5 folds .* pass penalty=, or folds=3"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        tb.fit_vote(tb.Stumps(np.arange(12)[:, None]), [0] * 9 + [1] * 3, **options)


def test_only_stumps_can_be_monotone():
    X, y = noisy_table(50)
    with pytest.raises(ValueError, match="features of Stumps, but the class is a Rules"):
        tb.fit_vote(tb.Rules(X), y, monotone={0: 1})


class OneAtATime(tb.Oracle):
    """A pool behind the public seam, whose search gives only its best hypothesis."""

    exact = True

    def __init__(self, predictions):
        self.predictions = torch.as_tensor(predictions)
        self.pool = tb.Pool(predictions)
        self.points = self.pool.points

    def argmin(self, losses):
        return self.pool.argmin(losses)

    def predict(self, ids, X=None):
        return self.predictions[ids]


@pytest.mark.parametrize("classes", [2, 3])
def test_a_long_vote_of_a_user_s_oracle_takes_few_refits_and_is_the_pool_s_optimum(
    classes, tmp_path, set_threads, monkeypatch
):
    generator = np.random.default_rng(0)
    y = generator.integers(classes, size=900)
    guesses = generator.integers(classes, size=(300, 900))
    predictions = np.where(generator.random(guesses.shape) < 0.04, y, guesses).astype(np.uint8)
    pool = tb.fit_vote(tb.Pool(predictions), y, penalty=0.004)
    refits = []
    refit = solver.Solver.refit
    monkeypatch.setattr(solver.Solver, "refit", lambda *given: refits.append(refit(*given)))

    own = tb.fit_vote(OneAtATime(predictions), y, penalty=0.004, checkpoint=tmp_path / "run")
    assert len(own.weights) > 2 * len(refits)
    close(own.objective, pool.objective, rtol=1e-3)
    set_threads(1)
    for checkpoint in None, tmp_path / "run":
        again = tb.fit_vote(OneAtATime(predictions), y, penalty=0.004, checkpoint=checkpoint)
        assert torch.equal(again.weights, own.weights)
