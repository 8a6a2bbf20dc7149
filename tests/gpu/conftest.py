"""The checks of the GPU's code that need no GPU. `make test-cuda` runs them, in processes of their own."""

import contextlib
import math
import os

import pytest

os.environ["TRITON_INTERPRET"] = "1"  # before Triton is imported

from tests.gpu import host, pretend
from torchboost.boosting import driver
from torchboost.boosting.game import hedge_player
from torchboost_kernels import dispatch


@pytest.fixture
def install(monkeypatch):
    """A function that makes a pretend card the GPU until the test ends, and returns its device."""
    if not host.AVAILABLE:
        pytest.skip("the host shim needs g++ on x86-64 Linux")
    with contextlib.ExitStack() as stack:

        def install(architecture=90, watch=None, *, trusted=True):
            """Without `trusted`, each path first has its trial, as on a real card."""
            monkeypatch.setattr(dispatch, "faults", {})
            if trusted:
                monkeypatch.setattr(dispatch.Kernel, "_is_trusted", lambda *_: True)
            stack.enter_context(pretend.installed(pretend.Card(architecture, watch), monkeypatch))
            monkeypatch.setattr(driver, "_SECONDS_BETWEEN_LOOKS", math.inf)  # or its strides would stay short
            dispatch.calls.clear()
            return pretend.DEVICE

        yield install


@pytest.fixture
def short_periods(monkeypatch):
    """Reviews every 6 rounds, so that a game of 40 replays its graph."""
    monkeypatch.setattr(hedge_player, "_SHORTEST_PERIOD", 6)


@pytest.fixture
def device(install):
    return install()
