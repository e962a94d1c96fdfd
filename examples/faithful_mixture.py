"""Old Faithful's waits are short or long: fit a mixture of two Normals, and classify them."""

from common import frame, save

import probgraph as pg
from probgraph import distributions as dist


def main():
    waiting = frame("faithful")["waiting"].rename("wait, minutes")
    # The instance says what is mixed. Its values matter little: fit tries other starts too.
    model = dist.MixtureSameFamily(
        dist.Categorical(probs=[0.5, 0.5]), dist.Normal(loc=[50.0, 90.0], scale=[10.0, 10.0])
    )
    result = pg.fit(model, waiting)
    print(result)
    print(f"AIC {result.aic:.1f}, against {pg.fit(dist.Normal, waiting).aic:.1f} for one Normal")

    short = result.distribution.posterior_probs(65.0)[0]
    print(f"A wait of 65 minutes is a short one with probability {short:.2f}.")
    save(result.plot(kind="components"), "faithful_mixture")


if __name__ == "__main__":
    main()
