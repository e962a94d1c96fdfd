import math

import matplotlib.pyplot as plt
import pytest

from probgraph.inference import bands


@pytest.fixture(autouse=True)
def _close_figures_and_take_any_time(monkeypatch):
    monkeypatch.setattr(bands, "_MOST_SECONDS", math.inf)
    yield
    plt.close("all")
