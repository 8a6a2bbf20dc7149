"""Shallow trees cannot be proved to name each digit, but they can to narrow it down to a short list."""

import torch
from sklearn.datasets import load_digits

import torchboost as tb

X, y = map(torch.from_numpy, load_digits(return_X_y=True))
train = slice(0, 1400)
test = slice(1400, None)

result = tb.boost(tb.Trees(X[train], depth=3), y[train], rounds=300)
print(result)
print(f"Level {result.level:.3f}: lists of at most {1 / (1 - result.level):.0f} of the 10 labels.")
for name, rows in ("training", train), ("held-out", test):
    lists = result.ensemble.predict_list(X[rows])
    covered = lists.gather(1, y[rows, None]).double().mean()
    print(
        f"On {name} rows the list holds the truth {covered:.1%} of the time, with "
        f"{lists.sum(1).double().mean():.2f} labels on average."
    )
