"""A probability in all the forms that formulas need."""

from typing import NamedTuple, Self

from probgraph import ops
from probgraph.graph import Tensor, Value


class Chance(NamedTuple):
    """p, q = 1 - p and their logarithms, each right to the last digits however extreme p is."""

    p: Value
    q: Value
    log_p: Value
    log_q: Value
    logit: Value

    @classmethod
    def of(cls, probs: Value | None = None, logits: Value | None = None) -> Self:
        """From a probability or, failing that, from its logit."""
        if isinstance(probs, Tensor) and probs.op is ops.sigmoid:
            # The graph still has the logit, which keeps 1 - p when p has rounded to 1.
            return cls.of(logits=probs.inputs[0])
        if probs is not None:
            log_p, log_q = ops.log(probs), ops.log1p(-probs)
            return cls(probs, 1 - probs, log_p, log_q, log_p - log_q)
        if logits is None:
            raise TypeError("A chance needs probs or logits.")
        p, q = ops.sigmoid(logits), ops.sigmoid(-logits)
        return cls(p, q, ops.log_sigmoid(logits), ops.log_sigmoid(-logits), logits)

    @classmethod
    def from_odds(cls, odds: Value, logit: Value) -> Self:
        """From p / q, and its logarithm, which alone would blur p by an ulp of itself."""
        p, q = 1 / (1 + 1 / odds), 1 / (1 + odds)
        return cls(p, q, ops.log_sigmoid(logit), ops.log_sigmoid(-logit), logit)

    def opposite(self) -> Self:
        """The chance of the other outcome."""
        return type(self)(self.q, self.p, self.log_q, self.log_p, -self.logit)

    def entropy(self) -> Value:
        """The entropy of one trial."""
        return -ops.chain(self.p, self.log_p) - ops.chain(self.q, self.log_q)
