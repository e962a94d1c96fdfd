"""A share that ends at zero leaves the errors of the others, wherever it stands."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import probgraph as pg
from probgraph import distributions as dist
from tests.multivariate.support import assert_is_the_maximum
from tests.multivariate.test_hidden_markov import FIRST, LEVELS, ONWARD, chain, forward, two_levels


@pytest.mark.parametrize("counts", [[0, 3, 5], [3, 0, 5], [3, 5, 0], [3, 0, 5, 1, 0]])
def test_a_multinomial(counts):
    result, shares = pg.fit(dist.Multinomial, [counts]), np.divide(counts, sum(counts))
    errors = np.where(shares > 0, np.sqrt(shares * (1 - shares) / sum(counts)), np.nan)
    assert result.status == "boundary"
    assert_allclose(result.stderr["probs"], errors, rtol=1e-6)


def test_a_chain_that_never_turns_back():
    x = chain(FIRST, ONWARD, dist.Normal(LEVELS, 1.0), 20).sample(15, seed=0)
    start = chain(np.ones(3) / 3, np.ones((3, 3)) / 3, dist.Normal(np.ones(3), 1.0), 20)
    result = pg.fit(start, x)
    assert result.status == "boundary"
    assert ((result.params["transition_distribution.probs"] > 0) == (ONWARD > 0)).all()

    def log_likelihood(v):
        moves = [[v[0], 1 - v[0], 0], [0, v[1], 1 - v[1]], [0, 0, 1]]
        return forward(FIRST, moves, dist.Normal(v[2:5], v[5]).log_prob(x[..., None])).sum()

    assert_is_the_maximum(result, log_likelihood, [3, 7, 12, 13, 14, 15])


def test_a_single_state_has_no_free_share():
    x = two_levels(30).sample(1, seed=0)
    result = pg.fit(chain([1.0], [[1.0]], dist.Normal([0.0], [1.0]), 30), x)
    assert_allclose(result.stderr["observation_distribution.loc"], x.std() / np.sqrt(30))


def test_one_sequence_without_its_axis_is_told_the_cure():
    with pytest.raises(ValueError, match=r"pass np.reshape\(data, \(1, 9\)\)"):
        pg.fit(two_levels(9), np.arange(9.0))
