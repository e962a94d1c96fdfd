"""The integral behind the incomplete gamma and beta functions, by one fixed quadrature rule.

In u = log(x) the gamma density is log-concave, and so is the beta density in u = logit(x). From any
point, the tail that leads away from the mode is therefore the density there times the integral of
exp(-drop(s)) over s > 0, where `drop` is convex and starts from zero. Cut where it reaches 40, that
integrand looks like an exponential in a far tail and like half a Gaussian near the mode, whatever
the size of the shapes. So the work is fixed, where continued fractions need ever more terms, and
the derivatives in the shapes are moments of the same integrand.

The rule needs the tail to decay at a rate of at least 2 in the end. Power series cover the rest.
"""

from functools import partial

import numpy as np

from probgraph.special.kernels import jets
from probgraph.special.kernels.branches import Floats, in_blocks
from probgraph.special.kernels.remainders import expm1mx, log1pmx, unit_quadrature

# What the rule needs of the tail, where it is cut, and how many nodes it has.
SLOWEST_DECAY, _DEPTH, _NODES = 2.0, 40.0, 40
# Any smaller point of a beta law gives the gamma limit just the same.
_LEAST_SHARE = 1e-100
# The plain form of `drop` is off by an ulp of the square root of the mean.
_PLAIN_UP_TO = 1e4


def outward_integral(
    gap: Floats, mean: Floats, x: Floats | None = None, *, derivatives: bool
) -> Floats:
    """The integral of the density over its outward tail, as a multiple of the density.

    For Gamma(a), `mean` is the point and gap = mean - a. For Beta(a, b) at x <= 1/2,
    mean = (a + b) x and again gap = mean - a. The tail is the upper one if gap >= 0.

    The first row is the logarithm of the ratio. With `derivatives` it is a jet in the shapes, and
    one more row follows: the second derivative of the log tail in u.
    """
    arguments = (gap, mean) if x is None else (gap, mean, x)
    return in_blocks(partial(_integrate, derivatives=derivatives), *arguments)


def _integrate(gap: Floats, mean: Floats, x: Floats | None = None, *, derivatives: bool) -> Floats:
    careful = bool(np.any(mean > _PLAIN_UP_TO))
    others = 1.0 if x is None else 1 - x

    def drop(s: Floats) -> tuple[Floats, Floats, Floats]:
        """At the signed step s: the drop, its slope less `gap`, and the fall in log(1 - x)."""
        growth = np.expm1(s)
        bend = expm1mx(s) if careful else growth - s
        if x is None:
            return gap * s + mean * bend, mean * growth, np.zeros(())
        share = np.maximum(x, _LEAST_SHARE)
        shift = share * growth
        bend += log1pmx(shift) / share if careful else np.log1p(shift) / share - growth
        return gap * s + mean * bend, mean * others * growth / (1 + shift), np.log1p(x * growth)

    # From the root of the quadratic model, Newton's steps on a convex function never fall short.
    half_gap = abs(gap) / 2
    end = _DEPTH / (half_gap + np.hypot(half_gap, np.sqrt(mean * others) * np.sqrt(_DEPTH / 2)))
    end = np.where(gap < 0, -end, end)
    for _ in range(3):
        depth, steepening, _ = drop(end)
        end = end - (depth - _DEPTH) / (gap + steepening)

    nodes, weights = unit_quadrature(_NODES)
    steps = nodes[:, None] * end
    depth, steepening, shrinkage = drop(steps)
    terms = np.exp(-depth) * weights[:, None]
    total = terms.sum(axis=0)
    log_integral = np.log(total * abs(end))
    if not derivatives:
        return jets.stack(log_integral)

    def average(feature: Floats) -> Floats:
        weighted: Floats = np.einsum("ij,ij->j", terms, feature) / total
        return weighted

    scores = [steps] if x is None else [steps - shrinkage, -shrinkage]
    means = [average(score) for score in scores]
    centred = [score - mean for score, mean in zip(scores, means, strict=True)]
    covariances = [average(centred[i] * centred[j]) for i, j in jets.pairs(len(scores))]
    curvature = -average(steepening) / (total * end)
    return jets.stack(log_integral, *means, *covariances, curvature)
