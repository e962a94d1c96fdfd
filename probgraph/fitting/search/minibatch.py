"""Training with Adam on random batches of rows."""

from __future__ import annotations

import math
import numbers
from dataclasses import dataclass, replace

import numpy as np

from probgraph.fitting.arguments import check_count
from probgraph.fitting.data.observations import Observations
from probgraph.fitting.likelihood.likelihood import Likelihood
from probgraph.fitting.problem import Problem
from probgraph.fitting.progress import progress_bar
from probgraph.fitting.search.objective import Objective
from probgraph.fitting.search.outcome import Outcome, Status
from probgraph.graph import Array, Graph, Variable, global_variables_initializer, placeholder
from probgraph.runtime import Session
from probgraph.train import AdamOptimizer


@dataclass(frozen=True, kw_only=True)
class Minibatch:
    """A `method` for `fit` that trains with Adam. It verifies nothing, and gives no errors.

    Attributes:
        batch_size: The rows in one step.
        learning_rate: Adam's step size, in the unconstrained parameters.
        epochs: The most passes over the rows.
        validation: The share of rows to hold out. Training then stops once their loss has not
            fallen for `patience` epochs, and returns the parameters at which it was lowest.
        patience: See `validation`.
    """

    batch_size: int = 256
    learning_rate: float = 0.01
    epochs: int = 100
    validation: float | None = None
    patience: int = 20

    def __post_init__(self) -> None:
        for name in ("batch_size", "epochs", "patience"):
            check_count(f"Minibatch: {name}", getattr(self, name))
        rate, share = self.learning_rate, self.validation or 0
        if not (isinstance(rate, numbers.Real) and 0 < rate < math.inf):
            raise ValueError(f"Minibatch: learning_rate must be positive, but it is {rate!r}.")
        if not (isinstance(share, numbers.Real) and 0 <= share < 1):
            raise ValueError(
                f"Minibatch: validation must be a share below 1, such as 0.2, but it is {share!r}."
            )


def train(
    problem: Problem, objective: Objective, u: Array, options: Minibatch, progress: bool | None
) -> Outcome:
    """Run Adam from `u`."""
    rng = np.random.default_rng(problem.seed)
    training, held_out = _split(problem, options.validation or 0, rng)
    with Graph().as_default():
        position, slope = Variable(u), placeholder(np.float64, u.shape)
        update = AdamOptimizer(options.learning_rate).apply_gradients([(slope, position)])
        session = Session()
        session.run(global_variables_initializer())

    def on(rows: Array) -> Objective:
        return _on_rows(problem, objective, problem.observations.take(np.sort(rows)))

    judged = on(held_out) if held_out.size else None
    history: dict[str, list[float]] = {"loss": [], **({"validation_loss": []} if judged else {})}
    best, lowest, stale = u, math.inf, 0
    with progress_bar(progress, "Training", options.epochs) as tick:
        while len(history["loss"]) < options.epochs and stale < options.patience:
            value = weight = 0.0
            batches = math.ceil(len(training) / options.batch_size)
            for batch in map(on, np.array_split(rng.permutation(training), batches)):
                height, gradient = batch.value_and_gradient(u) if batch.weight else (0.0, 0 * u)
                if not math.isfinite(height + gradient.sum()):
                    return _outcome(objective, best, history, "failed", _DIVERGED)
                session.run(update, {slope: -gradient / (batch.weight or 1)})
                u, value, weight = session.run(position), value + height, weight + batch.weight
            history["loss"].append(-value / weight)
            if judged:
                history["validation_loss"].append(loss := -judged.value(u) / judged.weight)
                lowest, stale = (loss, 0) if loss < lowest else (lowest, stale + 1)
            best = best if stale else u
            tick()
    epochs = len(history["loss"])
    ending = f", keeping epoch {epochs - stale}, the best on the held-out rows" if judged else ""
    message = f"Training stopped after {epochs} epochs{ending}. No maximum was verified."
    return _outcome(objective, best, history, "stopped", message)


_DIVERGED = (
    "The loss stopped being finite in training. Lower the learning_rate, or rescale the data."
)


def _split(problem: Problem, share: float, rng: np.random.Generator) -> tuple[Array, Array]:
    if problem.setting.mixes_rows:
        raise ValueError(
            f"The model {problem.model.name} mixes rows, or closes over an array with one value "
            "per row, so it has no minibatches. Pass such arrays as covariates."
        )
    order = rng.permutation(len(problem.observations))
    count = math.ceil(share * len(order))
    if count == len(order):
        raise ValueError(f"Minibatch: validation={share} leaves none of {count} rows to train on.")
    return order[count:], order[:count]


def _on_rows(problem: Problem, objective: Objective, rows: Observations) -> Objective:
    weight = len(rows) if rows.weights is None else float(rows.weights.sum())
    likelihood = Likelihood(problem.setting, problem.formulas, rows)
    return replace(objective, evaluate=likelihood.evaluate, weight=weight)


def _outcome(
    objective: Objective, u: Array, history: dict[str, list[float]], status: Status, message: str
) -> Outcome:
    losses = {name: np.array(values) for name, values in history.items()}
    z, value = objective.bounds.constrain(u)[0], objective.value(u)
    if not math.isfinite(value):
        status, message = "failed", _DIVERGED
    return Outcome(z, value, status, message, history=losses)
