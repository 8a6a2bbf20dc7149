"""The benchmarks behind `torchboost bench`, `python -m bench` and `python -m bench.gpu`."""
