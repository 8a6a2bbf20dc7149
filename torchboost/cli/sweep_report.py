"""What `torchboost sweep` prints and draws. `fit` prints its test rows with the same functions."""

from __future__ import annotations

import argparse
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

import torchboost as tb

from . import costs
from .features_report import report_features
from .hypothesis_class import Classifier, HypothesisClass
from .report import Report, save_panels
from .tables import Labelled

if TYPE_CHECKING:
    from .sweep_game import Outcome

_MATRICES_SHOWN = 8
_FEATURES_SHOWN = 5
_RULES_SHOWN = 10
_COLUMNS_SHOWN = 20
_LONGEST_LABEL = 24  # on an axis
_LABELS_COUNTED = 12  # a larger confusion matrix has no room for its counts


def rates(sweep: Any) -> dict[str, Any]:
    """Return the figures of a classifier's sweep for the JSON, in all and for each value of --by."""
    names = ["cost", "constant_cost", "confusion"]
    if len(sweep.classes) == 2:
        names += ["threshold", "alert_rate", "precision", "recall"]
    facts = {name: getattr(sweep, name) for name in names}
    if sweep.by:
        facts["by"] = [{"value": value, **rates(part)} for value, part in sweep.by.items()]
    return facts


def report_by_value(report: Report, sweep: Any, column: str | None) -> None:
    """Add a sweep's table for each value of the `column` that --by names."""
    for value, part in (sweep.by or {}).items():
        rows = f"{part.rows:,} row{'' if part.rows == 1 else 's'}"
        title = f"The {rows} where {column} is {'blank' if value is None else repr(value)}:"
        report.blocks.append(f"{title}\n{part.table()}")


@dataclass(frozen=True)
class Findings:
    """A sweep's results: one vote, its decisions at each setting of the costs, and the game's outcome."""

    table: Labelled
    test_rows: int
    training_rows: int
    hypotheses: HypothesisClass
    model: Classifier
    settings: list[costs.Costs]
    saved: int  # the index of the setting at which the saved vote decides
    sweep: Any  # the model's, on the held-out rows if there are any
    game: Outcome | None

    def report(self, name: str, options: argparse.Namespace) -> Report:
        table = self.table
        report = Report(
            {
                "classes": table.classes,
                "positive": table.positive_label,
                "training_rows": self.training_rows,
                "test_rows": self.test_rows,
            }
        )
        if self.game:
            report.facts |= {"hypotheses": self.game.searched, "game_rows": self.game.rows}
        report.facts["results"] = [self._facts(index) for index in range(len(self.settings))]
        if self.test_rows:
            report.facts["rates"] = rates(self.sweep)

        size = f"{self.training_rows:,} training rows x {table.data.X.shape[1]:,} features"
        table.introduce(report, f"{name}: {size}, and {self.test_rows:,} held out.", options)
        if not self._has_ratios():
            for number, setting in enumerate(self.settings[:_MATRICES_SHOWN], 1):
                report.say(f"Matrix {number}:", *costs.in_words(setting))
        vote = f"a vote of {self.hypotheses.in_words(self.model.n_iter_)}"
        if self.test_rows:
            report.blocks.append(f"Decisions on the held-out rows, by {vote}:\n{self.sweep.table()}")
            report_by_value(report, self.sweep, options.by)
        else:
            report.say(f"The decisions come from {vote}. No rows are held out to measure them on.")
        self._report_voters(report)
        if self.game:
            self.game.report_verdicts(report, self.saved, self.sweep.settings[self.saved])
        return report

    def report_saved_vote(self, report: Report, path: str, has_given_costs: bool) -> None:
        is_binary = self.table.is_binary
        setting = self.sweep.settings[self.saved] if has_given_costs or is_binary else "equal costs"
        flags_no_row = is_binary and self.test_rows and self.sweep.alert_rate[self.saved] == 0
        report.facts["model"] = path
        report.say(
            f"The vote that decides is in {path}. `torchboost predict` decides with it at {setting},",
            f"or at the {'--fp and --fn' if is_binary else '--costs'} that you pass.",
            f"At {setting} it flags no held-out row, so you will want to pass them." if flags_no_row else "",
        )

    def plot(self, report: Report, path: str) -> None:
        sweep = self.sweep
        if not self._has_ratios():
            save_panels(report, path, self._draw_costs, self._draw_confusion)
            return
        save_panels(
            report,
            path,
            lambda ax: tb.plots.trade_off(sweep.costs, sweep.confusion, positive=sweep.positive, ax=ax),
            lambda ax: tb.plots.cost_curve(sweep, ax=ax),
        )

    def _has_ratios(self) -> bool:
        """Return whether each setting is only the costs of two errors, with no profits or other actions."""
        return self.table.is_binary and np.array_equal(self.sweep.costs, costs.for_the_game(self.settings))

    def _facts(self, index: int) -> dict[str, Any]:
        """Return the JSON's entry for one setting."""
        (matrix,) = costs.for_the_game([self.settings[index]])
        confusion = self.sweep.confusion[index] * bool(self.test_rows)
        facts: dict[str, Any] = {"costs": matrix}
        decision = {
            "cost": self.sweep.cost[index] if self.test_rows else None,
            "errors": confusion[: len(matrix)].sum() - confusion.trace(),
            "confusion": confusion,
        }
        if self.table.is_binary:
            positive, negative = self.table.positive, 1 - self.table.positive
            facts |= {"fp_cost": matrix[positive, negative], "fn_cost": matrix[negative, positive]}
            decision["false_positives"] = confusion[positive, negative]
            decision["false_negatives"] = confusion[negative, positive]
        decision["constant_cost"] = self.sweep.constant_cost[index] if self.test_rows else None
        return facts | (self.game.facts(index) if self.game else {}) | {"decision": decision}

    def _report_voters(self, report: Report) -> None:
        model = self.model
        if isinstance(model, tb.RuleClassifier):
            report.facts["scorecard"] = model.describe()
            report.say(f"This is the vote at {self.sweep.settings[self.saved]}.")
            top = self.hypotheses.max_rules or _RULES_SHOWN
            report.blocks.append(model.describe(top=top))
            if model.n_iter_ > top:
                report.say("`torchboost describe` shows every rule, for a vote that -o has saved.")
        elif self.hypotheses.kind == "pool":
            assert model.vote_ is not None
            names = model.feature_names_in_[model.vote_.hypotheses.numpy()].tolist()
            report.facts["voters"] = voters = list(zip(names, model.vote_.weights.tolist()))
            if voters:
                report.table(["column", "weight"], voters[:_COLUMNS_SHOWN], "The heaviest columns:")
        else:
            report_features(report, model, _FEATURES_SHOWN)

    def _draw_costs(self, ax: Any) -> None:
        numbers = np.arange(1, len(self.settings) + 1)
        ax.bar(numbers - 0.2, self.sweep.cost, 0.4, label="the vote")
        ax.bar(numbers + 0.2, self.sweep.constant_cost, 0.4, color="grey", label="best constant prediction")
        ax.set(xlabel="cost matrix", ylabel="mean cost", xlim=(0, len(numbers) + 1), title="Held-out cost")
        ax.set_xticks(numbers[:: 1 + len(numbers) // 20])
        ax.legend()

    def _draw_confusion(self, ax: Any) -> None:
        counts = self.sweep.confusion[self.saved]
        shares = counts / np.maximum(counts.sum(0), 1)
        ax.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
        names = [str(action)[:_LONGEST_LABEL] for action in self.sweep.actions.tolist()]
        labels = names[: counts.shape[1]]
        ax.set_xticks(range(len(labels)), labels, rotation=45, ha="right", parse_math=False)
        ax.set_yticks(range(len(names)), names, parse_math=False)
        title = f"Held-out rows at {self.sweep.settings[self.saved]}"
        ax.set(xlabel="true label", ylabel="decision", title=title)
        if len(counts) <= _LABELS_COUNTED:
            for (row, column), count in np.ndenumerate(counts):
                colour = "white" if shares[row, column] > 0.5 else "black"
                ax.text(column, row, f"{count:,}", ha="center", va="center", color=colour)
