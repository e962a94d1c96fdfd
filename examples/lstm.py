"""An LSTM that predicts the next value of a sequence as a Gaussian, written in three ways.

Unrolling adds the cell's nodes for every step, `pg.function` adds one call for every step, and
`pg.while_loop` adds one node for any length. All give the same loss and gradients.
"""

import matplotlib.pyplot as plt
import numpy as np
from common import save

import probgraph as pg
from probgraph import distributions as dist

UNITS, STEPS, NOISE = 8, 20, 0.1


def waves(rng, count, steps=STEPS):
    """Noisy sine waves, shaped (time, sequence, 1)."""
    phase, frequency = rng.uniform([0, 0.4], [2 * np.pi, 0.7], (count, 2)).T
    clean = np.sin(phase + frequency * np.arange(steps + 1)[:, None])
    return rng.normal(clean, NOISE)[..., None]


class Model:
    def __init__(self, rng):
        self.gates = pg.Variable(rng.normal(0, 0.3, (1 + UNITS, 4 * UNITS)), name="gates")
        self.bias = pg.Variable(np.zeros(4 * UNITS), name="bias")
        self.readout = pg.Variable(rng.normal(0, 0.3, (UNITS, 2)), name="readout")
        self.offset = pg.Variable(np.zeros(2), name="offset")

    def start(self, series):
        zeros = pg.zeros([pg.shape(series)[1], UNITS])
        return zeros, zeros

    def cell(self, state, x):
        memory, output = state
        write, keep, show, new = pg.split(pg.concat([x, output], 1) @ self.gates + self.bias, 4, 1)
        memory = pg.sigmoid(keep + 1) * memory + pg.sigmoid(write) * pg.tanh(new)
        return memory, pg.sigmoid(show) * pg.tanh(memory)

    def forecast(self, state):
        loc, raw_scale = pg.split(state[1] @ self.readout + self.offset, 2, -1)
        return dist.Normal(loc, pg.softplus(raw_scale))

    def step(self, state, loss, x, following):
        state = self.cell(state, x)
        return state, loss - pg.reduce_mean(self.forecast(state).log_prob(following))


def unrolled(model, series, step=None):
    state, loss = model.start(series), 0.0
    for t in range(STEPS):
        state, loss = (step or model.step)(state, loss, series[t], series[t + 1])
    return loss / STEPS


def with_function(model, series):
    return unrolled(model, series, pg.function(model.step))


def with_while_loop(model, series):
    steps = pg.shape(series)[0] - 1
    _, _, loss = pg.while_loop(
        lambda t, state, loss: t < steps,
        lambda t, state, loss: (t + 1, *model.step(state, loss, series[t], series[t + 1])),
        [0, model.start(series), 0.0],
    )
    return loss / steps


def main():
    """Returns the loss and gradients of each form, and the trained model's loss on new waves."""
    rng = np.random.default_rng(0)
    with pg.Session(pg.Graph()) as sess:
        series = pg.placeholder(pg.float64, (None, None, 1), name="series")
        model = Model(rng)
        losses = {f.__name__: f(model, series) for f in (unrolled, with_function, with_while_loop)}
        fetches = {k: [x, *pg.gradients(x, pg.trainable_variables())] for k, x in losses.items()}
        loss = losses["with_while_loop"]
        train = pg.train.AdamOptimizer(0.03).minimize(loss)
        sess.run(pg.global_variables_initializer())

        forms = sess.run(fetches, {series: waves(rng, 32)})
        for name, (value, *gradients) in forms.items():
            print(f"{name:16} loss {value:.12f}, gradient norm {np.linalg.norm(gradients[0]):.12f}")
        for _ in range(150):
            sess.run(train, {series: waves(rng, 32)})
        held_out = sess.run(loss, {series: waves(rng, 200)})
        floor = dist.Normal(0.0, NOISE).entropy()
        print(f"held-out loss {held_out:.3f} per value; the noise alone would give {floor:.3f}")

        wave = waves(rng, 1, steps=50)
        law = model.forecast(pg.scan(model.cell, series[:-1], model.start(series)))
        low, mean, high = sess.run(
            [law.quantile(p)[:, 0, 0] for p in (0.05, 0.5, 0.95)], {series: wave}
        )

    figure, axes = plt.subplots(figsize=(8, 4), layout="constrained")
    time = np.arange(1, len(wave))
    axes.fill_between(time, low, high, alpha=0.25, label="90% interval")
    axes.plot(time, mean, label="forecast, one step ahead")
    axes.plot(wave.ravel(), "k.", label="observed")
    axes.set(xlabel="time", ylabel="value", title="An LSTM as a Gaussian sequence model")
    figure.legend(loc="outside lower center", ncols=3)
    save(figure, "lstm")
    return forms, held_out


if __name__ == "__main__":
    main()
