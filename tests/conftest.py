import os

import pytest
from hypothesis import HealthCheck, settings

import probgraph as pg

os.environ.setdefault("MPLBACKEND", "Agg")

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _fresh_graph():
    pg.reset_default_graph()
