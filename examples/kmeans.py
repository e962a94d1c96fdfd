"""Mini-batch k-means (Sculley, 2010), with Euclidean or cosine distance.

Points are assigned with published centres, while a working copy learns from them. Every few steps
a `cond` publishes the copy, by assignments that must run in order.
"""

import matplotlib.pyplot as plt
import numpy as np
from common import save

import probgraph as pg


class KMeans:
    def __init__(self, start, cosine=False, sync_every=5):
        self.project = (lambda x: pg.nn.l2_normalize(x, axis=1)) if cosine else pg.identity
        self.points = pg.placeholder(pg.float64, (None, start.shape[1]), name="points")
        self.centres = pg.Variable(self.project(start), name="centres")
        self.working = pg.Variable(self.centres, name="working")
        self.counts = pg.Variable(np.zeros((len(start), 1)), name="counts")
        self.waiting = pg.Variable(0, name="steps_since_sync")

        # Between unit vectors, the squared distance is twice the cosine distance.
        points = self.project(self.points)
        self.labels = pg.argmin(pg.reduce_sum((points[:, None] - self.centres) ** 2, -1), 1)
        with pg.control_dependencies([self.learn(points, len(start))]):
            is_due = self.waiting.assign_add(1) >= sync_every
            self.step = pg.cond(is_due, self.synchronise, pg.no_op)

    def learn(self, points, k):
        """Keep each working centre at the mean of its points since the last synchronisation."""
        sums = pg.unsorted_segment_sum(points, self.labels, k)
        sizes = pg.unsorted_segment_sum(pg.ones_like(points[:, :1]), self.labels, k)
        counts = self.counts.assign_add(sizes)
        return self.working.assign_add((sums - sizes * self.working) / pg.maximum(counts, 1))

    def synchronise(self):
        with pg.control_dependencies([self.centres.assign(self.project(self.working))]):
            return pg.group(
                self.working.assign(self.centres),
                self.counts.assign(pg.zeros_like(self.counts)),
                self.waiting.assign(0),
            )


def cluster(data, start, cosine, rng):
    """The centres after each step, and the last labels."""
    with pg.Session(pg.Graph()) as sess:
        model = KMeans(start, cosine)
        sess.run(pg.global_variables_initializer())
        path = [sess.run(model.centres)]
        for _ in range(40):
            sess.run(model.step, {model.points: rng.choice(data, 50)})
            path.append(sess.run(model.centres))
        return np.array(path), sess.run(model.labels, {model.points: data})


def main():
    rng = np.random.default_rng(1)
    blobs = rng.normal([[3, 0], [0, 3], [-2, -2]], 0.8, (300, 3, 2)).reshape(-1, 2)
    angles = rng.normal([0.3, 1.5, 3.6], 0.2, (300, 3)).ravel()
    rays = rng.uniform(0.3, 4, (900, 1)) * np.column_stack([np.cos(angles), np.sin(angles)])
    start = np.array([[2.0, -2], [1, 1.2], [-2, 1]])

    figure, panels = plt.subplots(1, 2, figsize=(9, 4.5), layout="constrained")
    for axes, name, data in zip(panels, ["Euclidean", "cosine"], [blobs, rays], strict=True):
        path, labels = cluster(data, start, name == "cosine", rng)
        print(f"{name} centres:\n{path[-1].round(3)}")
        axes.scatter(*data.T, c=[f"C{label}" for label in labels], s=6, alpha=0.5)
        axes.plot(path[..., 0], path[..., 1], "k.-", linewidth=0.8)
        axes.plot(*path[-1].T, "k*", markersize=13)
        axes.set(title=f"{name} distance: the paths of the centres", aspect="equal")
    save(figure, "kmeans")


if __name__ == "__main__":
    main()
