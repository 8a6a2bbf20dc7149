"""A float32 power of two that gives the same bits on every path.

It is a polynomial in plain multiplications and additions, good to 3e-7. Library exponentials differ
between devices and between a vector's body and its tail, and one changed bit can change a model.
"""

COEFFICIENTS = (0.0018672103, 0.0090166293, 0.05580049, 0.24016415, 0.69315135)  # of f**5 .. f; then 1
FLOOR = -100.0  # smaller exponents are raised to this, which keeps the result a normal number
LOG2_E = 1.4426950408889634
