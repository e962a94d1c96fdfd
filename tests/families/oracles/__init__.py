"""Independent laws for the families that SciPy lacks, each in a file named as the family's own."""

import importlib


def of(family):
    """The function from the family's parameters to a frozen SciPy law."""
    return importlib.import_module(f"{__name__}.{family.__module__.rpartition('.')[2]}").oracle
