"""Laws with one tail that is a power of another law's, given log(p) and log(q), for q = 1 - p."""

from probgraph import ops, special
from probgraph.graph import Value

# Below this logarithm, -log(1 - q) is q to the last digit.
NEGLIGIBLE = -40.0


def log_complement(power: Value, log_p: Value, log_q: Value) -> Value:
    """log(1 - p^power), also where log(p) underflows."""
    near_one = special.log1mexp_of_exp(ops.log(power) + log_q)
    return ops.where(log_q < NEGLIGIBLE, near_one, special.log1mexp(power * log_p))


def log_logit_hazard(power: Value, log_p: Value, log_q: Value) -> Value:
    """log(power p^power q / (1 - p^power)): the log hazard of the cdf p^power, in logit(p)."""
    usual = ops.log(power) + log_q - special.log1mexp(power * log_p)
    near_one = -ops.log(special.exprel(-power * ops.exp(log_q)))
    return power * log_p + ops.where(log_q < NEGLIGIBLE, near_one, usual)


def log_cumulative_hazard(log_p: Value) -> Value:
    """log(-log(q)), also where p underflows: the inverse of `log1mexp_of_exp`."""
    return ops.where(log_p < NEGLIGIBLE, log_p, ops.log(-special.log1mexp(log_p)))
