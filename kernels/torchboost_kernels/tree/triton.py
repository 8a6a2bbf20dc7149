import triton
import triton.language as tl
from torch import Tensor


@triton.jit
def _forest_sums(
    bins,
    splits,
    leaves,
    sums,
    points,
    trees,
    outputs,
    DEPTH: tl.constexpr,
    POINTS: tl.constexpr,
    OUTPUTS: tl.constexpr,
):
    """A program walks a tile of points through every tree of one forest, in order."""
    tiles = tl.cdiv(points, POINTS)
    count = 1 << DEPTH
    forest = (tl.program_id(0) // tiles).to(tl.int64)
    point = (tl.program_id(0) % tiles).to(tl.int64) * POINTS + tl.arange(0, POINTS)
    output = tl.program_id(1) * OUTPUTS + tl.arange(0, OUTPUTS)
    total = tl.zeros((POINTS, OUTPUTS), tl.float64)
    for position in range(trees):
        tree = forest * trees + position
        node = tl.zeros((POINTS,), tl.int32)
        for _ in tl.static_range(DEPTH):
            split = splits + (tree * (count - 1) + node) * 3
            value = tl.load(bins + tl.load(split).to(tl.int64) * points + point, point < points, 0).to(
                tl.int32
            )
            node = (
                2 * node
                + 1
                + tl.where(value == 0, tl.load(split + 2), (value > tl.load(split + 1)).to(tl.int32))
            )
        leaf = tree * count + node - (count - 1)
        total += tl.load(leaves + leaf[:, None] * outputs + output[None, :], (output < outputs)[None, :], 0)
    inside = (point < points)[:, None] & (output < outputs)[None, :]
    tl.store(sums + (forest * points + point)[:, None] * outputs + output[None, :], total, inside)


def forest_sums(bins: Tensor, splits: Tensor, leaves: Tensor) -> Tensor:
    forests, trees, count, outputs = leaves.shape
    points = bins.shape[1]
    sums = leaves.new_empty((forests, points, outputs))
    lanes = min(16, triton.next_power_of_2(outputs))
    grid = forests * triton.cdiv(points, 128), triton.cdiv(outputs, lanes)
    _forest_sums[grid](
        bins,
        splits,
        leaves,
        sums,
        points,
        trees,
        outputs,
        DEPTH=count.bit_length() - 1,
        POINTS=128,
        OUTPUTS=lanes,
        enable_fp_fusion=False,
    )
    return sums
