"""`torchboost demo`: a sweep on the Wisconsin breast-cancer table that comes with scikit-learn."""

import argparse

import numpy as np
import torch
from sklearn.datasets import load_breast_cancer

from ..runtime.devices import device_of
from ..runtime.shards import ALONE
from .report import Report, plot_format, require_outputs
from .sweep import default_costs, sweep
from .tables import Labelled


def run(options: argparse.Namespace) -> Report:
    plot_format(options.plot)
    require_outputs([options.plot, options.output], [])
    cancer = load_breast_cancer()
    malignant = torch.from_numpy(cancer.target_names[cancer.target] == "malignant").byte()
    table = Labelled(
        features=dict(zip(cancer.feature_names.tolist(), cancer.data.T)),
        codes=malignant,
        weights=torch.ones(len(malignant)),
        classes=np.array(["benign", "malignant"]),
        positive=1,
        shards=ALONE,
    )
    return sweep("Breast cancer", table, default_costs(table), device_of(options.device), options)
