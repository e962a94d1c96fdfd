"""The logarithms of tails and hazards, in forms that hold where the obvious ones cancel."""

from probgraph import ops
from probgraph.graph import Value
from probgraph.special.box_cox import exprel
from probgraph.special.logarithms import LOG_2, LOG_NEGLIGIBLE, log1mexp, log1mexp_of_exp

# Beyond this log tail, its difference from a log density has lost four digits, and the series
# for the hazard gives fourteen.
_FAR = -1e4


def log_tail(this: Value, other: Value) -> Value:
    """The logarithm of a tail, given forms of it and of its complement that hold below one half."""
    return ops.where(other < -LOG_2, log1mexp(other), this)


def log_complement(power: Value, log_p: Value, log_q: Value) -> Value:
    """log(1 - p^power) for p = 1 - q, also where log(p) underflows."""
    near_one = log1mexp_of_exp(ops.log(power) + log_q)
    return ops.where(log_q < LOG_NEGLIGIBLE, near_one, log1mexp(power * log_p))


def log_logit_hazard(power: Value, log_p: Value, log_q: Value) -> Value:
    """log(power p^power q / (1 - p^power)): the log hazard of the cdf p^power, in logit(p)."""
    usual = ops.log(power) + log_q - log1mexp(power * log_p)
    near_one = -ops.log(exprel(-power * ops.exp(log_q)))
    return power * log_p + ops.where(log_q < LOG_NEGLIGIBLE, near_one, usual)


def log_cumulative_hazard(log_p: Value) -> Value:
    """log(-log(q)), also where p underflows: the inverse of `log1mexp_of_exp`."""
    return ops.where(log_p < LOG_NEGLIGIBLE, log_p, ops.log(-log1mexp(log_p)))


def log_hazard_from_slopes(
    log_density: Value,
    log_tail: Value,
    log_slope: Value,
    second: Value,
    third: Value,
    fourth: Value,
) -> Value:
    """log_density - log_tail for a log-concave law, which far out comes from integrating by parts.

    `log_slope` is the logarithm of the derivative of -log_density. The rest are its derivatives of
    higher order, each over that power of the slope.
    """
    square = ops.square(second)
    last = 10 * second * third - 15 * second * square - fourth
    series = 3 * square - second - third + last
    return ops.where(log_tail < _FAR, log_slope - ops.log1p(series), log_density - log_tail)
