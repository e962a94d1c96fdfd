"""How a model is called for some rows: with symbols if it can be, and else with real arrays."""

from collections.abc import Callable, Mapping
from contextlib import suppress

from probgraph.distributions import Distribution
from probgraph.fitting.covariates import Covariate, as_floats, least_exact
from probgraph.fitting.model import Model
from probgraph.fitting.observations import GATHERED_BYTES, Observations
from probgraph.fitting.reading import Input
from probgraph.fitting.starting_law import wrong_data_shape
from probgraph.fitting.validation import Kind
from probgraph.graph import compatible


def fastest_accepted(
    build: Callable[..., Model],
    inputs: Mapping[str, Input],
    rows: Observations,
    kinds: frozenset[Kind],
) -> tuple[Model, Observations]:
    """The fastest way to call a model that it accepts and that is right for it.

    Covariates are symbols unless the model needs real arrays or mixes rows. The errors with real
    arrays are the user's.
    """

    def accepted(outline: Observations, mixes_rows: bool) -> Model:
        traced: list[Model] = []  # Only the last is kept, since a trace may hold all the rows.

        def failure(shown: Mapping[str, Covariate]) -> Exception | None:
            error = (model := build(shown, outline, kinds, mixes_rows)).failure()
            traced[:] = traced if error else [model]
            return error

        shown = least_exact(inputs, failure)
        return (
            traced[0] if traced[0].covariates == shown else build(shown, outline, kinds, mixes_rows)
        )

    model = build(as_floats(inputs), rows.outline(), kinds, False)
    with suppress(Exception):  # A user's own formulas may also need the number of rows.
        model = model if model.symbolic else accepted(model.outline, mixes_rows=False)
        if _fits_data(model.trace.law, rows) and not model.trace.mixing(model.kinds, rows):
            return model, rows
    if rows.is_remote and rows.nbytes > GATHERED_BYTES:
        raise ValueError(
            f"The model {model.name} mixes rows, or needs its covariates as real arrays, so it "
            f"cannot be fitted chunk by chunk, and {rows.nbytes / 2**30:.1f} GiB is too much to "
            "gather. Compute lags and means beforehand, and pass them as covariates."
        )
    rows = rows.loaded() if rows.is_remote else rows
    if model.symbolic and not inputs:
        return model.for_rows(rows), rows
    model = accepted(rows, mixes_rows=True)
    _ = model.symbolic  # For new rows. By then, what the function closes over may have changed.
    return model, rows


def _fits_data(law: Distribution, rows: Observations) -> bool:
    return law.event_shape is None or compatible(law.event_shape, rows.lower.shape[1:])


def check_shapes(law: Distribution, rows: Observations) -> None:
    name, count = type(law).__name__, len(rows)
    if not _fits_data(law, rows):
        raise wrong_data_shape(name, law.event_shape, rows)
    if law.batch_shape not in ((), (1,), (count,), (None,)):
        raise ValueError(
            f"The model gives a batch of {name} laws of shape {law.batch_shape}, but data has "
            f"{count} rows, so that shape must be () or ({count},). Use X[:, 0] for a covariate "
            f"of shape ({count}, 1), and dist.Independent for several values in a row."
        )
