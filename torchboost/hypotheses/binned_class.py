"""What stumps, rules and trees share: a binned table, and the votes of a forest."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor
from torch.distributed import ProcessGroup

from torchboost_kernels.forest.predict import forest_sums

from ..data.columns import Table, require_exact, schema_of, training_table, units_of
from ..data.conversion import Unreadable
from ..data.encoding import Encoder
from ..data.frames import as_matrix, has_columns
from ..forest.binning import MAX_BINS, Binning, digest
from ..forest.trees import Forest, Test
from ..runtime.files import Saved
from ..runtime.inputs import MAX_CLASSES, require_integer
from ..runtime.shards import Shards
from .seam import Oracle, as_ids
from .task import Task


def numeric_table(X: Any, shards: Shards) -> Table | Tensor:
    """Categories are refused, since a threshold needs them in an order, and only labels can give a good one."""
    if not any(shards.share(has_columns(X))):
        with shards.together():
            if not isinstance(X, Table):
                matrix = as_matrix(X)
                require_exact(matrix)
                return matrix
            X.require_numbers()
            return X
    try:
        return training_table(X, shards, numeric=True)
    except Unreadable as error:
        raise ValueError(f"{error}. For a frame with text, use RuleClassifier or BoostClassifier") from None


@dataclass(frozen=True)
class BinnedTable:
    """This rank's rows as uint8 `bins [D, N]`."""

    binning: Binning
    bins: Tensor
    shards: Shards

    @classmethod
    def of(cls, X: Any, bins: int, names: list[str] | None, group: ProcessGroup | None) -> Self:
        shards = Shards(group)
        table = numeric_table(X, shards)
        schema = schema_of(table)
        with shards.together():
            features = Encoder().transform(table)
            bins = require_integer(bins, "bins", 2, MAX_BINS)
            if not len(features):
                raise ValueError("X has no rows")
            names = schema.names if names is None else [str(name) for name in names]
            if names is not None and len(names) != features.shape[1]:
                raise ValueError(
                    f"feature_names has {len(names)} entries, but X has {features.shape[1]} features"
                )
        shards.require_same(
            (features.shape[1], bins, features.dtype), "number of features, of bins, and dtype"
        )
        units = units_of(table) if isinstance(table, Table) else ()
        binning = Binning.fit(features, bins, shards, names=names, units=units, schema=schema)
        return cls(binning, binning.apply(features), shards)


class BinnedClass(Oracle):
    """A class of hypotheses on a table that is sharded by row."""

    _device: torch.device

    def _adopt(self, table: BinnedTable) -> None:
        self.points = table.bins.shape[1]
        self._binning = table.binning
        self._bins = table.bins
        self._width = table.binning.width
        self._device = table.bins.device
        self._features = torch.arange(len(table.bins), device=self._device)
        self._shards = self._by_point = table.shards

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        if "points" not in state:  # a pickle from the time of format 1
            self._adopt(BinnedTable(self._binning, self._bins, self._shards))

    def _bins_of(self, X: Any) -> Tensor:
        return self._bins if X is None else self._binning.apply(X)

    def _digest(self, task: Task) -> tuple[object, ...]:
        return type(self).__name__, self._binning.edges, digest(self._bins, task.labels, self._shards)


class NumberedByLabels(BinnedClass):
    """A class whose ids mean different hypotheses for different numbers of labels."""

    def describe(self, id: int, *, classes: int | None = None) -> str:
        """One hypothesis in words. `classes` is as for `predict`."""
        classes = self._numbering(classes)
        chosen = as_ids([id], self._count(classes), self._device)
        return self._voters(chosen, classes).describe(int(chosen), [str(label) for label in range(classes)])

    @abstractmethod
    def _count(self, classes: int) -> int:
        """How many hypotheses there are."""

    def _adopt(self, table: BinnedTable) -> None:
        super()._adopt(table)
        self._searched_with: set[int] = set()  # numbers of labels

    def _numbering(self, classes: int | None) -> int:
        if classes is not None:
            return require_integer(classes, "classes", 2, MAX_CLASSES)
        if len(self._searched_with) > 1:
            raise ValueError(
                f"these {type(self).__name__.lower()} have been searched with each of "
                f"{sorted(self._searched_with)} labels, which number them differently; pass classes="
            )
        return max(self._searched_with, default=2)

    def _for_run(self, task: Task) -> Self:
        self._searched_with.add(task.classes)
        return self


@dataclass(frozen=True)
class ForestVoters:
    """The trees of `forest`, whose leaves hold labels, under their ascending `ids`."""

    binning: Binning
    ids: Tensor
    forest: Forest

    def trees(self, ids: Tensor) -> Forest:
        return self.forest[torch.searchsorted(self.ids, ids.to(self.ids.device).contiguous())]

    def tally(self, X: Any, ids: Tensor, counts: Tensor, classes: int) -> Tensor:
        return self.tally_bins(self.binning.apply(X), ids, counts, classes)

    def tally_bins(self, bins: Tensor, ids: Tensor, counts: Tensor, classes: int) -> Tensor:
        if not ids.numel():
            return counts.new_zeros((len(ids), bins.shape[1], classes), device=bins.device)
        trees = self.trees(ids).to(bins.device)  # a forest for each member of the batch
        chosen = trees.leaves == torch.arange(classes, device=bins.device)
        return forest_sums(bins, trees.splits, chosen * counts.to(bins.device)[..., None, None])

    def feature_weights(self, ids: Tensor, weights: Tensor) -> Tensor:
        """Each feature's splits `[D]`, weighted by the votes of their trees."""
        trees = self.trees(ids)
        gives_one_label = trees.leaves.amin(1) == trees.leaves.amax(1)
        votes = (trees.is_split & ~gives_one_label) * weights[:, None]
        return trees.features.flatten().bincount(votes.flatten(), minlength=len(self.binning.edges)).double()

    def describe(self, index: int, labels: list[str]) -> str:
        return self.trees(torch.tensor([index])).in_words(0, self.binning, labels)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A pickle from the time of format 1 has the forest's arrays loose."""
        forest = state["forest"] if "forest" in state else Forest.restored(state, len(state["binning"].edges))
        self.__dict__.update(binning=state["binning"], ids=state["ids"], forest=forest)

    def saved(self) -> Saved:
        binning = self.binning.saved()
        tensors = {"tree_ids": self.ids, **self.forest.saved(), **binning.tensors}
        return Saved({"voters": "forest", **binning.fields}, tensors)

    @classmethod
    def restored(cls, fields: dict[str, Any], tensors: dict[str, Tensor]) -> Self:
        binning = Binning.restored(fields, tensors)
        return cls(binning, tensors["tree_ids"], Forest.restored(tensors, len(binning.edges)))


class Rule(NamedTuple):
    """It gives the label `inside` where all the tests hold, and `outside` elsewhere. A constant has no tests."""

    tests: list[Test]
    inside: int
    outside: int


class RuleVoters(ForestVoters):
    """Trees with one path of tests, which are put in words as an "and"."""

    def rule(self, index: int) -> Rule:
        tree = self.trees(torch.tensor([index]))
        leaves = tree.leaves[0, :, 0].tolist()
        inside = min(leaves, key=leaves.count)
        outside = next((label for label in leaves if label != inside), inside)
        return Rule([] if inside == outside else tree.path(0, leaves.index(inside)), inside, outside)

    def describe(self, index: int, labels: list[str]) -> str:
        rule = self.rule(index)
        if not rule.tests:
            return f"always {labels[rule.inside]}"
        tests = [self.binning.condition(split, right=right) for split, right in rule.tests]
        if len(tests) > 1:
            tests = [f"({test})" if test.endswith(" or missing") else test for test in tests]
        return f"{labels[rule.inside]} if {' and '.join(tests)}, else {labels[rule.outside]}"

    def saved(self) -> Saved:
        fields, tensors = super().saved()
        return Saved(fields | {"voters": "rules"}, tensors)
