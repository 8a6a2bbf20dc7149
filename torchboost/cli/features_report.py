"""A vote's features, from the most important down."""

from typing import Any

from .. import BoostClassifier, Vote
from .report import Report


def tell(report: Report, model: BoostClassifier | Vote, top: int | None = None) -> None:
    """List the features that vote, or the `top` ones, of a vote of stumps or of a classifier's vote of trees."""
    vote = model if isinstance(model, Vote) else model.vote_
    assert vote is not None
    if isinstance(model, Vote) or vote.has_shapes:
        effects = vote.effects(pos_label=getattr(model, "pos_label", None))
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
    if not features:
        report.say("No feature votes, so every row gets the same probabilities.")
        return

    rows = [
        [f"{cell:.3f}" if isinstance(cell, float) else cell for cell in each.values()]
        for each in features[:top]
    ]
    header = ["feature", *(key.replace("_", " ") for key in list(features[0])[1:])]
    first = "" if len(rows) == len(features) else f"first {len(rows)} of the {len(features)} "
    report.say(f"These are the {first}features that vote. Importance is {meaning}.")
    report.table(header, rows)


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
