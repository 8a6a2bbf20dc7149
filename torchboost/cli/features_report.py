"""A vote's features, from the most important down."""

from typing import Any

from .. import BoostClassifier, Vote
from .report import Report

_WIDEST_CELL = 40


def tell(report: Report, model: BoostClassifier | Vote, top: int | None = None) -> None:
    """List the features that vote, or the `top` ones, of a vote of stumps or of a classifier's vote of trees."""
    vote = model if isinstance(model, Vote) else model.vote_
    assert vote is not None
    if isinstance(model, Vote) or vote.has_shapes:
        effects = vote.effects()
        features = [_facts(effect) for effect in effects]
        labels = effects[0].labels if effects else []
        moved = f"the log odds of {labels[0]!r}" if len(labels) == 1 else "a label's score"
        meaning = f"how far a feature moves {moved} on average, and swing is its whole range"
    else:
        names = getattr(model, "feature_names_in_", [f"x[{index}]" for index in range(model.n_features_in_)])
        shares = sorted(zip(names, model.feature_importances_.tolist()), key=lambda pair: -pair[1])
        features = [{"name": str(name), "importance": share} for name, share in shares if share > 0]
        meaning = "a feature's share of the trees' splits, each counted by its tree's weight"
    report.facts["features"] = features
    _tell_constraints(report, model)
    if not features:
        report.say("No feature votes, so every row gets the same probabilities.")
        return

    rows = [[_cell(cell) for cell in each.values()] for each in features[:top]]
    header = ["feature", *(key.replace("_", " ") for key in list(features[0])[1:])]
    first = "" if len(rows) == len(features) else f"first {len(rows)} of the {len(features)} "
    report.say(f"These are the {first}features that vote. Importance is {meaning}.")
    report.table(header, rows)
    if len(rows) < len(features):
        report.say("`torchboost describe` lists them all, for a vote that -o has saved.")


def _facts(effect: Any) -> dict[str, Any]:
    facts = {
        "name": effect.name,
        "importance": effect.importance,
        "swing": effect.swing,
        "stumps": effect.stumps,
    }
    if len(effect.labels) == 1:
        facts["lowest_at"], facts["highest_at"] = effect.extremes()
    return facts


def _tell_constraints(report: Report, model: BoostClassifier | Vote) -> None:
    """A constraint that goes against the data leaves its column with no effect, which would otherwise be a puzzle."""
    constraints = getattr(model, "monotonic_cst", None)
    if not isinstance(constraints, dict) or isinstance(model, Vote) or model.vote_ is None:
        return
    sentences = []
    for column, direction in constraints.items():
        if direction:
            (effect,) = model.vote_.effects([column])
            never = "fall" if direction > 0 else "rise"
            outcome = "" if len(effect.edges) else ", so its values have no effect"
            sentences.append(
                f"The probability of {effect.labels[0]!r} may not {never} as {effect.name!r} rises{outcome}."
            )
    if sentences:
        report.say(*sentences)


def _cell(value: object) -> str:
    text = f"{value:.3f}" if isinstance(value, float) else str(value)
    return text if len(text) <= _WIDEST_CELL else f"{text[: _WIDEST_CELL - 3]}..."
