"""Fit a Gaussian with Adam, step by step, in the style of TensorFlow 1.

The figures are those of `Gaussians.ipynb`, from the TensorFlow tutorial of Berkeley's
Computational Cognitive Science lab. Adam has not converged after 1,000 steps; `pg.fit` finds the
exact maximum in a few.
"""

import matplotlib.pyplot as plt
import numpy as np
from common import save

import probgraph as pg
from probgraph import distributions as dist

TRUE_MU, TRUE_SIGMA = 6.9647, 2.8614


def from_the_library(x, mu, sigma):
    return dist.Normal(mu, sigma).log_prob(x)


def by_hand(x, mu, sigma):
    return -0.5 * np.log(2 * np.pi) - pg.log(sigma) - (x - mu) ** 2 / (2 * sigma**2)


def train(log_density):
    """The first logp and gradient, (logp, mu, sigma) for each step, and logp at the truth."""
    rng = np.random.RandomState(123)

    def batch():
        return rng.normal(TRUE_MU, TRUE_SIGMA, (1000, 1))

    with pg.Session(pg.Graph()) as sess:
        X = pg.placeholder(pg.float64, shape=(None, 1), name="X")
        mu, sigma = pg.Variable(rng.rand(), name="mu"), pg.Variable(rng.rand(), name="sigma")
        logp = pg.reduce_sum(log_density(X, mu, sigma), name="logp")
        grads = pg.gradients(-logp, [mu, sigma])
        step = pg.train.AdamOptimizer(0.1).apply_gradients(zip(grads, [mu, sigma], strict=True))
        sess.run(pg.global_variables_initializer())

        rng.rand(1)  # The tutorial spends these draws elsewhere.
        first = sess.run([logp, *grads], {X: batch()})
        rng.rand(2)
        history = []
        for _ in range(1000):
            before, _ = sess.run([logp, step], {X: batch()})
            # A run reads Variables before it updates them, so the new values take a second one.
            history.append([before, *sess.run([mu, sigma])])
        at_truth = sess.run(logp, {X: batch(), mu: TRUE_MU, sigma: TRUE_SIGMA})
    return first, np.array(history), at_truth


def main():
    for log_density in (from_the_library, by_hand):
        first, history, at_truth = train(log_density)
        print(f"\nWith the density {log_density.__name__.replace('_', ' ')}")
        print("first batch: logp {:.8f}, gradient of -logp ({:.8f}, {:.8f})".format(*first))
        for step in (0, 100, 500, 900):
            print("step {:3}: logp {:.8f}, mu {:.8f}, sigma {:.8f}".format(step, *history[step]))
        print(f"at the true parameters: logp {at_truth:.8f}")

    figure, axes = plt.subplots(figsize=(7, 4), layout="constrained")
    for column, name, truth in [(1, "mu", TRUE_MU), (2, "sigma", TRUE_SIGMA)]:
        (line,) = axes.plot(history[:, column], label=name)
        axes.axhline(truth, color=line.get_color(), linestyle=":", label=f"true {name}")
    axes.set(xlabel="Adam step", ylabel="value", title="Fitting a Gaussian with Adam")
    axes.legend(loc="center right", bbox_to_anchor=(1, 0.65))
    save(figure, "gaussian_adam")


if __name__ == "__main__":
    main()
