"""True values of the 27 families, from their textbook formulas in 70-digit arithmetic.

Nothing here is shared with probgraph: the incomplete gamma and beta functions are continued
fractions (DLMF 8.9 and 8.17), and derivatives are central differences.
"""

from itertools import count

from mpmath import MPContext

mp = MPContext()
mp.dps = 70
exp, log, log1p, expm1, sqrt, lgamma = mp.exp, mp.log, mp.log1p, mp.expm1, mp.sqrt, mp.loggamma

METHODS = ("log_prob", "log_cdf", "log_survival_function")


def true_values(family, parameters, x):
    """The results of the three METHODS."""
    return LAWS[family](mp.mpf(x), **{name: mp.mpf(value) for name, value in parameters.items()})


def true_gradients(family, parameters, x, name, unit):
    """Their derivatives in one parameter, or in "x", whose natural step is `unit`."""
    step = mp.mpf(unit) * 1e-20

    def shifted(by):
        moved = {**parameters, "x": x}
        moved[name] = mp.mpf(moved[name]) + by
        return true_values(family, moved, moved.pop("x"))

    return [
        (up - down) / (2 * step) for up, down in zip(shifted(step), shifted(-step), strict=True)
    ]


def _complement(log_p):
    if log_p < -1e4:  # Zero to any precision that a float has, and slow to exponentiate.
        return mp.zero
    return log1p(-exp(log_p)) if log_p < -1 else log(-expm1(log_p))


def _from_lower(log_cdf):
    return log_cdf, _complement(log_cdf)


def _from_upper(log_survival):
    return _complement(log_survival), log_survival


def _from_smaller(cdf, survival):
    return _from_lower(log(cdf)) if cdf < survival else _from_upper(log(survival))


def _continued_fraction(numerator):
    """1 + n(1) / (1 + n(2) / (1 + ...)), by Lentz's method."""
    value, above, below = mp.one, mp.one, mp.zero
    for n in count(1):
        term = numerator(n)
        above, below = 1 + term / above, 1 / (1 + term * below)
        value *= above * below
        if n % 2 and abs(above * below - 1) < 1e-62:
            return value


def gamma_tails(a, x):
    """log P(a, x) and log Q(a, x)."""
    front = a * log(x) - x - lgamma(a)
    if x < a + 8:
        fraction = _continued_fraction(
            lambda n: (-(a + n // 2) if n % 2 else n // 2) * x / ((a + n - 1) * (a + n))
        )
        return _from_lower(front - log(a * fraction))
    fraction = _continued_fraction(lambda n: n * (a - n) / ((x + 2 * n - a) ** 2 - 1))
    return _from_upper(front - log((x + 1 - a) * fraction))


def beta_tails(a, b, x, y):
    """log I_x(a, b) and the logarithm of its complement, for y = 1 - x."""
    if x > (a + 1) / (a + b + 2):
        return beta_tails(b, a, y, x)[::-1]

    def numerator(n):
        m = n // 2
        return (-(a + m) * (a + b + m) if n % 2 else m * (b - m)) * x / ((a + n - 1) * (a + n))

    front = a * _log(x, y) + b * _log(y, x) - _log_beta(a, b)
    return _from_lower(front - log(a * _continued_fraction(numerator)))


def _log(p, q):
    return log(p) if p < q else log1p(-q)


def _log_beta(a, b):
    return lgamma(a) + lgamma(b) - lgamma(a + b)


def _log_choose(n, k):
    return lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1)


def _chances(probs, logits):
    return (probs, 1 - probs) if logits is None else (1 / (1 + exp(-logits)), 1 / (1 + exp(logits)))


def _normal(x, loc, scale):
    z = (x - loc) / scale
    return log(mp.npdf(z) / scale), *_from_smaller(mp.ncdf(z), mp.ncdf(-z))


def _of_exp(law):
    def exponentiated(x, loc, scale):
        log_density, *tails = law(log(x), loc, scale)
        return log_density - log(x), *tails

    return exponentiated


def _half_normal(x, scale):
    z = x / scale / sqrt(2)
    return log(2 * mp.npdf(x / scale) / scale), *_from_smaller(mp.erf(z), mp.erfc(z))


def _skew_normal(x, loc, scale, skewness):
    z = (x - loc) / scale
    h, leaning = abs(z), skewness if z < 0 else -skewness
    # Owen's integral from |leaning| up, with its size and its width taken out.
    a = abs(leaning)
    width = 1 / (h * h * a + h + 1 / (1 + a))
    with mp.workdps(45):
        integral = mp.quad(
            lambda s: exp(-h * h * s * width * (a + s * width / 2)) / (1 + (a + s * width) ** 2),
            [0, 10, mp.inf],
        )
    wedge = integral * width * exp(-h * h * (1 + a * a) / 2) / mp.pi
    outward = wedge if leaning > 0 else 2 * mp.ncdf(-h) - wedge
    tails = _from_lower(log(outward)) if z < 0 else _from_upper(log(outward))
    return log(2 * mp.npdf(z) * mp.ncdf(skewness * z) / scale), *tails


def _logistic(x, loc, scale):
    z = (x - loc) / scale
    lower, upper = -log1p(exp(-z)), -log1p(exp(z))
    return lower + upper - log(scale), lower, upper


def _laplace(x, loc, scale):
    outward = -abs(x - loc) / scale - log(2)
    return outward - log(scale), *(_from_lower if x < loc else _from_upper)(outward)


def _cauchy(x, loc, scale):
    z = (x - loc) / scale
    tails = _from_smaller(mp.atan2(1, -z) / mp.pi, mp.atan2(1, z) / mp.pi)
    return -log(mp.pi * scale * (1 + z * z)), *tails


def _student_t(x, df, loc, scale):
    square = ((x - loc) / scale) ** 2
    density = -(df + 1) / 2 * log1p(square / df) - _log_beta(df / 2, 0.5) - log(sqrt(df) * scale)
    both = beta_tails(df / 2, mp.mpf(0.5), df / (df + square), square / (df + square))[0]
    return density, *(_from_lower if x < loc else _from_upper)(both - log(2))


def _uniform(x, low, high):
    width = high - low
    return -log(width), *_from_smaller((x - low) / width, (high - x) / width)


def _gamma(x, concentration, rate):
    a, z = concentration, rate * x
    return a * log(z) - z - lgamma(a) - log(x), *gamma_tails(a, z)


def _inverse_gamma(x, concentration, scale):
    density, lower, upper = _gamma(1 / x, concentration, scale)
    return density - 2 * log(x), upper, lower


def _beta(x, concentration1, concentration0):
    a, b = concentration1, concentration0
    return (a - 1) * log(x) + (b - 1) * log1p(-x) - _log_beta(a, b), *beta_tails(a, b, x, 1 - x)


def _weibull(x, concentration, scale):
    power = (x / scale) ** concentration
    return log(concentration * power / x) - power, *_from_upper(-power)


def _extreme_value(x, loc, scale, concentration=0):
    z, c = (x - loc) / scale, concentration
    y = log1p(c * z) / c if c else z
    return -(1 + c) * y - exp(-y) - log(scale), *_from_lower(-exp(-y))


def _generalized_pareto(x, loc, scale, concentration):
    z, c = (x - loc) / scale, concentration
    y = log1p(c * z) / c if c else z
    return -(1 + c) * y - log(scale), *_from_upper(-y)


def _pareto(x, concentration, scale):
    y = concentration * log(x / scale)
    return log(concentration / x) - y, *_from_upper(-y)


def _inverse_gaussian(x, loc, concentration):
    w = sqrt(concentration / x)
    z = w * (x / loc - 1)
    reflected = exp(2 * concentration / loc) * mp.ncdf(-z - 2 * w)
    return log(mp.npdf(z) * w / x), *_from_smaller(mp.ncdf(z) + reflected, mp.ncdf(-z) - reflected)


def _binomial(x, total_count=1, probs=None, logits=None):
    n, (p, q) = total_count, _chances(probs, logits)
    tails = beta_tails(n - x, x + 1, q, p) if x < n else (mp.zero, mp.ninf)
    return _log_choose(n, x) + x * _log(p, q) + (n - x) * _log(q, p), *tails


def _poisson(x, rate=None, log_rate=None):
    rate = exp(log_rate) if rate is None else rate
    return x * log(rate) - rate - lgamma(x + 1), *gamma_tails(x + 1, rate)[::-1]


def _geometric(x, probs=None, logits=None):
    p, q = _chances(probs, logits)
    return _log(p, q) + x * _log(q, p), *_from_upper((x + 1) * _log(q, p))


def _negative_binomial(x, total_count, probs=None, logits=None):
    r, (p, q) = total_count, _chances(probs, logits)
    return _log_choose(x + r - 1, x) + x * _log(p, q) + r * _log(q, p), *beta_tails(r, x + 1, q, p)


def _beta_binomial(x, total_count, concentration1, concentration0):
    n, a, b, x = int(total_count), concentration1, concentration0, int(x)
    masses = [exp(_log_beta(a, b + n) - _log_beta(a, b))]
    for k in range(n):
        masses.append(masses[-1] * (n - k) * (k + a) / ((k + 1) * (n - k - 1 + b)))
    return log(masses[x]), *_from_smaller(mp.fsum(masses[: x + 1]), mp.fsum(masses[x + 1 :]))


LAWS = {
    "Normal": _normal,
    "LogNormal": _of_exp(_normal),
    "HalfNormal": _half_normal,
    "SkewNormal": _skew_normal,
    "Logistic": _logistic,
    "LogLogistic": _of_exp(_logistic),
    "Laplace": _laplace,
    "Cauchy": _cauchy,
    "StudentT": _student_t,
    "Uniform": _uniform,
    "Exponential": lambda x, rate: _weibull(x, 1, 1 / rate),
    "Gamma": _gamma,
    "InverseGamma": _inverse_gamma,
    "Chi2": lambda x, df: _gamma(x, df / 2, 0.5),
    "Beta": _beta,
    "Weibull": _weibull,
    "Gumbel": _extreme_value,
    "GeneralizedExtremeValue": _extreme_value,
    "GeneralizedPareto": _generalized_pareto,
    "Pareto": _pareto,
    "InverseGaussian": _inverse_gaussian,
    "Bernoulli": _binomial,
    "Binomial": _binomial,
    "Poisson": _poisson,
    "Geometric": _geometric,
    "NegativeBinomial": _negative_binomial,
    "BetaBinomial": _beta_binomial,
}
