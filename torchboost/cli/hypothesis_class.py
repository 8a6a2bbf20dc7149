"""The class of hypotheses that the flags of `sweep` and `fit` choose: its classifier, its search and its name."""

from __future__ import annotations

import argparse
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal, Self, TypeAlias

from numpy import ndarray

import torchboost as tb

from ..runtime.text import matching_name

Classifier: TypeAlias = "tb.BoostClassifier | tb.RuleClassifier"

MOST_BINS = 255
_DEFAULT_TESTS = 2
_EXCLUSIVE_FLAGS = [
    ("--pool", "--depth"),
    ("--pool", "--rules"),
    ("--pool", "--max-rules"),
    ("--pool", "--bins"),
    ("--depth", "--rules"),
    ("--depth", "--max-rules"),
]


@dataclass(frozen=True)
class HypothesisClass:
    kind: Literal["stumps", "trees", "rules", "pool"]
    size: int  # the trees' depth, or the rules' tests
    exact: bool  # whether the whole class is searched
    bins: int
    max_rules: int | None = None
    monotone: dict[str, int] | None = None  # 1 for an increasing column, and -1 for a decreasing one

    @classmethod
    def from_flags(cls, options: argparse.Namespace, algorithm: str) -> Self:
        """Return the class that the flags choose for this `algorithm`, or refuse flags that contradict each other."""
        values = {
            "--pool": options.pool or None,
            "--depth": options.depth,
            "--rules": options.rules,
            "--max-rules": options.max_rules,
            "--bins": options.bins,
        }
        for first, second in _EXCLUSIVE_FLAGS:
            if values[first] is not None and values[second] is not None:
                raise ValueError(f"{first} cannot go with {second}; leave one out")
        if options.exact and options.depth is None:
            raise ValueError(
                "--exact is about trees, so pass --depth too. Stumps, rules and pools are always exact"
            )
        if both := set(options.increasing) & set(options.decreasing):
            raise ValueError(f"{both.pop()!r} is both --increasing and --decreasing; choose one")
        monotone = dict.fromkeys(options.increasing, 1) | dict.fromkeys(options.decreasing, -1) or None
        is_scorecard = options.rules or options.max_rules
        if monotone and (options.pool or is_scorecard):
            flag = "--increasing" if options.increasing else "--decreasing"
            raise ValueError(
                f"{flag} does not apply to {'--pool' if options.pool else 'a scorecard'}; leave it out"
            )

        for flag in ("algorithm", "bags") if options.pool or is_scorecard else ():
            if getattr(options, flag) is not None:
                chosen = "--pool" if options.pool else "a scorecard"
                raise ValueError(f"--{flag} does not apply to {chosen}; leave it out")
        if options.exact and algorithm == "logistic":
            raise ValueError(
                "--exact needs --algorithm vote or --algorithm hedge; boosted trees are grown greedily"
            )

        if options.pool:
            return cls("pool", size=1, exact=True, bins=0)
        if is_scorecard:
            tests = options.rules or _DEFAULT_TESTS
            return cls("rules", size=tests, exact=True, bins=options.bins or 32, max_rules=options.max_rules)
        if options.depth in (None, 1):
            return cls("stumps", size=1, exact=True, bins=options.bins or MOST_BINS, monotone=monotone)
        bins = options.bins or (32 if options.exact else MOST_BINS)
        return cls("trees", size=options.depth, exact=options.exact, bins=bins, monotone=monotone)

    def for_columns_of(self, data: tb.Dataset) -> Self:
        """Match the constraints to the table's features, and refuse in the words of the flags those it cannot take."""
        names = data.X.names or []
        monotone: dict[str, int] = {}
        for name, direction in (self.monotone or {}).items():
            column = matching_name(name, names) or name
            if monotone.setdefault(column, direction) != direction:
                raise ValueError(f"--increasing and --decreasing both name {column!r}; leave one out")
            flag = "--increasing" if direction > 0 else "--decreasing"
            if not data.is_binary:
                raise ValueError(f"{flag} needs two classes, but the target has {len(data.classes)}")
            if column not in names:
                raise ValueError(
                    f"{flag} names the column {column!r}, but the features are {names[:40]}. The columns of --target, "
                    "--drop, --group and --time are not features"
                )
        return replace(self, monotone=monotone or None)

    def classifier(self, options: argparse.Namespace, shared: dict[str, Any], **of_trees: Any) -> Classifier:
        """Return the classifier that the flags choose. A scorecard or a pool takes only the `shared` arguments."""
        if self.kind == "rules":
            return tb.RuleClassifier(max_rules=self.max_rules, tests=self.size, bins=self.bins, **shared)
        if self.kind == "pool":
            return tb.BoostClassifier(algorithm="pool", max_iter=2000, **shared)
        return tb.BoostClassifier(
            max_depth=options.depth,
            exact=options.exact,
            bins=options.bins,
            bags=options.bags or "auto",
            monotonic_cst=self.monotone,
            **of_trees,
            **shared,
        )

    def encoder(self, data: tb.Dataset, test: ndarray, device: Any) -> Callable[[ndarray], Any]:
        """Return a function from some training rows to the numbers, or the pool, that the hypotheses take.

        Categories are learnt outside the mask `test`, as the classifier learns them, so both read the table alike.
        """
        if self.kind == "pool" and data.shards.count > 1:
            raise ValueError("--pool cannot share the rows among ranks; run one process")
        encode = data.encoder(test, device=device)

        def encode_rows(rows: ndarray) -> Any:
            # The rarest of very many categories count as blanks, which making the encoder has already said.
            with warnings.catch_warnings(action="ignore", category=tb.DataWarning):
                return encode(data.X[rows])

        return encode_rows

    def oracle(self, data: tb.Dataset, features: Any) -> tb.Oracle:
        """Return the hypotheses on `features`, which come from `encoder`."""
        group = data.group
        if self.kind == "pool":
            return features
        if self.kind == "rules":
            return tb.Rules(features, self.size, self.bins, group=group)
        if self.kind == "trees":
            return tb.Trees(features, self.size, bins=self.bins, exact=self.exact, group=group)
        return tb.Stumps(features, bins=self.bins, group=group)

    def count(self, data: tb.Dataset, oracle: Any) -> int | None:
        """Return how many hypotheses a search by the `oracle` covers, or None if it is greedy."""
        if not self.exact:
            return None
        return oracle.shape[0] if self.kind == "pool" else oracle.count(len(data.classes))

    def in_words(self, count: int) -> str:
        """Return words such as "3 stumps" or "1 tree of depth 2"."""
        plural = "" if count == 1 else "s"
        noun = {
            "stumps": f"stump{plural}",
            "trees": f"tree{plural} of depth {self.size}",
            "rules": f"rule{plural} of {'1 test' if self.size == 1 else f'up to {self.size} tests'}",
            "pool": f"column{plural}",
        }[self.kind]
        return f"{count:,} {noun}" if count < 10**15 else f"{count:.1e} {noun}"
