"""Newton's method on `jax.jit` of a hand-written likelihood, from a start by moments.

Censored rows are split off once, and the value, gradient and Hessian are one compiled call.
Each fit returns a function for its log-likelihood.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy import special

jax.config.update("jax_enable_x64", True)
HALF_LOG_2PI = np.log(2 * np.pi) / 2


def exact_derivatives(log_likelihood):
    def slope(u, *columns):
        value, gradient = jax.value_and_grad(log_likelihood)(u, *columns)
        return gradient, (value, gradient)

    @jax.jit
    def derivatives(u, *columns):
        hessian, (value, gradient) = jax.jacfwd(slope, has_aux=True)(u, *columns)
        return value, gradient, hessian

    return derivatives


def differenced_derivatives(log_likelihood):
    """For `gammaincc`, which JAX can differentiate only once in its shape."""
    first = jax.jit(jax.value_and_grad(log_likelihood))

    def derivatives(u, *columns):
        value, gradient = first(u, *columns)
        shifted = [first(u + step, *columns)[1] for step in 1e-6 * np.eye(len(u))]
        return value, gradient, (np.array(shifted) - gradient) / 1e-6

    return derivatives


def newton(log_likelihood, start, columns=lambda data: [data.y], derive=exact_derivatives):
    derivatives = derive(log_likelihood)

    def fit(data):
        arrays = [jnp.asarray(column) for column in columns(data)]
        u = np.array(start(data), float)
        value, gradient, hessian = map(np.asarray, derivatives(u, *arrays))
        for _ in range(100):
            sizes, axes = np.linalg.eigh(hessian)
            step = axes @ (gradient @ axes / np.abs(sizes))
            if gradient @ step < 1e-6:
                break
            while not (trial := derivatives(u + step, *arrays))[0] >= value - 1e-7:
                step = step / 2
            u, (value, gradient, hessian) = u + step, map(np.asarray, trial)
        return lambda: float(value)

    return fit


def gamma(u, y):
    a = jnp.exp(u[0])
    return jnp.sum(a * u[1] + (a - 1) * jnp.log(y) - jnp.exp(u[1]) * y - special.gammaln(a))


def censored_gamma(u, seen, alive):
    return gamma(u, seen) + jnp.log(special.gammaincc(jnp.exp(u[0]), jnp.exp(u[1]) * alive)).sum()


def weibull(u, log_y, event=1.0):
    return weibull_at(u[0], u[1], log_y, event)


def weibull_regression(u, log_y, event, design):
    return weibull_at(u[0], design @ u[1:], log_y, event)


def weibull_at(log_shape, log_scale, log_y, event):
    z = jnp.exp(log_shape) * (log_y - log_scale)
    return jnp.sum(event * (log_shape + z - log_y) - jnp.exp(z))


def student_t(u, y):
    df, z = jnp.exp(u[0]), (y - u[1]) * jnp.exp(-u[2])
    peak = special.gammaln((df + 1) / 2) - special.gammaln(df / 2) - jnp.log(df * np.pi) / 2
    return len(y) * (peak - u[2]) - (df + 1) / 2 * jnp.log1p(z * z / df).sum()


def extreme_value(u, y):
    w = jnp.log1p(u[2] * jnp.exp(-u[1]) * (y - u[0])) / u[2]
    return -len(y) * u[1] - jnp.sum((1 + u[2]) * w + jnp.exp(-w))


def rounded_normal(u, y):
    z, width = -jnp.abs(y - 0.5 - u[0]) * jnp.exp(-u[1]), jnp.exp(-u[1]) / 2
    return jnp.log(special.ndtr(z + width) - special.ndtr(z - width)).sum()


def negative_binomial(u, y):
    r, log_total = jnp.exp(u[0]), jnp.logaddexp(u[0], u[1])
    choices = special.gammaln(y + r) - special.gammaln(r) - special.gammaln(y + 1)
    return jnp.sum(choices + r * (u[0] - log_total) + y * (u[1] - log_total))


def logistic(u, y, design):
    logits = design @ u
    return jnp.sum(y * logits - jax.nn.softplus(logits))


def two_normals(u, y):
    first = jax.nn.log_sigmoid(u[0]) - u[3] - ((y - u[1]) * jnp.exp(-u[3])) ** 2 / 2
    second = jax.nn.log_sigmoid(-u[0]) - u[4] - ((y - u[2]) * jnp.exp(-u[4])) ** 2 / 2
    return jnp.logaddexp(first, second).sum() - len(y) * HALF_LOG_2PI


def gamma_start(data):
    mean, variance = data.y.mean(), data.y.var()
    return np.log([mean**2 / variance, mean / variance])


def weibull_start(data):
    mean, deviation = data.y.mean(), data.y.std()
    return np.log([(deviation / mean) ** -1.086, 1.12 * mean])


def count_start(data):
    mean, variance = data.y.mean(), data.y.var()
    return np.log([mean**2 / (variance - mean), mean])


def extreme_start(data):
    scale = 0.78 * data.y.std()
    return [data.y.mean() - 0.58 * scale, np.log(scale), 0.1]


def logs(data):
    return [np.log(data.y), *(column for column in data[1:] if column is not None)]


FITS = {
    "Gamma": newton(gamma, gamma_start),
    "Weibull": newton(weibull, weibull_start, logs),
    "Student t": newton(student_t, lambda d: [np.log(5), d.y.mean(), np.log(0.77 * d.y.std())]),
    "extreme value": newton(extreme_value, extreme_start),
    "censored Weibull": newton(weibull, weibull_start, logs),
    "censored Gamma": newton(
        censored_gamma,
        gamma_start,
        lambda d: [d.y[d.event], d.y[~d.event]],
        differenced_derivatives,
    ),
    "quantized Normal": newton(rounded_normal, lambda d: [d.y.mean() - 0.5, np.log(d.y.std())]),
    "negative binomial": newton(negative_binomial, count_start),
    "logistic regression": newton(logistic, lambda d: np.zeros(11), lambda d: [d.y, d.design]),
    "two-Normal mixture": newton(two_normals, lambda d: [0.0, -2.0, 2.0, 0.0, 0.0]),
    "Weibull regression": newton(
        weibull_regression, lambda d: [*weibull_start(d), 0, 0, 0, 0], logs
    ),
}
