import itertools
from fractions import Fraction

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from torchboost_kernels import dispatch, threads
from torchboost_kernels.check import Case
from torchboost_kernels.forest.grow import BinLayouts, SplitConstraints, TreeSettings, channels, grow


def arguments(points, features, width, outputs, depth, least, seed, add_up=None):
    """Two trees. Sizes are lopsided, so that the child of smaller size often has more points."""
    torch.manual_seed(seed)
    bins = torch.randint(width, (features, points), dtype=torch.uint8)
    statistics = torch.zeros(2, points, channels(outputs), dtype=torch.int32)
    sizes = (torch.rand(2, points, 1) ** 8 * 1000).int()
    statistics[..., :outputs] = sizes * (torch.randint(-9, 10, (2, points, outputs)) + bins[-1, :, None] % 3)
    statistics[..., outputs : 2 * outputs + 1] = sizes
    chosen = torch.stack([torch.randperm(features)[: -(-features // 2)].sort().values for _ in range(2)])
    return (
        BinLayouts.of(bins, width),
        statistics,
        chosen,
        TreeSettings(depth, outputs, 5.0, least),
        SplitConstraints(),
        add_up,
    )


@given(
    st.sampled_from([(1, 1), (40, 3), (1100, 2), (1100, 200), (9000, 30), (70_000, 20)]),
    st.sampled_from([2, 7, 256]),
    st.integers(1, 3),
    st.integers(1, 7),
    st.sampled_from([1, 3000]),
    st.integers(1, 3),
    st.booleans(),
    st.integers(0, 99),
)
def test_the_cpu_grows_the_reference_s_trees(
    set_threads, shape, width, outputs, depth, least, team, sharded, seed
):
    set_threads(team)
    depth = min(depth, 3) if shape[1] * width * outputs > 20_000 else depth
    add_up = (lambda sums: 3 * sums) if sharded else None
    case = Case("trees", grow, arguments(*shape, width, outputs, depth, least, seed, add_up))
    assert case.check("cpu") == "numba"


@given(
    st.sampled_from([(1, 1), (40, 3), (1100, 13), (9000, 4)]),
    st.sampled_from([2, 7, 256]),
    st.sampled_from([(1, True, False), (1, True, True), (1, False, True), (3, False, True)]),
    st.integers(1, 5),
    st.sampled_from([1, 3000]),
    st.integers(0, 99),
)
def test_the_cpu_keeps_the_reference_s_limits(shape, width, kind, depth, least, seed):
    outputs, has_signs, has_draws = kind
    table, statistics, features, rules, _, _ = arguments(*shape, width, outputs, depth, least, seed)
    table.bins[::2].clamp_(min=1)  # no missing values
    signs = torch.randint(-1, 2, shape[1:], dtype=torch.int8) if has_signs else None
    draws = (
        torch.randint(width, (2, 2**depth - 1, features.shape[1]), dtype=torch.uint8) if has_draws else None
    )
    given = (
        BinLayouts.of(table.bins, width),
        statistics,
        features,
        rules,
        SplitConstraints(signs, draws),
        None,
    )
    assert Case("trees", grow, given).check("cpu") == "numba"


def test_threads_of_our_own_stand_in_for_openmp(set_threads, monkeypatch):
    set_threads(3)
    monkeypatch.setattr(threads, "openmp", None)
    assert Case("trees", grow, arguments(70_000, 8, 16, 1, 3, 1, 0)).check("cpu") == "numba"


@pytest.mark.parametrize("path", ["numba", "reference"])
@pytest.mark.parametrize("seed", range(4))
def test_the_root_has_the_best_split_by_brute_force(path, seed):
    table, statistics, features, rules, _, _ = arguments(60, 4, 5, 2, 1, 300, seed)

    def merit(feature, threshold, missing_right):
        column = table.bins[feature]
        right = torch.where(column == 0, bool(missing_right), column > threshold)
        sides = [statistics[0, mask].sum(0).tolist() for mask in (right, ~right)]
        if min(side[4] for side in sides) < rules.least:
            return -1
        return sum(Fraction(side[output] ** 2, side[2 + output] + 5) for side in sides for output in (0, 1))

    with dispatch.forced(path):
        found = grow(table, statistics, features, rules, SplitConstraints(), None).splits[0, 0].tolist()
    every_split = itertools.product(features[0].tolist(), range(5), range(2))
    assert merit(*found) == max(merit(*split) for split in every_split)
