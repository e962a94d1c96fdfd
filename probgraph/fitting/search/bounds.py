"""The map from unconstrained numbers onto the coordinates' ranges."""

import numpy as np
from scipy.special import expit

from probgraph.graph import Array


class Bounds:
    """Maps the real line onto each coordinate's range, by exp or by a sigmoid.

    A wide range around zero is measured from zero. Measured from an end such as 1e15, it could
    not resolve an estimate of ordinary size.

    Attributes:
        is_bounded: Which coordinates have a finite end.
        bends: Whether any has, so that the map is not the identity.
    """

    def __init__(self, low: Array, high: Array) -> None:
        self.low, self.high = low, high
        below, above = low > -np.inf, high < np.inf
        self.is_bounded = below | above
        self.bends = bool(np.count_nonzero(self.is_bounded))
        self._ones = np.ones(len(low))
        wide = self.is_bounded & (low <= -1) & (high >= 1)
        self._wide = wide.nonzero()[0]
        self._between = (below & above & ~wide).nonzero()[0]
        self._half = ((below != above) & ~wide).nonzero()[0]
        self._sign = np.where(below, 1.0, -1.0)[self._half]
        self._end = np.where(below, low, high)[self._half]

    def constrain(self, u: Array) -> tuple[Array, Array, Array]:
        """The coordinates z, with their first and second derivatives in u."""
        z, slope, bend = u.copy(), self._ones.copy(), np.zeros(len(u))
        if self._half.size:
            slope[self._half] = distance = np.exp(self._sign * u[self._half])
            bend[self._half] = offset = self._sign * distance
            z[self._half] = self._end + offset
        if (both := self._between).size:
            low, high = self.low[both], self.high[both]
            logit, width = u[both], high - low
            p, q = expit(logit), expit(-logit)
            z[both] = np.where(p < q, low + width * p, high - width * q)
            slope[both] = steepness = width * p * q
            bend[both] = steepness * (q - p)
        if (wide := self._wide).size:
            rising = u[wide] > 0
            ahead = np.where(rising, self.high[wide], self.low[wide])
            near, far = 1 / ahead, -1 / np.where(rising, self.low[wide], self.high[wide])
            decay = np.exp(-np.abs(u[wide]))
            divisor = near + far * decay
            from_zero = -np.expm1(-np.abs(u[wide])) / divisor
            share_left = decay / divisor * (near + far)
            z[wide] = np.where(share_left < 0.5, ahead - ahead * share_left, from_zero)
            slope[wide] = share_left / np.abs(divisor)
            bend[wide] = slope[wide] * (far * decay - near) / np.abs(divisor)
        return z, slope, bend

    def unconstrain(self, z: Array) -> Array:
        """The inverse of `constrain`, with a coordinate on or beyond an end moved inside."""
        u = z.copy()
        if self._half.size:
            gap = self._sign * (z[self._half] - self._end)
            if not gap.min() > 0:
                least = 1e-2 * (abs(self._end) + (self._end == 0))
                gap = np.where(gap > 0, gap, np.maximum(-gap, least))
            u[self._half] = self._sign * np.log(gap)
        if (both := self._between).size:
            width = self.high[both] - self.low[both]
            gaps = np.array([z[both] - self.low[both], self.high[both] - z[both]])
            inside = np.log(np.where(gaps > 0, np.minimum(gaps, width), 1e-2 * width))
            u[both] = inside[0] - inside[1]
        if (wide := self._wide).size:
            shares = z[wide] / np.array([self.low[wide], self.high[wide]])
            inside = np.log1p(-np.where(shares < 1, shares, 0.99))
            u[wide] = inside[0] - inside[1]
        return u
