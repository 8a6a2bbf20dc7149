"""The class of hypotheses that the flags of `sweep` and `fit` choose: its classifier, its search and its name."""

import argparse
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Any, Literal, Self, TypeAlias

import torch
from numpy import ndarray
from torch.distributed import ProcessGroup

from .. import BoostClassifier, DataWarning, Oracle, RuleClassifier, Rules, Stumps, Trees
from .tables import Labelled

Model: TypeAlias = BoostClassifier | RuleClassifier

_USUAL_TESTS = 2
_ONLY_ONE = [  # of the flags in each pair may be given
    ("--pool", "--depth"),
    ("--pool", "--rules"),
    ("--pool", "--max-rules"),
    ("--pool", "--bins"),
    ("--depth", "--rules"),
    ("--depth", "--max-rules"),
]


@dataclass(frozen=True)
class Voters:
    kind: Literal["stumps", "trees", "rules", "pool"]
    size: int  # the trees' depth, or the rules' tests
    exact: bool  # whether the whole class is searched
    bins: int
    max_rules: int | None = None
    monotone: dict[str, int] | None = None

    @classmethod
    def of(cls, options: argparse.Namespace) -> Self:
        given = {flag for pair in _ONLY_ONE for flag in pair if _is_given(options, flag)}
        for pair in _ONLY_ONE:
            if given.issuperset(pair):
                raise ValueError(f"{pair[0]} cannot go with {pair[1]}; leave one out")
        if options.exact and options.depth is None:
            raise ValueError(
                "--exact is about trees, so pass --depth too. Stumps, rules and pools are always exact"
            )
        monotone = _directions(options)
        if monotone and given & {"--pool", "--rules", "--max-rules"}:
            flag = "--increasing" if options.increasing else "--decreasing"
            raise ValueError(
                f"{flag} does not apply to {'--pool' if '--pool' in given else 'a scorecard'}; leave it out"
            )
        if "--pool" in given:
            return cls("pool", size=1, exact=True, bins=0)
        if given & {"--rules", "--max-rules"}:
            tests = options.rules or _USUAL_TESTS
            return cls("rules", size=tests, exact=True, bins=options.bins or 32, max_rules=options.max_rules)
        if options.depth in (None, 1):
            return cls("stumps", size=1, exact=True, bins=options.bins or 255, monotone=monotone)
        bins = options.bins or (32 if options.exact else 255)
        return cls("trees", size=options.depth, exact=options.exact, bins=bins, monotone=monotone)

    def classifier(self, costs: Any, **shared: Any) -> Model:
        """Their penalised vote."""
        if self.kind == "rules":
            return RuleClassifier(costs, max_rules=self.max_rules, tests=self.size, bins=self.bins, **shared)
        if self.kind == "pool":
            return BoostClassifier(costs, algorithm="pool", max_iter=2000, **shared)
        return BoostClassifier(
            costs,
            algorithm="vote",
            max_depth=self.size,
            exact=self.exact,
            bins=self.bins,
            max_iter=2000,
            monotonic_cst=self.monotone,
            **shared,
        )

    def for_columns_of(self, table: Labelled) -> Self:
        """Match the constraints to the table's features, and refuse in the words of the flags those it cannot take."""
        monotone: dict[str, int] = {}
        for name, direction in (self.monotone or {}).items():
            column = table.feature_named(name)
            if monotone.setdefault(column, direction) != direction:
                raise ValueError(f"--increasing and --decreasing both name {column!r}; leave one out")
            flag = "--increasing" if direction > 0 else "--decreasing"
            if len(table.classes) != 2:
                raise ValueError(f"{flag} needs two classes, but the target has {len(table.classes)}")
            if column not in (names := table.data.X.names or []):
                raise ValueError(
                    f"{flag} names the column {column!r}, but the features are {names[:40]}. The columns of --target, "
                    "--drop, --group and --time are no features"
                )
        return replace(self, monotone=monotone or None)

    def numbering(self, table: Labelled, test: ndarray, device: torch.device) -> Callable[[ndarray], Any]:
        """A function from some rows to the numbers, or the pool, that the hypotheses take.

        Categories are learnt outside the mask `test`, as the classifier learns them, so both read the table alike.
        """
        is_pool = self.kind == "pool"
        if is_pool and table.shards.count > 1:
            raise ValueError("--pool cannot share the rows among ranks; run one process")
        with _quietly():
            encode = table.data.encoder(
                test, pos_label=table.positive_label if is_pool else None, device=device
            )

        def encoded(rows: ndarray) -> Any:
            with _quietly():
                return encode(table.data.X[rows])

        return encoded

    def hypotheses(self, features: Any, group: ProcessGroup | None) -> Oracle:
        """`features` are numbers, or the pool itself."""
        if self.kind == "pool":
            return features
        if self.kind == "rules":
            return Rules(features, self.size, self.bins, group=group)
        if self.kind == "trees":
            return Trees(features, self.size, bins=self.bins, exact=self.exact, group=group)
        return Stumps(features, bins=self.bins, group=group)

    def count(self, hypotheses: Any, features: Any, classes: int, group: ProcessGroup | None) -> int | None:
        """How many hypotheses a search covers, or None if it is greedy."""
        if not self.exact:
            return None
        if self.kind == "pool":
            return hypotheses.shape[0]
        listed = Stumps(features, bins=self.bins, group=group) if self.kind == "trees" else hypotheses
        count = listed.mistakes(torch.zeros(listed.points), 1 - torch.eye(classes)).shape[0]
        if self.kind != "trees":
            return count
        # Beside the constants, there is a stump for each cut and each ordered pair of labels.
        cuts = (count - classes) // (classes * (classes - 1))
        leaves = 2**self.size
        return cuts ** (leaves - 1) * classes**leaves

    def count_on(self, table: Labelled, test: ndarray, device: torch.device) -> int | None:
        """The same, for the rows of a table outside the mask `test`."""
        if self.kind == "pool":
            return table.data.X.shape[1]
        features = self.numbering(table, test, device)(~test)
        group = table.shards.group
        return self.count(self.hypotheses(features, group), features, len(table.classes), group)

    @property
    def plain_noun(self) -> str:
        return "columns" if self.kind == "pool" else self.kind

    def noun(self, count: int = 2) -> str:
        plural = "" if count == 1 else "s"
        if self.kind == "trees":
            return f"tree{plural} of depth {self.size}"
        if self.kind == "rules":
            return f"rule{plural} of {'1 test' if self.size == 1 else f'up to {self.size} tests'}"
        return f"column{plural}" if self.kind == "pool" else f"stump{plural}"

    def counted(self, count: int) -> str:
        return f"{count:,} {self.noun(count)}" if count < 10**15 else f"{count:.1e} {self.noun()}"


def _directions(options: argparse.Namespace) -> dict[str, int] | None:
    if both := set(options.increasing) & set(options.decreasing):
        raise ValueError(f"{both.pop()!r} is both --increasing and --decreasing; choose one")
    return dict.fromkeys(options.increasing, 1) | dict.fromkeys(options.decreasing, -1) or None


def _quietly() -> AbstractContextManager[None]:
    """The classifier gives the same warnings."""
    return warnings.catch_warnings(action="ignore", category=DataWarning)


def _is_given(options: argparse.Namespace, flag: str) -> bool:
    value = getattr(options, flag.removeprefix("--").replace("-", "_"), None)
    return value is not None and value is not False
