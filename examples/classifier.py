"""A linear classifier that turns logits into classes, under three losses.

The logistic loss treats each class as its own yes-or-no question, and softmax as one choice.
Sparsemax is a choice too, but can give a class a probability of exactly zero.
"""

import matplotlib.pyplot as plt
import numpy as np
from common import save
from matplotlib.colors import to_rgba_array

import probgraph as pg
from probgraph import distributions as dist

MEANS = np.array([[0.0, 2.0], [-1.8, -1.0], [1.8, -1.0]])


def logistic(logits, labels):
    losses = -pg.reduce_sum(dist.Bernoulli(logits=logits).log_prob(labels), -1)
    return pg.nn.softmax(pg.log_sigmoid(logits)), losses


def softmax(logits, labels):
    return pg.nn.softmax(logits), -pg.reduce_sum(labels * pg.nn.log_softmax(logits), -1)


def sparsemax(logits, labels):
    probabilities = pg.nn.sparsemax(logits)
    return probabilities, pg.nn.sparsemax_loss(logits, probabilities, labels)


def sample(rng, count):
    classes = rng.integers(len(MEANS), size=count)
    return rng.normal(MEANS[classes]), classes


def classify(head, points, classes, queries):
    """Train on the points; give the queries' classes and probabilities."""
    with pg.Session(pg.Graph()) as sess:
        x = pg.placeholder(pg.float64, (None, 2), name="x")
        logits = x @ pg.Variable(np.zeros((2, len(MEANS)))) + pg.Variable(np.zeros(len(MEANS)))
        probabilities, losses = head(logits, pg.one_hot(classes, len(MEANS)))
        step = pg.train.MomentumOptimizer(0.2, 0.9).minimize(pg.reduce_mean(losses))
        sess.run(pg.global_variables_initializer())
        for _ in range(200):
            sess.run(step, {x: points})
        return sess.run([pg.argmax(logits, 1), probabilities], {x: queries})


def main():
    rng = np.random.default_rng(2)
    (points, classes), (queries, answers) = sample(rng, 300), sample(rng, 2000)
    grid = np.stack(np.meshgrid(*[np.linspace(-5, 5, 150)] * 2), -1)
    colours = to_rgba_array(["C0", "C1", "C2"])[:, :3]

    figure, panels = plt.subplots(1, 3, figsize=(11, 4), layout="constrained")
    for axes, head in zip(panels, [logistic, softmax, sparsemax], strict=True):
        predicted, probabilities = classify(head, points, classes, queries)
        accuracy, zeros = np.mean(predicted == answers), np.mean(probabilities == 0)
        print(f"{head.__name__:9}  accuracy {accuracy:.1%}, probabilities that are 0: {zeros:.0%}")
        field = classify(head, points, classes, grid.reshape(-1, 2))[1] @ colours
        axes.imshow(field.reshape(150, 150, 3), origin="lower", extent=(-5, 5, -5, 5), alpha=0.45)
        axes.scatter(*points.T, c=colours[classes], s=14, edgecolors="white", linewidths=0.4)
        axes.set(title=f"{head.__name__} loss: {accuracy:.1%} right", xlim=(-5, 5), ylim=(-5, 5))
    save(figure, "classifier")


if __name__ == "__main__":
    main()
