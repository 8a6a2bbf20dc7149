"""`boost`: checks a batch of games, and has it played."""

import dataclasses
from collections.abc import Callable
from typing import Literal

from torch import Tensor

from ...hypotheses.seam import Oracle, Search
from ...hypotheses.task import Task
from ...runtime.files import PathLike
from ...runtime.inputs import ArrayLike, as_float64, broadcast_batches, refuse_entries
from .problems import checked_threshold
from .result import BoostResult
from .schedule import run_game
from .settings import Settings


def boost(
    hypotheses: Oracle,
    y: ArrayLike,
    costs: ArrayLike | None = None,
    *,
    rounds: int = 1000,
    tol: float = 0.01,
    method: Literal["hedge", "auto", "lp"] = "hedge",
    slack: ArrayLike = 0.0,
    working_set: bool = True,
    memory: float | None = None,
    checkpoint: PathLike | None = None,
    progress: bool | None = None,
    callback: Callable[[BoostResult], object] | None = None,
) -> BoostResult:
    """Find a vote of `hypotheses` that gets every label of `y [N]` right, or a proof that there is none.

    One game is played for each matrix in `costs [..., k, k]`, indexed `[predicted, true]` (0-1 costs by
    default), and each gives the result that it would give alone. The game gives proofs about the training
    rows. For decisions on new rows, use `fit_vote`.

    Args:
        rounds: The most rounds of Hedge.
        tol: A problem stops once its verdict is decided and `upper - lower <= tol * threshold`.
        method: "hedge" closes in on the game's value. "auto" is Hedge with a test of whether stumps can separate
            the labels at all, which decides noisy tables and cuts hopeless games short. "lp" finds the exact,
            sparse optimum of an exact class, whatever `rounds` and `tol`.
        slack: The share of points that may be given up, or shares `[...]` that broadcast against the batch of
            costs. BOOSTABLE then proves that fewer are wrong. With "lp" this soft margin is LPBoost's.
        working_set: Whether a pool of 8,192 or more is scanned in full only when the bounds are reviewed.
        memory: A budget in bytes, beyond the data and the result's history and votes. The batch is split to fit
            it, with the same results.
        checkpoint: A file that keeps the work. The same call resumes from it, also with more `rounds`.
        progress: Whether to show a bar. By default it shows on a terminal.
        callback: Called with the result so far whenever the bounds are reviewed. If it returns True, the run
            stops there.

    >>> from torchboost import Stumps
    >>> result = boost(Stumps([[0], [1], [2], [3], [4], [5]]), [0, 0, 1, 1, 0, 0], method="lp")
    >>> result.boostable, round(float(result.upper), 6)
    (tensor(True), 0.333333)
    """
    search = Search.of(hypotheses, y, costs)
    with search.shards.together():
        search.task, shares = _with_slack(search.task, slack)
        settings = Settings(
            rounds=rounds,
            tol=tol,
            method=method,
            slack=tuple(shares.tolist()),
            working_set=working_set,
            memory=memory,
            checkpoint=checkpoint,
            progress=progress,
            callback=callback,
        )
        threshold = checked_threshold(search.task)
        if method == "lp" and (not search.exact or search.by_point.count > 1):
            raise ValueError(
                "method='lp' needs an exact search of all the points: a Pool, an exact Oracle, or Stumps, "
                "Rules or exact Trees that are not sharded"
            )
    result = run_game(search, threshold, settings)
    if (shortcuts := search.shortcuts()) and not result.boostable.all():
        first_blocked = (~result.boostable).flatten().nonzero()[0, 0]
        if rows := shortcuts.inspect(result.witness.reshape(-1, search.points)[first_blocked]):
            return dataclasses.replace(result, shared_bin_rows=tuple(rows))
    return result


def _with_slack(task: Task, slack: ArrayLike) -> tuple[Task, Tensor]:
    """Return the task with a problem for each pair of costs and slack, and each problem's slack `[B]`."""
    shares = as_float64(slack, "slack")
    if not shares.numel():
        raise ValueError(f"slack has shape {list(shares.shape)}, so it holds no share")
    refuse_entries(
        shares, ~((shares >= 0) & (shares < 1)), "slack", 0, "it must be a number at least 0 and below 1"
    )
    batch = broadcast_batches(shares.shape, "slack", task.batch)
    square = task.costs.shape[1:]
    costs = task.costs.view(*task.batch, *square).expand(*batch, *square).reshape(-1, *square).contiguous()
    return dataclasses.replace(task, costs=costs, batch=batch), shares.expand(batch).flatten()
