"""The first half of a sweep: one vote, and what its decisions cost on the held-out rows at each setting."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from .. import RuleClassifier, plots
from .cost_files import oriented
from .report import Report
from .sweep_job import Sweep
from .sweep_tables import sweep_facts, tell_sweep
from .voters import Model

_VOTERS_SHOWN = 3
_RULES_SHOWN = 10
_COLUMNS_SHOWN = 20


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
    if not job.test_rows:
        return Decisions(job, model, None)
    X = table.data.X[job.test]
    y = table.data.y[job.test]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # the table shows the best constant beside each cost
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
                report.say("To see every rule, save the vote with -o, and pass it to `torchboost describe`.")
            return
        vote = self.model.vote_
        assert vote is not None
        is_pool = self.job.voters.kind == "pool"
        if is_pool:
            names = self.model.feature_names_in_[vote.hypotheses.numpy()]
            report.facts["voters"] = list(zip(names.tolist(), vote.weights.tolist()))
        if shown := min(_COLUMNS_SHOWN if is_pool else _VOTERS_SHOWN, len(vote.weights)):
            lines = vote.describe(top=shown, labels=self.job.table.classes.tolist()).splitlines()
            report.blocks.append("\n".join(["The heaviest voters:", *lines[:shown]]))

    def save(self, report: Report, path: str) -> None:
        self.model.save(path)
        report.facts["model"] = path
        flags = "--fp and --fn" if self.job.binary else "--costs"
        setting = self.job.setting(self.job.middle)
        report.say(
            f"The vote that decides is in {path}.",
            f"`torchboost predict` decides with it at {setting}, or at the {flags} that you pass.",
        )

    def panels(self) -> list[Callable[[Any], object]]:
        if self.held_out is None:
            return []
        if not self.job.binary or not torch.equal(
            self.job.stated.matrices, self.job.costs
        ):  # there is no ratio
            return [self._cost_bars]
        table = self.job.table
        costs = oriented(self.job.costs, table.positive)
        confusion = oriented(self.held_out.confusion, table.positive)
        return [
            lambda ax: plots.trade_off(costs, confusion, ax=ax),
            lambda ax: plots.cost_curve(self.held_out, positive=table.positive_label, ax=ax),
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
