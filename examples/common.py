"""What the examples share: their data, and a place for their pictures."""

from pathlib import Path

import numpy as np


def _path(name):
    return Path(__file__).parent / "data" / f"{name}.csv"


def load(name):
    """The columns of a data set in examples/data, with NaN for an empty cell."""
    table = np.genfromtxt(_path(name), delimiter=",", names=True)
    return {column: table[column].copy() for column in table.dtype.names}


def frame(name):
    """The same as a pandas frame, whose columns give their names to the axes of plots."""
    import pandas as pd

    return pd.read_csv(_path(name))


def save(figure, name):
    """Write a matplotlib figure to output/NAME.png."""
    path = Path("output") / f"{name}.png"
    path.parent.mkdir(exist_ok=True)
    figure.savefig(path, dpi=90)
    print(f"Saved {path}")
