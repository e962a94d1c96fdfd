"""A sample of the sweep of random model functions: two of each kind."""

import numpy as np
import pytest

from benchmarks import random_models


@pytest.mark.slow
@pytest.mark.parametrize(
    "seed",
    range(2 * len(random_models.KINDS)),
    ids=lambda seed: f"{random_models.kind_of(seed).__name__}-{seed}",
)
def test_nelder_mead_cannot_improve_the_maximum(seed):
    trial = random_models.trial(seed)
    if trial.status == "not_identified":
        # Two rows at one x can span the narrowest uniform band, and leave its slope free.
        problem = random_models.draw(seed)
        x, y = problem.covariates["x"], problem.y
        width = max(np.ptp(y[x == each]) for each in x)
        assert trial.value == pytest.approx(-len(y) * np.log(width), abs=1e-6)
    else:
        assert trial.converged, trial
        assert not trial.is_false, trial


@pytest.mark.parametrize("seed", range(len(random_models.KINDS)))
def test_the_referee_climbs_from_a_point_that_is_no_maximum(seed):
    problem = random_models.draw(seed)
    start = problem.vector(problem.init)
    assert random_models.referee(problem, start) > problem.log_likelihood(start) + 0.1
