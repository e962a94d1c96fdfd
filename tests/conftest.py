import gc
import os

import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

import probgraph as pg

os.environ.setdefault("MPLBACKEND", "Agg")
# Graphs make many small objects, and a full collection goes through all the tests and their cases.
gc.set_threshold(20_000)

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
# Hypothesis also draws the constants of whichever local modules have been imported so far, which
# would make the examples depend on the order of the tests.
providers._get_local_constants = providers.Constants


@pytest.fixture(autouse=True)
def _fresh_graph():
    pg.reset_default_graph()
