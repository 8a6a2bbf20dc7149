"""The kernels behind torchboost: tensors in, tensors out. Not a public interface.

Each operation is a folder with `reference.py` (plain torch, which states the contract), `cpu.py` (Numba)
and, for a GPU, `cuda.py` with `kernels.cu` (CUDA C++) or `triton.py`. Kernels trust their arguments, which
are contiguous. docs/kernels.md has more.
"""

# Weights reach the search kernels as int32 of at most this magnitude. Then 4,096 of them fit an int32
# lane, and four of them fit three 7-bit limbs.
MAX_WEIGHT = 2**19 - 1
