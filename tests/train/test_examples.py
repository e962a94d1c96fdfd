import importlib

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.support import ROOT


@pytest.fixture
def example(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    return importlib.import_module


@pytest.mark.parametrize("density", ["from_the_library", "by_hand"])
def test_adam_reproduces_the_tutorial(example, density):
    module = example("gaussian_adam")
    first, history, at_truth = module.train(getattr(module, density))
    assert_allclose(first, [-275808.22153962194, -74570.27587535, -1926617.73996137], rtol=1e-12)
    logp, mu, sigma = history[[0, 100, 500, 900]].T
    expected = [-294426.9874133781, -5360.134798246363, -2660.700155723423, -2568.097878842271]
    assert_allclose(logp, expected, rtol=1e-12)
    assert_allclose(mu, [0.79646919, 3.43218559, 6.58173449, 6.95434462], rtol=0, atol=5e-9)
    assert_allclose(sigma, [0.38613933, 1.60380594, 2.01063947, 2.22891039], rtol=0, atol=5e-9)
    assert_allclose(at_truth, -2449.96898881757, rtol=1e-12)


@pytest.mark.parametrize("cosine", [False, True])
def test_kmeans_matches_numpy(example, cosine):
    data = np.random.default_rng(0).normal([[3, 0], [0, 3], [-2, -2]], 1, (50, 3, 2)).reshape(-1, 2)
    path, _ = example("kmeans").cluster(data, data[:3], cosine, np.random.default_rng(1))

    def project(x):
        return x / np.linalg.norm(x, axis=1, keepdims=True) if cosine else x

    rng, centres = np.random.default_rng(1), project(data[:3])
    for step in range(0, 40, 5):
        assert_allclose(path[step], centres, rtol=1e-12)
        assert_array_equal(path[step + 4], path[step])
        points = project(np.concatenate([rng.choice(data, 50) for _ in range(5)]))
        labels = np.linalg.norm(points[:, None] - centres, axis=2).argmin(1)
        centres = project(np.array([points[labels == k].mean(0) for k in range(3)]))


@pytest.mark.parametrize("head", ["logistic", "softmax", "sparsemax"])
def test_the_classifier_nearly_matches_the_best_rule(example, head):
    module, rng = example("classifier"), np.random.default_rng(5)
    queries, _ = module.sample(rng, 1000)
    classes, probabilities = module.classify(
        getattr(module, head), *module.sample(rng, 600), queries
    )
    nearest_mean = np.linalg.norm(queries[:, None] - module.MEANS, axis=2).argmin(1)
    assert np.mean(classes == nearest_mean) > 0.96
    assert_array_equal(classes, probabilities.argmax(1))
    assert_allclose(probabilities.sum(1), 1)
    assert (probabilities == 0).any() == (head == "sparsemax")
