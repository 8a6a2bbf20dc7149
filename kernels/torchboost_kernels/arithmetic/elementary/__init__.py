"""A float64 exponential and logarithm that give the same bits on every path.

Like `exp2`, they are series in plain arithmetic. Both are good to a few units in the last place.
"""

import math

LIMIT = 700.0  # exponents are kept within this, so that the result is a normal number
LN2_HIGH = 0.6931471803691238  # its last 21 bits are zero, so its product with an exponent is exact
LN2_LOW = 1.9082149292705877e-10
ROOT_2 = math.sqrt(2)

EXP = tuple(1 / math.factorial(power) for power in reversed(range(14)))  # of x**13 .. 1, for |x| < 0.35
LOG = tuple(2 / (2 * power + 1) for power in reversed(range(11)))  # of r**20 .. 1 in 2 * atanh(r) / r
