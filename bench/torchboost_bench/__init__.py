"""The suites behind `torchboost bench` and `python -m bench`. `catalog.py` lists them."""
