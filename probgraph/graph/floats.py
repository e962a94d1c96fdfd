"""The limits of float64, by which formulas and searches set their thresholds."""

import sys

EPSILON, LEAST_NORMAL, LARGEST = sys.float_info.epsilon, sys.float_info.min, sys.float_info.max
BELOW_ONE = 1 - EPSILON / 2
# Between these, a number may still be added to others or divided by a count, and keep its digits.
NEAR_UNDERFLOW, NEAR_OVERFLOW = 1e-300, 1e300
# The same holds for the square of a number between this and its reciprocal.
ROOT_OF_UNDERFLOW = 1e-150
# A term of this relative size changes no digit of a sum.
NEGLIGIBLE = 1e-17
# The relative error that rounding may leave in a formula of a few dozen steps.
FORMULA_ERROR = 64 * EPSILON
