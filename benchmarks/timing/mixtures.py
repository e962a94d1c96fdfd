"""Mixtures and hidden Markov models, with standard errors, beside peers that give none."""

import warnings

import numpy as np

import probgraph as pg
from probgraph import distributions as dist

from .clock import duration, figure, print_table, timed

AGREEMENT, ROUNDS = 0.01, 5
# The gains in log-likelihood at which the peers stop, which then agree with the maximum.
SKLEARN_GAIN, HMMLEARN_GAIN = 2e-3, 1e-2


def evenly(components):
    count = components.batch_shape[-1]
    return dist.MixtureSameFamily(dist.Categorical(probs=np.full(count, 1 / count)), components)


def ours(model, data, **options):
    result = pg.fit(model, data, **options)
    assert result.converged, result.message
    return result.log_likelihood


def side_by_side(mine, theirs, problems):
    """The median times and their ratio, over the problems on which the peer finds the maximum too.

    The first, which compiles, is not counted.
    """
    times = []
    for problem in problems:
        (first, reached), (second, other) = (timed(fit, *problem) for fit in (mine, theirs))
        lead = reached - other()
        assert lead > -AGREEMENT, (reached, lead)
        times += [(first, second)] if lead < AGREEMENT else []
    first, second = np.median(times[1:], axis=0)
    return [duration(first), duration(second), figure(first / second)]


def clusters(count, size, kind, seed):
    """A start that knows nothing but some of the rows, and 20,000 rows."""
    rng = np.random.default_rng(seed)
    loc, roots = 3 * rng.normal(size=(count, size)), rng.normal(size=(count, size, size))
    factors = np.linalg.cholesky(roots @ roots.mT / size + np.eye(size) / 2)
    family, scales, units = dist.MultivariateNormalTriL, factors, np.eye(size)
    if kind == "diag":
        family, scales, units = dist.MultivariateNormalDiag, factors.diagonal(0, 1, 2), 1.0
    data = evenly(family(loc, scales)).sample(20_000, seed=seed)
    return evenly(family(data[:count], np.broadcast_to(units, scales.shape))), data, kind


def as_instance(start, data, kind):
    return ours(start, data)


def as_function(start, data, kind):
    def model(shares, loc, factor):
        normals = dist.MultivariateNormalTriL(loc, factor)
        return dist.MixtureSameFamily(dist.Categorical(probs=shares), normals)

    names = "shares", "loc", "factor"
    return ours(model, data, init=dict(zip(names, start.parameters.values(), strict=True)))


def scikit_learn(start, data, kind):
    from sklearn.mixture import GaussianMixture

    count, options = len(start.mixture_distribution.probs), {"reg_covar": 0, "random_state": 0}
    model = GaussianMixture(count, covariance_type=kind, tol=SKLEARN_GAIN / len(data), **options)
    model.fit(data)
    return lambda: model.score(data) * len(data)


def beside_scikit_learn(name, fit, *sizes):
    problems = (clusters(*sizes, seed) for seed in range(1 + ROUNDS))
    return [name, *side_by_side(fit, scikit_learn, problems)]


def chain(seed):
    def law(stay, loc, scale):
        first = dist.Categorical(probs=np.full(3, 1 / 3))
        moves = dist.Categorical(probs=np.where(np.eye(3), stay, (1 - stay) / 2))
        return dist.HiddenMarkovModel(first, moves, dist.Normal(loc, scale), 5000)

    data = law(0.9, [-2.0, 0.0, 3.0], [1.0, 0.7, 1.2]).sample(1, seed=seed)
    return law(0.8, [-1.0, 0.5, 2.0], np.ones(3)), data


def beside_hmmlearn(implementation):
    def hmmlearn(start, data):
        from hmmlearn.hmm import GaussianHMM

        model = GaussianHMM(3, init_params="", n_iter=1000, tol=HMMLEARN_GAIN, covars_prior=0)
        model.implementation, states = implementation, start.observation_distribution
        model.startprob_ = start.initial_distribution.probs.copy()
        model.transmat_ = start.transition_distribution.probs.copy()
        model.means_, model.covars_ = states.loc[:, None].copy(), states.scale[:, None] ** 2
        model.fit(data.T)
        return lambda: model.score(data.T)

    return [implementation, *side_by_side(ours, hmmlearn, map(chain, range(1 + ROUNDS)))]


def components(count):
    law = evenly(dist.Normal(4.0 * np.arange(count), np.ones(count)))
    return lambda seed: (law, law.sample(1000, seed=seed))


def columns(seed):
    rng = np.random.default_rng(seed)
    mixing = np.eye(50) + rng.normal(size=(50, 50)) / 10
    return dist.MultivariateNormalTriL, 3 + rng.normal(size=(1000, 50)) @ mixing


def peak(seed):
    def law(share, loc, scale, rate):
        parts = [dist.Normal(loc, scale), dist.Exponential(rate)]
        shares = dist.Categorical(probs=[share, 1 - share])
        return dist.Mixture(shares, [dist.Truncated(each, 0.0, 10.0) for each in parts])

    return law(0.5, 4.5, 1.0, 0.5), law(0.3, 5.0, 0.5, 0.3).sample(1000, seed=seed)


def seconds(make):
    return np.median([timed(ours, *make(seed))[0] for seed in range(1 + ROUNDS)][1:])


def run():
    warnings.simplefilter("ignore")
    cases = [
        ("4 components, 5 columns, full", as_instance, 4, 5, "full"),
        ("the same, as a function", as_function, 4, 5, "full"),
        ("4 components, 5 columns, diagonal", as_instance, 4, 5, "diag"),
        ("3 components, 10 columns, full", as_instance, 3, 10, "full"),
    ]
    header = ["mixture", "probgraph", "scikit-learn", "times slower"]
    rows = (beside_scikit_learn(*case) for case in cases)
    print_table("Multivariate Normal mixtures on 20,000 rows", header, rows)

    header = ["hmmlearn's implementation", "probgraph", "hmmlearn", "times slower"]
    rows = map(beside_hmmlearn, ["log", "scaling"])
    print_table("A hidden Markov model with 3 states and 5,000 steps", header, rows)

    models = {f"{count} Normal components": components(count) for count in (2, 10, 20)}
    models |= {"a 50-column Normal": columns, "a truncated peak on a background": peak}
    times = {name: seconds(make) for name, make in models.items()}
    base = times["2 Normal components"]
    rows = ([name, duration(time), figure(time / base)] for name, time in times.items())
    print_table("Larger models on 1,000 rows", ["model", "time", "times the first"], rows)
