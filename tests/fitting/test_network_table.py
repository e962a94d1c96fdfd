import numpy as np
import pytest

import probgraph as pg
from probgraph import bijectors as bij
from probgraph import distributions as dist


@pytest.mark.parametrize("hidden", [(), (8,)])
def test_many_network_weights_are_counted_and_a_few_are_listed(hidden):
    layer = bij.MaskedAutoregressiveFlow(bij.AutoregressiveNetwork(2, hidden, seed=0))
    flow = dist.TransformedDistribution(dist.MultivariateNormalDiag(np.zeros(2)), layer)
    result = pg.fit(flow, flow.sample(40, seed=0), method=pg.Minibatch(batch_size=20, epochs=1))
    for text in (repr(result), result._repr_html_()):
        assert "distribution.loc[1]" in text
        assert ("Not shown: 36 network weights and biases" in text) == bool(hidden)
        assert ("biases[0]" in text) != bool(hidden)
