"""A table with its labels, for the classifiers and for the classes of hypotheses."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor
from torch.distributed import ProcessGroup

from ..data.cells import plain
from ..data.columns import Table, joined, training_table
from ..data.encoding import Encoder
from ..data.groups import Groups
from ..data.schema import Schema, listed
from ..data.targets import as_labels, as_weights, position, require_same_index_order, seen_classes
from ..data.voter_columns import VoterColumns, require_one_rank, require_predictions
from ..decisions.ratios import spanning_ratios
from ..estimators.repeats import groups_of_copies
from ..estimators.scorers import pool_of
from ..estimators.training.data import TrainingData
from ..estimators.training.vote import warn_if_reversed
from ..runtime.devices import device_of
from ..runtime.inputs import MAX_CLASSES, as_float64, require_integer, require_number
from ..runtime.sampling import class_counts
from ..runtime.shards import Shards
from . import splits, suspects
from .encoder import NumberEncoder, PoolEncoder

_NO_CLASS = MAX_CLASSES
_OWN_SEEDS = 100  # apart from those of a classifier's own splits


class LabelColumn(NamedTuple):
    """The `distinct` labels, which may repeat, each row's index among them, and what an error calls them."""

    distinct: ndarray
    indices: ndarray
    name: str = "y"


class Dataset:
    """A table `X [n, d]`, read once, with its labels `y [n]`. `DataFile.labelled` makes one from a file.

    It holds out rows as the commands do, and turns categories into the numbers that `Stumps`, `Rules` and `Trees`
    take. Rows are chosen by boolean masks `[n]`. It lives on the CPU.

    Args:
        sample_weight: Rows of weight 0 play no part in its classes, splits or encoders.
        groups: Rows with one value, such as a customer's, stay on one side of a split.
        times: Numbers or dates. The latest rows are then the ones that are held out.
        pool: Each column holds one model's predictions; see `encoder`.
        group: A process group, whose ranks each give a part of the rows, and call every method together.

    Attributes:
        X: The features, which `BoostClassifier` and `RuleClassifier` take as they take a frame. It has `shape`,
            `names`, `schema`, `X[rows]` and `to_pandas()`.
        classes: The labels, sorted.
        codes: Each row's index among the `classes`, as uint8. That is the `y` of `boost` and `fit_vote`. It is
            255 for a label that only rows of weight 0 have.
        sample_weight, groups, times, group: As given, but as arrays, and with dates as seconds since 1970.
        by, fp_cost, fn_cost: The columns of a file that those arguments named, or None.

    >>> from torchboost import Stumps, boost
    >>> data = Dataset({"city": ["Oslo", "Rome", "Lima", "Oslo"] * 20}, ["cold", "warm", "warm", "cold"] * 20)
    >>> test = data.held_out(0.25)
    >>> data.counts(test)
    [10, 10]
    >>> encode = data.encoder(without=test)
    >>> bool(boost(Stumps(encode(data.X[~test])), data.codes[~test]).boostable)
    True
    """

    def __init__(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        times: Any = None,
        pool: bool = False,
        group: ProcessGroup | None = None,
    ) -> None:
        require_same_index_order(X, y=y, sample_weight=sample_weight, groups=groups, times=times)
        self.group = group
        self.X = _as_table(training_table(X, self._shards, literal=pool))
        with self._shards.together():
            if pool:
                require_predictions(self.X)
            if not len(self):
                raise ValueError("X has no rows")
            if isinstance(y, str):
                raise ValueError(
                    f"y is {y!r}; expected a label for each row. For a file, use DataFile(path).labelled"
                )
            if not isinstance(y, LabelColumn):
                y = LabelColumn(*np.unique(as_labels(y, len(self)), return_inverse=True))
            self.sample_weight = as_weights(sample_weight, len(self))
        is_seen = np.bincount(y.indices, self._counted, len(y.distinct)) > 0
        self.classes = seen_classes(y.distinct[is_seen], self._shards, y.name)
        code_of = {label: code for code, label in enumerate(self.classes.tolist())}
        codes = [code_of.get(label, _NO_CLASS) for label in y.distinct.tolist()]
        self.codes = np.array(codes, np.uint8)[y.indices]
        self._labels: LabelColumn = y

        self._groups = None if groups is None else Groups.of(groups, len(self), self._shards)
        self.groups = None if groups is None else np.asarray(plain(groups))
        self.times = None if times is None else splits.as_times(times, len(self), self._shards)
        self.by: ndarray | None = None
        self.fp_cost: ndarray | None = None
        self.fn_cost: ndarray | None = None
        self._left_out: list[str] = []  # the columns of a file that nobody dropped, in words
        self._is_pool = pool

    def __len__(self) -> int:
        return len(self.X)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> ndarray:
        raise TypeError("a dataset holds features and labels; pass its X and its y")

    def __repr__(self) -> str:
        return (
            f"<Dataset of {len(self):,} rows, {self.X.shape[1]:,} features and {len(self.classes)} classes>"
        )

    def __str__(self) -> str:
        """Say how the columns were read."""
        if not self._left_out:
            return str(self.X.schema)
        return f"{self.X.schema}\nLeft out, as a saved index or for want of a name: {listed(self._left_out)}."

    @property
    def y(self) -> ndarray:
        """Each row's label."""
        return self._labels.distinct[self._labels.indices]

    def counts(self, rows: Any = None) -> list[int]:
        """Count the `rows`, by default all, of each class, on all ranks."""
        among = self._counted if rows is None else self._counted & self._mask(rows, "rows")
        codes = torch.from_numpy(self.codes)
        return class_counts(codes, torch.from_numpy(among), len(self.classes), self._shards)

    def held_out(self, share: float, seed: int = 0, *, without: Any = None) -> ndarray:
        """Return a mask `[n]` of a `share` of the rows outside the mask `without`.

        They are the latest, if there are `times`, and otherwise random ones, as large a share of each class.
        Groups stay whole, and so do the rows of one time. A group's time is that of its first row. With neither, a
        row's copies stay together once copies are 1% of a class.
        """
        share = require_number(share, "share", 0, 1, closed=True)
        seed = require_integer(seed, "seed", 0)
        among = torch.from_numpy(self._outside(without))
        if self.times is None:
            codes = torch.from_numpy(self.codes)
            groups = self._groups or groups_of_copies(self.X, codes, among, self._shards)
            data = TrainingData(self.X, codes, among.float(), self.classes, self._shards, groups)
            wanted = [min(round(share * count), max(count - 1, 0)) for count in data.units()]
            held = data.hold_out(wanted, seed + _OWN_SEEDS)
        else:
            held = splits.latest(self.times, among, share, self._groups, self._shards)
        if self.times is not None or self.groups is not None:
            splits.warn_if_far_from(share, held, among, self._shards)
        return held.numpy()

    def encoder(
        self, without: Any = None, *, pos_label: Any = None, device: str | torch.device = "cpu"
    ) -> Callable[[Any], Any]:
        """Return a picklable function from `X[rows]`, or any table of the same columns, to numbers `[n, d]`.

        It orders each column's categories by their labels in the rows outside the mask `without`, as the classifiers
        do. So leave out the test rows. A category that it has not seen becomes NaN, with a warning.

        With `pool=True` the function gives a pool, whose hypotheses are the columns. Each holds labels or, for two
        classes, the probability of `pos_label`, by default the second.
        """
        rows = self._outside(without)
        with self._shards.together():
            if not rows.any():
                advice = "use fewer ranks" if self._shards.count > 1 else "hold out fewer"
                raise ValueError(f"no row is left to train on; {advice}")
        if self._is_pool:
            return self._pool_encoder(rows, pos_label, device_of(device))
        if pos_label is not None:
            raise ValueError(
                "pos_label is about columns of probabilities, so it needs a dataset with pool=True"
            )
        weights = torch.from_numpy(self.sample_weight * rows)
        categories = Encoder.fit(
            self.X, torch.from_numpy(self.codes * rows), weights, len(self.classes), self._shards
        )
        return NumberEncoder(self.X.schema, categories, device_of(device))

    def cost_ratios(self, probabilities: Any, *, pos_label: Any = None) -> list[tuple[float, float]]:
        """Return 17 pairs of costs (FP, FN) for a sweep of a model's `probabilities [n, 2]` on held-out rows.

        They run from where it flags nearly every row to where it flags nearly none, and one of them is (1, 1).
        """
        given = as_float64(probabilities, "probabilities").cpu()
        if len(self.classes) != 2 or given.shape[1:] != (2,) or not ((given >= 0) & (given <= 1)).all():
            raise ValueError(
                f"cost ratios need two classes, and probabilities [n, 2] from 0 to 1; there are {len(self.classes)} "
                f"classes, and probabilities has shape {list(given.shape)}"
            )
        positive = 1 if pos_label is None else position(pos_label, self.classes, "pos_label")
        return spanning_ratios(given[:, positive].numpy(), self.counts(), positive, self._shards)

    def suspects(self) -> dict[str | int, Literal["copy", "identifier"]]:
        """Return the columns that look like a copy of the labels, or like an identifier, among this rank's rows."""
        return suspects.among(self.X, self.codes, np.flatnonzero(self._counted))

    def gathered(self, rows: Any) -> tuple[Table, ndarray]:
        """Return `X[rows]` and `y[rows]` of all ranks."""
        chosen = self._mask(rows, "rows")
        tables, labels = zip(*self._shards.share((self.X[chosen], self.y[chosen])))
        return joined(list(tables)), np.concatenate(labels)

    def _pool_encoder(self, rows: ndarray, pos_label: Any, device: torch.device) -> PoolEncoder:
        require_one_rank(self._shards)
        positive = 1 if pos_label is None else position(pos_label, self.classes, "pos_label")
        voters = VoterColumns.fit(self.X, self.classes, positive)
        pool = pool_of(voters.predictions(self.X, device, rows=torch.from_numpy(rows)))  # it checks every row
        warn_if_reversed(voters, pool, torch.from_numpy(self.codes[rows]).to(device))
        return PoolEncoder(self.X.schema, voters, device)

    @property
    def _shards(self) -> Shards:
        return Shards(self.group)

    @property
    def _counted(self) -> ndarray:
        return self.sample_weight > 0

    def _outside(self, without: Any) -> ndarray:
        return self._counted if without is None else self._counted & ~self._mask(without, "without")

    def _mask(self, rows: Any, name: str) -> ndarray:
        mask = np.array(plain(rows))
        if mask.dtype != bool or mask.shape != (len(self),):
            raise ValueError(
                f"{name} is {mask.dtype} {list(mask.shape)}; expected a boolean mask [{len(self)}]"
            )
        return mask


def _as_table(given: Table | Tensor) -> Table:
    """Return a matrix as a table. Unlike `Table.of`, this keeps float32."""
    if isinstance(given, Tensor) and given.dtype == torch.float32:
        return Table(Schema.of_matrix(given.shape[1]), list(given.detach().cpu().numpy().T))
    return Table.of(given)
