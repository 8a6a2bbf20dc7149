import numpy as np
import pytest
import torch

from torchboost.decisions.costs import Costs
from torchboost.decisions.report import summarize


def test_the_interval_of_a_cost_allows_for_misses_that_the_rows_do_not_show():
    costs = Costs(torch.tensor([[0, 50], [1, 0]], dtype=torch.float64))
    sweep = summarize(np.arange(2), costs, np.array([[90, 0], [0, 10]]), 0.95)
    assert sweep.interval == pytest.approx([0, 50 * 0.1 * (1 - 0.025**0.1)])
