"""SciPy's distributions in and out. Nothing here imports `scipy.stats` until it is used."""

from probgraph.distributions.scipy_families.conversion import adopted, from_scipy
from probgraph.distributions.scipy_families.differences import differenced

__all__ = ["adopted", "differenced", "from_scipy"]
