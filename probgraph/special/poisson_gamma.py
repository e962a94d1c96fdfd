"""The tails of a gamma law whose shape grows with a Poisson count."""

from functools import partial

import numpy as np

from probgraph.special.definition import from_jet
from probgraph.special.kernels import incomplete_gamma, jets
from probgraph.special.kernels.branches import Floats, piecewise, repair
from probgraph.special.kernels.series import Rows, Series, log_poisson_term
from probgraph.special.kernels.third_order import Differenced

# The complement of a larger tail would lose over a digit.
_LOG_LARGE = np.log(0.9)


def _spread(
    log_rate: Floats, step: Floats, log_z: Floats, rate: Floats, z: Floats, base: Floats, _: Floats
) -> Floats:
    """About the relative width of Y's density, or of a dip between two of its peaks."""
    width: Floats = 1 / (np.sqrt(1 + rate + base) + step)
    return width


@from_jet(
    Differenced(0, _spread, tied={3: np.exp}),
    Differenced(1, lambda *inputs: inputs[1] * _spread(*inputs)),
    Differenced(2, _spread, tied={4: np.exp}),
)
def poisson_gamma_log_odds(
    log_rate: Floats,
    step: Floats,
    log_z: Floats,
    rate: Floats,
    z: Floats,
    base: Floats,
    peak: Floats,
    *,
    derivatives: bool,
) -> Floats:
    """log(P[Y <= z] / P[Y > z]) for Y ~ Gamma(base + step N, 1) and N ~ Poisson(rate).

    `peak` is about the likeliest N given Y = z. Derivatives go through the first three inputs.
    """

    def odds(peak: Floats, *arguments: Floats, upper: bool) -> Floats:
        _, step, _, rate, _, base = arguments
        peak = np.maximum(peak, rate) if upper else np.minimum(peak, rate)
        width = (1 / peak + step / (base / step + peak)) ** -0.5
        first = np.where(upper & (base == 0), 1.0, 0.0)
        terms = partial(_terms, upper=upper)
        series = Series("A Poisson mixture", terms, arguments, first, np.inf, peak, width)
        tail = series.log_sum(derivatives=derivatives)
        tail[0] = np.minimum(tail[0], 0)
        return (jets.complement(tail) - tail) * (1 if upper else -1)

    valid = (rate >= 0) & (step > 0) & (z >= 0) & (base >= 0)
    arguments = np.where(valid, peak, np.nan), log_rate, step, log_z, rate, z, base
    lower, upper = partial(odds, upper=False), partial(odds, upper=True)
    is_high = z > base + step * rate
    result = piecewise(is_high, upper, lower, *arguments)
    # In a skewed law nearly all the mass can lie below the mean.
    is_large = ~is_high & (result[0] > _LOG_LARGE - jets.log1mexp(_LOG_LARGE))
    result = repair(result, is_large, upper, *arguments)
    result[0] = np.where(z == np.inf, np.inf, result[0])
    return result


def _terms(
    anchor: Floats,
    offset: Floats,
    log_rate: Floats,
    step: Floats,
    log_z: Floats,
    rate: Floats,
    z: Floats,
    base: Floats,
    *,
    upper: bool,
    derivatives: bool,
) -> Rows:
    count, gap = anchor + offset, (rate - anchor) - offset
    weight, shape = log_poisson_term(count, rate, gap, log_rate), base + step * count
    if not derivatives:
        return [weight + incomplete_gamma.log_tail(shape, z, log_z, upper=upper)]
    tail, by_a, by_z, by_aa, by_az, by_zz = incomplete_gamma.log_tail_jet(
        shape, z, log_z, upper=upper
    )
    none = np.zeros(())
    hessian = -rate, none, none, count * (count * by_aa), count * by_az, by_zz
    return [weight + tail, -gap, count * by_a, by_z, *hessian]
