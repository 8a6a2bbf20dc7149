"""`torchboost demo`: a sweep on the Wisconsin breast-cancer table that comes with scikit-learn."""

import argparse

from sklearn.datasets import load_breast_cancer

from .. import Dataset, RuleClassifier
from ..runtime.devices import device_of
from .report import Report, require_outputs
from .sweep import checked_voters, planned, sweep
from .sweep_job import Sweep
from .tables import Labelled

_RULES = 4


def run(options: argparse.Namespace) -> Report:
    require_outputs([options.plot, options.output], [])
    voters = checked_voters(options)
    cancer = load_breast_cancer()
    columns = dict(zip(cancer.feature_names.tolist(), cancer.data.T))
    table = Labelled(Dataset(columns, cancer.target_names[cancer.target]), positive=1)  # that is, malignant
    job = planned(table, voters, None, device_of(options.device), options)
    report = sweep("Breast cancer", job)
    _add_scorecard(report, job)
    return report


def _add_scorecard(report: Report, job: Sweep) -> None:
    table = job.table
    card = RuleClassifier(max_rules=_RULES, random_state=job.options.seed, device=str(job.device))
    card.fit(table.data.X, table.data.y, table.weights_without(job.test))
    sentences = [f"Last, a vote that is short enough to read: {card.n_iter_} rules, at equal costs."]
    if job.test_rows:
        errors = (card.predict(table.data.X[job.test]) != table.data.y[job.test]).sum()
        sentences.append(f"It gets {errors} of the {job.test_rows} held-out rows wrong.")
    report.say(*sentences)
    report.facts["short_vote"] = card.describe()
    report.blocks.append(card.describe())
