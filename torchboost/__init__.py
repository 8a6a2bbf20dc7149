"""Boosting as a zero-sum game, many games at once.

The names in `__all__` and the module `torchboost.plots` are public. Every other module is private.
"""

import importlib
from typing import Any

__version__ = "0.1.0"

# Names load on first use, so that the command line starts without waiting for torch.
_HOMES = {
    "boosting.game.adaptive": ["boost_adaptive"],
    "boosting.game.boost": ["boost"],
    "boosting.ensemble": ["Ensemble"],
    "boosting.game.guarantee": ["boost_guarantee"],
    "boosting.limits": ["meet_limits"],
    "boosting.driver": ["Interrupted"],
    "boosting.game.result": ["BoostResult"],
    "boosting.vote.fit": ["fit_vote"],
    "boosting.vote.result": ["Vote"],
    "estimator.classifier": ["BoostClassifier"],
    "estimator.costs": ["cost_scorer"],
    "games.coins": ["Zone", "attaining_coin", "best_scalarization", "coin_attainable", "coin_zone"],
    "games.costs": ["bayes_decision", "binary_costs", "worst_case_risk"],
    "games.gradients": ["game_value", "smooth_equilibrium"],
    "games.guarantees": ["guarantee_verdict"],
    "games.solve": ["solve_game"],
    "games.thresholds": ["thresholds"],
    "games.verdict": ["Verdict"],
    "hedge": ["Hedge"],
    "hypotheses.guessing": ["coin_learner", "die_learner"],
    "hypotheses.learner": ["WeakLearner", "WeakLearnerError"],
    "hypotheses.oracle": ["Oracle"],
    "hypotheses.pool": ["Pool"],
    "hypotheses.stumps": ["Stumps"],
    "hypotheses.trees": ["Trees"],
    "estimator.loading": ["load"],
}
_HOME = {name: module for module, names in _HOMES.items() for name in names}
__all__ = sorted(_HOME)


def __getattr__(name: str) -> Any:
    if name == "plots":
        return importlib.import_module(".plots", __name__)
    if name not in _HOME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f".{_HOME[name]}", __name__), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "plots"]
