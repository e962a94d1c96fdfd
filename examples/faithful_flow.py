"""Fit two flows to Old Faithful, and compare them with a Normal on held-out rows."""

import matplotlib.pyplot as plt
import numpy as np
from common import load, save

import probgraph as pg
from probgraph import bijectors as bij
from probgraph import distributions as dist


def affine(seed):
    return bij.MaskedAutoregressiveFlow(bij.AutoregressiveNetwork(2, [8], seed=seed))


def spline(seed):
    return bij.RealNVP(num_masked=1, bijector_fn=bij.SplineNetwork(1, 1, [8], bins=6, seed=seed))


def fit_flow(layer, rows):
    """Train on standardized rows, which is what the networks expect, then restore the units."""
    restore = bij.Chain([bij.Shift(rows.mean(axis=0)), bij.Scale(rows.std(axis=0))])
    # Swapping the coordinates between the layers lets each one bend the other.
    layers = bij.Chain([layer(0), bij.Permute([1, 0]), layer(1)])
    flow = dist.TransformedDistribution(dist.MultivariateNormalDiag(np.zeros(2)), layers)
    method = pg.Minibatch(
        batch_size=64, learning_rate=0.01, epochs=400, validation=0.2, patience=50
    )
    result = pg.fit(flow, restore.inverse(rows), method=method)
    return dist.TransformedDistribution(result.distribution, restore)


def main():
    data = load("faithful")
    rows = np.random.default_rng(0).permutation(
        np.column_stack([data["eruptions"], data["waiting"]])
    )
    training, held_out = rows[:200], rows[200:]
    laws = {
        "Normal": pg.fit(dist.MultivariateNormalTriL, training).distribution,
        "Affine flow": fit_flow(affine, training),
        "Spline flow": fit_flow(spline, training),
    }
    scores = {name: law.log_prob(held_out).mean() for name, law in laws.items()}

    grid = np.meshgrid(np.linspace(0.8, 6, 200), np.linspace(35, 105, 200))
    figure, panels = plt.subplots(1, 3, figsize=(12, 4), sharey=True, layout="constrained")
    for panel, (name, law) in zip(panels, laws.items(), strict=True):
        print(f"{name}: {scores[name]:.3f} log-likelihood per held-out row")
        density = law.prob(np.stack(grid, axis=-1))
        panel.contourf(*grid, density, np.geomspace(5e-4, 0.1, 10), cmap="Blues", norm="log")
        panel.plot(*training.T, ".", color="0.3", markersize=3, label="training")
        panel.plot(*held_out.T, ".", color="tab:red", label="held out")
        panel.set(title=f"{name}: {scores[name]:.2f} per held-out row", xlabel="eruption (minutes)")
    panels[0].set(ylabel="wait (minutes)")
    panels[0].legend()
    save(figure, "faithful_flow")
    return scores


if __name__ == "__main__":
    main()
