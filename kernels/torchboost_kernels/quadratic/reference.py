"""Lawson and Hanson's active-set method, started from a feasible point."""

import torch
from torch import Tensor

STEPS_PER_VARIABLE = 6  # rounding could make the method cycle; every step on the way is an improvement


def nonnegative_minimum(
    hessian: Tensor, gradient: Tensor, start: Tensor, free: int, tolerance: float
) -> Tensor:
    """The x `[m]` that minimises g.d + d.H.d / 2 for d = x - start, with x >= 0 after its first `free` entries.

    All are float64, and `hessian [m, m]` is positive definite. A variable leaves zero only if its slope is
    below `-tolerance`.
    """
    point = start.clone()
    bounded = torch.arange(len(start), device=start.device) >= free
    moving = ~bounded | (start > 0)
    for _ in range(STEPS_PER_VARIABLE * len(start)):
        slope = gradient + hessian @ (point - start)
        step = torch.zeros_like(point)
        step[moving] = torch.linalg.solve(hessian[moving][:, moving], -slope[moving])
        length, blocked = torch.where(bounded & (step < 0), -point / step, torch.inf).min(0)
        if length < 1:
            point += length * step
            point[blocked] = 0
            moving[blocked] = False
            continue
        point += step
        steepest, entering = (slope + hessian @ step).masked_fill(moving, 0).min(0)
        if steepest >= -tolerance:
            break
        moving[entering] = True
    return torch.where(bounded, point.clamp(min=0), point)
