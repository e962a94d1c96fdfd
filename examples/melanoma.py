"""Men's deaths from melanoma in 354 European counties: counts with a hurdle and an exposure."""

from common import frame, save

import probgraph as pg
from probgraph import distributions as dist


def main():
    counties = frame("melanoma")
    # The number expected from a county's population is its exposure.
    mean = "uvb + I(uvb ** 2) + offset(np.log(expected))"
    hurdle = dist.Hurdle.of(dist.NegativeBinomial)
    models = {
        "Poisson": pg.Regression(dist.Poisson, rate=mean),
        "negative binomial": pg.Regression(dist.NegativeBinomial, mean=mean),
        "hurdle": pg.Regression(hurdle, mean=mean, zero="np.log(expected)"),
    }
    ranking = pg.compare(models, counties["deaths"], covariates=counties)
    print(ranking, end="\n\n")
    result = ranking["hurdle"].result
    print(result.robust(cluster=counties["region"]).summary(exp=True))
    save(result.plot(kind="effects"), "melanoma")


if __name__ == "__main__":
    main()
