"""Any class in `fit_vote`: the active voters' predictions are packed into bytes, eight binary voters to a byte."""

import torch
from torch import Tensor

from torchboost_kernels.vote.step import Metric

from ...hypotheses.basis import Candidates, Encoding, Gradient, as_jumps, by_label, outputs_of, step_functions
from ...hypotheses.seam import Search
from ...runtime.memo import Turn
from .covariance import Covariances

_MOST_CANDIDATES = 512  # of one search
_BLOCK = 128  # voters whose covariances are estimated together
_JUMP_BYTES = 80  # for each jump that a voter may have, while it is encoded
_DIGIT_BITS = 6
_DIGITS = 4  # hold a die's probability exactly: it is a multiple of 2**-24, from 0 to 1


class PackedBasis:
    """The `Basis` of any class. A pass takes time in proportion to the number of active voters."""

    needs_rows = True
    constraints: tuple[int, ...] = ()

    def __init__(self, search: Search) -> None:
        self._search = search
        self._classes = search.task.classes
        self._covariances = Covariances(search)
        self._predictions: dict[int, Tensor] = {}  # of the active voters, in order: labels [N] or dice [N, k]

    def encode(self, ids: Tensor) -> Encoding:
        known = self._predictions
        new = [id for id in ids.tolist() if id not in known]
        for some in ids.new_tensor(new).split(_BLOCK) if new else ():
            known.update(zip(some.tolist(), map(Tensor.clone, self._search.labels(some))))
        self._predictions = {id: known[id] for id in ids.tolist()}

        predictions = list(self._predictions.values())
        if predictions and predictions[0].ndim == 2:
            return _encode_dice(torch.stack(predictions))
        return _encode_labels(predictions, self._classes, self._search.points, ids.device)

    def metric(self, curvature: Tensor) -> Metric:
        return self._covariances.metric(list(self._predictions.values()), curvature, _BLOCK)

    def search(self, gradient: Gradient, count: int, turn: Turn) -> Candidates:
        assert gradient.by_row is not None
        least, ids, losses = self._search.best(
            by_label(gradient.by_row).mT, count=_MOST_CANDIDATES, turn=turn
        )
        edges = -(least[:, None] if losses is None else losses[:, :count])
        return Candidates(ids[:, : edges.shape[1]], edges.contiguous(), -least)

    def bytes_needed(self, voters: int, fits: int) -> int:
        shared, each = self._search.footprint()
        new_block = 2 * _BLOCK * self._search.prediction_bytes * self._search.points
        gradients = 64 * fits * self._classes * self._search.points
        return voters * self._bytes_to_encode_a_voter() + new_block + gradients + shared + 2 * fits * each

    def _bytes_to_encode_a_voter(self) -> int:
        outputs = outputs_of(self._classes)
        predictions = self._search.prediction_bytes * self._search.points
        if self._search.prediction_bytes == 1:
            # Labels are held as they are and as codes. At each code, one output may rise and another fall.
            codes: int = self._classes ** _digits_in_a_byte(self._classes)
            return 2 * predictions + _JUMP_BYTES * min(outputs, 2) * codes
        # Dice are held as they are, stacked, scaled, as whole numbers and as digits. Each output has its own codes.
        return 5 * predictions + _JUMP_BYTES * outputs * _DIGITS * (2**_DIGIT_BITS + 1)


def _digits_in_a_byte(classes: int) -> int:
    return max(count for count in range(1, 9) if classes**count <= 256)


def _encode_labels(labels: list[Tensor], classes: int, points: int, device: torch.device) -> Encoding:
    """Write each voter's `labels [N]` as one digit of a byte, in base k."""
    digits = _digits_in_a_byte(classes)
    step = _BLOCK - _BLOCK % digits
    codes = torch.zeros(max(1, -(-len(labels) // digits)), points, dtype=torch.uint8, device=device)
    for first in range(0, len(labels), step):
        block = torch.stack(labels[first : first + step])
        for digit in range(digits):
            own = block[digit::digits]
            codes[first // digits : first // digits + len(own)].add_(own, alpha=classes**digit)

    width = classes**digits
    index = torch.arange(len(labels), device=device)
    every_code = torch.arange(width, device=device)
    by_digit = every_code // classes ** torch.arange(digits, device=device)[:, None] % classes
    shape = outputs_of(classes), len(codes), width
    return Encoding(
        codes[None], width, step_functions(index // digits, every_code, by_digit[index % digits], shape)
    )


def _encode_dice(dice: Tensor) -> Encoding:
    """Write each probability of `dice [m, N, k]` as digits, in columns that only its own output reads."""
    voters, points, classes = dice.shape
    outputs = outputs_of(classes)
    device = dice.device
    wholes = (dice[..., -outputs:] * 2**24).int().permute(2, 0, 1)
    base = 1 << _DIGIT_BITS
    width = base + 1  # the leading digit of a probability of 1 is the base itself
    codes = torch.empty(outputs, voters, _DIGITS, points, dtype=torch.uint8, device=device)
    for digit in range(_DIGITS - 1):
        codes[:, :, digit] = wholes & (base - 1)
        wholes >>= _DIGIT_BITS
    codes[:, :, -1] = wholes

    sizes = torch.zeros(_DIGITS, width, dtype=torch.float64, device=device)
    sizes[:, 1:] = 2.0 ** (_DIGIT_BITS * torch.arange(_DIGITS, device=device)[:, None] - 24)
    if outputs == 1:  # the voter adds 2p - 1
        sizes *= 2
        sizes[0, 0] = -1
    shape = outputs, voters * _DIGITS, width
    cells = torch.arange(outputs * voters * sizes.numel(), device=device).view(outputs, voters, -1)
    jumps = as_jumps(cells.transpose(0, 1).flatten(1), sizes.flatten().repeat(voters, outputs), shape)
    return Encoding(codes.flatten(1, 2), width, jumps)
