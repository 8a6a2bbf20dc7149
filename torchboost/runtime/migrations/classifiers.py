"""The attributes of a classifier that was pickled in format 1, when they were loose, as today's."""

import dataclasses

import torch

from .. import files
from . import models
from .pickles import State


class Loose:
    """Holds the attributes of format 1's model of a forest or of a game."""


def format_1(state: State) -> State:
    """Write the attributes as the model file that today's pickle holds."""
    state = dict(state)
    if "_model" not in state:
        return state
    old = vars(state.pop("_model"))
    if "result" in old:
        algorithm = "hedge"
        model, tensors = old["result"].saved()
    else:
        algorithm = "logistic"
        model, tensors = old["binning"].saved()
        tensors |= {name: old[name] for name in ("splits", "leaves", "start", "gains")}

    classes = state["classes_"]
    fields = {
        "algorithm": algorithm,
        "model": model,
        "classes": classes.view("int64").tolist() if classes.dtype.kind in "Mm" else classes.tolist(),
        "classes_dtype": classes.dtype.str,
        "positive": state.pop("_positive"),
    }
    for name in "operating_point", "class_limits":
        if decision := state.pop(f"{name}_"):
            fields[name] = dataclasses.asdict(decision)
    tensors |= {
        "classifier.present": state.pop("_present"),
        "classifier.costs": torch.tensor(state.pop("costs_")),
    }
    if (costs := state.pop("_decision_costs")) is not None:
        tensors["classifier.decision_costs"] = costs
    models.upgrade("classifier", fields, tensors)
    return state | {"_model": files.as_bytes(files.Content("classifier", fields, tensors))}
