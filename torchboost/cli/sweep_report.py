"""The first half of a sweep: one vote, and what its decisions cost on the held-out rows at each setting."""

import dataclasses
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from .. import RuleClassifier, TorchboostWarning, plots
from . import features_report
from .costs import oriented
from .default_costs import spanning_costs
from .report import Report
from .sweep_job import Sweep
from .sweep_tables import sweep_facts, tell_sweep
from .hypothesis_class import Model

_FEATURES_SHOWN = 5
_RULES_SHOWN = 10
_COLUMNS_SHOWN = 20
_LONGEST_LABEL = 24  # on an axis
_LABELS_COUNTED = 12  # a larger confusion matrix has no room for its counts


def fit(job: Sweep) -> "Decisions":
    table = job.table
    group = table.shards.group
    model = job.voters.classifier(
        job.stated.by_label(job.middle),
        pos_label=table.positive_label,
        random_state=job.options.seed,
        device=str(job.device),
    )
    weights = table.weights_without(job.test)
    model.fit(
        table.data.X, table.data.y, weights, groups=table.data.groups, group=group, checkpoint=job.checkpoint
    )
    X = table.data.X[job.test] if job.test_rows else table.data.X
    if job.has_default_costs and job.binary:
        probabilities = torch.from_numpy(model.predict_proba(X)[:, table.positive])
        job = dataclasses.replace(job, stated=spanning_costs(table, probabilities))
    if not job.test_rows:
        return Decisions(job, model, None)
    y = table.data.y[job.test]
    with warnings.catch_warnings():
        warnings.simplefilter(
            "ignore", TorchboostWarning
        )  # the table shows the best constant beside each cost
        settings = [job.stated.by_label(number) for number in range(len(job.costs))]
        by = None if table.data.by is None else table.data.by[job.test]
        return Decisions(job, model, model.sweep(X, y, settings, by=by, group=group))


@dataclass(frozen=True)
class Decisions:
    job: Sweep
    model: Model
    held_out: Any  # the model's sweep, or None if no rows are held out

    def facts(self, number: int) -> dict[str, Any]:
        if self.held_out is None:
            no_rows = np.zeros(self.job.stated.matrices.shape[1:], int)
            return self.job.held_out_facts(number, no_rows) | {"constant_cost": None}
        facts = self.job.held_out_facts(number, self.held_out.confusion[number])
        return facts | {"constant_cost": float(self.held_out.constant_cost[number])}

    def rates(self) -> dict[str, Any]:
        """For the JSON: the rates at every setting, in all and for each value of --by."""
        return {} if self.held_out is None else {"rates": sweep_facts(self.held_out)}

    def tell(self, report: Report) -> None:
        job = self.job
        size = f"a vote of {job.voters.counted(self.model.n_iter_)}"
        if self.held_out is None:
            report.say(f"The decisions come from {size}. No rows are held out to measure them on.")
        else:
            settings = [job.setting(number) for number in range(len(job.costs))]
            title = f"Decisions on the held-out rows, by {size}:"
            tell_sweep(report, self.held_out, settings, title, getattr(job.options, "by", None))
        self._show_voters(report)

    def _show_voters(self, report: Report) -> None:
        if isinstance(self.model, RuleClassifier):
            report.facts["scorecard"] = self.model.describe()
            report.say(f"This is the vote at {self.job.setting(self.job.middle)}.")
            top = self.job.voters.max_rules or _RULES_SHOWN
            report.blocks.append(self.model.describe(top=top))
            if self.model.n_iter_ > top:
                report.say("`torchboost describe` shows every rule, for a vote that -o has saved.")
            return
        vote = self.model.vote_
        assert vote is not None
        if self.job.voters.kind != "pool":
            features_report.tell(report, self.model, _FEATURES_SHOWN)
            return
        names = self.model.feature_names_in_[vote.hypotheses.numpy()].tolist()
        report.facts["voters"] = voters = list(zip(names, vote.weights.tolist()))
        if voters:
            report.table(["column", "weight"], voters[:_COLUMNS_SHOWN], "The heaviest columns:")

    def save(self, report: Report, path: str) -> None:
        self.model.save(path)
        report.facts["model"] = path
        flags = "--fp and --fn" if self.job.binary else "--costs"
        middle = self.job.middle
        setting = (
            "equal costs" if self.job.has_default_costs and not self.job.binary else self.job.setting(middle)
        )
        flags_nobody = self.job.binary and self.held_out is not None and self.held_out.alert_rate[middle] == 0
        report.say(
            f"The vote that decides is in {path}.",
            f"`torchboost predict` decides with it at {setting}, or at the {flags} that you pass.",
            f"At {setting} it flags no held-out row, so you will want to pass them." if flags_nobody else "",
        )

    def panels(self) -> list[Callable[[Any], object]]:
        has_ratios = self.job.binary and torch.equal(self.job.stated.matrices, self.job.costs)
        if not has_ratios:
            return [self._cost_bars, self._confusion]
        table = self.job.table
        costs = oriented(self.job.costs, table.positive)
        confusion = oriented(self.held_out.confusion, table.positive)
        return [
            lambda ax: plots.trade_off(costs, confusion, ax=ax),
            lambda ax: plots.cost_curve(self.held_out, ax=ax),
        ]

    def _cost_bars(self, ax: Any) -> None:
        numbers = np.arange(1, len(self.job.costs) + 1)
        ax.bar(numbers - 0.2, self.held_out.cost, 0.4, label="the vote")
        ax.bar(
            numbers + 0.2, self.held_out.constant_cost, 0.4, color="grey", label="best constant prediction"
        )
        ax.set(xlabel="cost matrix", ylabel="mean cost", xlim=(0, len(numbers) + 1), title="Held-out cost")
        ax.set_xticks(numbers[:: 1 + len(numbers) // 20])
        ax.legend()

    def _confusion(self, ax: Any) -> None:
        middle = self.job.middle
        counts = self.held_out.confusion[middle]
        shares = counts / np.maximum(counts.sum(0), 1)
        ax.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
        names = [str(action)[:_LONGEST_LABEL] for action in self.held_out.actions.tolist()]
        ax.set_xticks(
            range(counts.shape[1]), names[: counts.shape[1]], rotation=45, ha="right", parse_math=False
        )
        ax.set_yticks(range(len(counts)), names, parse_math=False)
        ax.set(xlabel="true label", ylabel="decision", title=f"Held-out rows at {self.job.setting(middle)}")
        if len(counts) <= _LABELS_COUNTED:
            for (row, column), count in np.ndenumerate(counts):
                colour = "white" if shares[row, column] > 0.5 else "black"
                ax.text(column, row, f"{count:,}", ha="center", va="center", color=colour)
