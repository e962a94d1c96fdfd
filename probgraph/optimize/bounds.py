"""The map from unconstrained numbers onto the coordinates' ranges."""

import numpy as np
from scipy.special import expit

from probgraph.graph import Array

# A start on or beyond an end is moved inside by this share of the range, or of the end's size.
_INSET = 1e-2


class Bounds:
    """Maps the real line onto each coordinate's range, by exp or by a sigmoid.

    A wide range around zero is measured from zero. Measured from an end such as 1e15, it could
    not resolve an estimate of ordinary size. The coordinates lie along the last axis.

    Attributes:
        is_bounded: Which coordinates have a finite end, and so become logarithms or logits.
        is_identity: Whether none has.
    """

    def __init__(self, low: Array, high: Array) -> None:
        self.low, self.high = low, high
        below, above = low > -np.inf, high < np.inf
        self.is_bounded = below | above
        self.is_identity = not np.count_nonzero(self.is_bounded)
        wide = self.is_bounded & (low <= -1) & (high >= 1)
        self._wide = wide.nonzero()[0]
        self._between = (below & above & ~wide).nonzero()[0]
        self._half = ((below != above) & ~wide).nonzero()[0]
        self._sign = np.where(below, 1.0, -1.0)[self._half]
        self._end = np.where(below, low, high)[self._half]

    def constrain(self, u: Array) -> Array:
        """The coordinates z."""
        return self.expand(u)[0]

    def expand(self, u: Array) -> tuple[Array, Array, Array]:
        """The coordinates z, with their first and second derivatives in u."""
        z, second = u.copy(), np.zeros(u.shape)
        first = second + 1
        if (half := self._half).size:
            distance = np.exp(self._sign * u.take(half, -1))
            offset = self._sign * distance
            z.T[half], first.T[half], second.T[half] = (self._end + offset).T, distance.T, offset.T
        if (both := self._between).size:
            low, high, logit = self.low[both], self.high[both], u.take(both, -1)
            width, p, q = high - low, expit(logit), expit(-logit)
            z[..., both] = np.where(p < q, low + width * p, high - width * q)
            first[..., both] = slope = width * p * q
            second[..., both] = slope * (q - p)
        if (wide := self._wide).size:
            low, high, logit = self.low[wide], self.high[wide], u.take(wide, -1)
            ahead, behind = np.where(logit > 0, high, low), np.where(logit > 0, low, high)
            near, far, decay = 1 / ahead, -1 / behind, np.exp(-np.abs(logit))
            divisor = near + far * decay
            from_zero = -np.expm1(-np.abs(logit)) / divisor
            share_left = decay / divisor * (near + far)
            z[..., wide] = np.where(share_left < 0.5, ahead - ahead * share_left, from_zero)
            first[..., wide] = slope = share_left / np.abs(divisor)
            second[..., wide] = slope * (far * decay - near) / np.abs(divisor)
        return z, first, second

    def unconstrain(self, z: Array) -> Array:
        """The inverse of `constrain`, with a coordinate on or beyond an end moved inside."""
        u = z.copy()
        if (half := self._half).size:
            gap = self._sign * (z.take(half, -1) - self._end)
            if not gap.min(initial=1) > 0:
                least = _INSET * (abs(self._end) + (self._end == 0))
                gap = np.where(gap > 0, gap, np.maximum(-gap, least))
            u[..., half] = self._sign * np.log(gap)
        if (both := self._between).size:
            low, high, within = self.low[both], self.high[both], z.take(both, -1)
            gaps, width = np.array([within - low, high - within]), high - low
            logs = np.log(np.where(gaps > 0, np.minimum(gaps, width), _INSET * width))
            u[..., both] = logs[0] - logs[1]
        if (wide := self._wide).size:
            shares = np.array([z.take(wide, -1) / end[wide] for end in (self.low, self.high)])
            logs = np.log1p(-np.where(shares < 1, shares, 1 - _INSET))
            u[..., wide] = logs[0] - logs[1]
        return u

    def log_step(self, move: Array, among: Array | slice = slice(None)) -> Array:
        """The most that a move, `among` some coordinates, changes any logarithm or logit."""
        longest: Array = np.maximum.reduce(abs(move), -1, initial=0, where=self.is_bounded[among])
        return longest
