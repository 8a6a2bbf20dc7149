"""Pickles from the time of format 1 name classes by their modules, some of which have since moved."""

import pkgutil
import sys
from types import ModuleType

_MOVED = {
    "torchboost.boosting.result": {
        "BoostResult": "torchboost.boosting.game.result:BoostResult",
        "History": "torchboost.boosting.game.result:History",
    },
    "torchboost.estimator.models": {  # these two only carry their fields to `estimator.old_pickles`
        "LogisticModel": "types:SimpleNamespace",
        "GameModel": "types:SimpleNamespace",
    },
    "torchboost.hypotheses.base": {"Task": "torchboost.hypotheses.task:Task"},
    "torchboost.hypotheses.binning": {"Binning": "torchboost.trees.binning:Binning"},
    "torchboost.shards": {"Shards": "torchboost.runtime.shards:Shards"},
    "torchboost.inputs": {"Coding": "torchboost.runtime.inputs:Coding"},
}


class _Forwarder(ModuleType):
    def __getattr__(self, name: str) -> object:
        if name not in _MOVED[self.__name__]:
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
        return pkgutil.resolve_name(_MOVED[self.__name__][name])


def install() -> None:
    for name in _MOVED:
        sys.modules[name] = _Forwarder(name)
