"""What a fit takes over from an earlier release's checkpoint, which logged searches but no weights."""

import torch
from torch import Tensor

from ...hypotheses.seam import Oracle
from ...hypotheses.task import Task
from ..driver import Run

_LAST_STAGE = "vote at "  # and then the penalty
_TAKEN = 64  # of the hypotheses that each search found


def logged_voters(run: Run, oracle: Oracle, task: Task) -> Tensor:
    """The ids of the hypotheses that such a run found for its final vote."""
    found = [task.labels.new_empty(0, dtype=torch.int64)]
    for turn in run.logged_turns():
        if turn.question.startswith(_LAST_STAGE):
            unused = task.costs.new_zeros(1, oracle.points, task.classes)  # the log gives the answer
            found.append(oracle._shortlist(unused, run.memo, turn).ids[0, :_TAKEN])
    return torch.cat(found)
