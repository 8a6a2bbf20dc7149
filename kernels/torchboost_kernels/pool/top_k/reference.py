import torch
from torch import Tensor


def merge_top_k(sums: Tensor, first: int, least: Tensor, ids: Tensor) -> None:
    """Lower the float64 `least [B, G]` by int64 or float64 `sums [B, h]`, and note the first `ids` that do.

    The sums are those of the hypotheses from the id `first` on. A hypothesis's group is its id's remainder by
    G, which is a power of two up to 1,024.
    """
    problems, groups = least.shape
    before = first % groups
    padding = before, -(before + sums.shape[1]) % groups
    table = torch.nn.functional.pad(sums.double(), padding, value=torch.inf)
    found, row = table.view(problems, -1, groups).min(1)
    their_ids = first - before + row * groups + torch.arange(groups, device=sums.device)
    torch.where(found < least, their_ids, ids, out=ids)
    torch.minimum(found, least, out=least)
