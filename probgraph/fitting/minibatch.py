"""Training with Adam on random batches of rows."""

import math
import numbers
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from probgraph.fitting.arguments import check_count, progress_bar
from probgraph.fitting.evaluation import RowLikelihood
from probgraph.fitting.joint import JointLikelihood
from probgraph.fitting.repair import repaired
from probgraph.fitting.terms import DataTerm
from probgraph.graph import Array, Graph, Variable, global_variables_initializer, placeholder
from probgraph.optimize import Optimum, Sum, Unconstrained
from probgraph.pickling import Stored
from probgraph.runtime import Session
from probgraph.train import AdamOptimizer

_History = dict[str, Array]
_DIVERGED = "The loss stopped being finite. Lower the learning_rate, or rescale the data."


@dataclass(frozen=True, kw_only=True)
class Minibatch(Stored):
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


def train(joint: JointLikelihood, options: Minibatch, progress: Any) -> tuple[Optimum, _History]:
    """Where Adam ends, and the losses of each epoch. These leave out the priors."""
    term, objective = joint.only_term("pg.Minibatch"), joint.objective()
    u = joint.bounds.unconstrain(joint.space.origin)
    u = u if np.isfinite(objective.value(u)) else repaired(joint, objective, u)
    rng = np.random.default_rng(joint.seed)
    training, held_out = _split(term, options.validation or 0, rng)
    with Graph().as_default():
        position, slope = Variable(u), placeholder(np.float64, u.shape)
        update = AdamOptimizer(options.learning_rate).apply_gradients([(slope, position)])
        session = Session()
        session.run(global_variables_initializer())

    def on(positions: Array) -> Unconstrained:
        rows = term.observations.take(np.sort(positions))
        likelihood = RowLikelihood(term.model, rows, float(rows.frequencies.sum()))
        return replace(objective, objective=Sum([(likelihood, joint.positions(term))]))

    def ending(u: Array, message: str) -> tuple[Optimum, _History]:
        optimum = Optimum(joint.bounds.constrain(u), u, objective.value(u), "stopped", "stated")
        is_sound = message != _DIVERGED and math.isfinite(optimum.value)
        found = optimum.overruled(*(("stopped", message) if is_sound else ("failed", _DIVERGED)))
        return found, {name: np.array(losses) for name, losses in history.items()}

    judged = on(held_out) if held_out.size else None
    prior = replace(objective, objective=joint.sum_of(joint.priors)) if joint.priors else None
    trained_weight = term.n_obs - (judged.weight if judged else 0)
    history: dict[str, list[float]] = {"loss": [], **({"validation_loss": []} if judged else {})}
    best, lowest, stale = u, math.inf, 0
    with progress_bar(progress, "Training", options.epochs) as tick:
        while len(history["loss"]) < options.epochs and stale < options.patience:
            total, batches = 0.0, math.ceil(len(training) / options.batch_size)
            for batch in map(on, np.array_split(rng.permutation(training), batches)):
                value, gradient = batch.value_and_gradient(u)
                gradient /= batch.weight or 1
                gradient += prior.value_and_gradient(u)[1] / trained_weight if prior else 0
                if not math.isfinite(value + gradient.sum()):
                    return ending(best, _DIVERGED)
                session.run(update, {slope: -gradient})
                u, total = session.run(position), total + value
            history["loss"].append(-total / trained_weight)
            if judged:
                history["validation_loss"].append(loss := -judged.value(u) / judged.weight)
                lowest, stale = (loss, 0) if loss < lowest else (lowest, stale + 1)
            best = best if stale else u
            tick()
    epochs = len(history["loss"])
    kept = f", keeping epoch {epochs - stale}, the best on the held-out rows" if judged else ""
    return ending(best, f"Training stopped after {epochs} epochs{kept}. No maximum was verified.")


def _split(term: DataTerm, share: float, rng: np.random.Generator) -> tuple[Array, Array]:
    if term.model.mixes_rows:
        raise ValueError(
            f"The model {term.model.name} mixes rows, or closes over an array with one value "
            "per row, so it has no minibatches. Pass such arrays as covariates."
        )
    order = rng.permutation(len(term.observations))
    count = math.ceil(share * len(order))
    if count == len(order):
        raise ValueError(f"Minibatch: validation={share} leaves none of {count} rows to train on.")
    return order[count:], order[:count]
