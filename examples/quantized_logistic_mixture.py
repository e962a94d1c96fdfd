"""Model 8-bit pixel values, with clipped shadows and highlights, as a quantized mixture.

Each value from 0 to 255 gets the mass of its cell under a mixture of Logistics, and the two ends
gather the tails. The pixels are simulated, so the estimates can be compared with the truth.
"""

import matplotlib.pyplot as plt
import numpy as np
from common import save

import probgraph as pg
from probgraph import distributions as dist


def pixel_law(weights, loc, scale):
    mixture = dist.MixtureSameFamily(dist.Categorical(probs=weights), dist.Logistic(loc, scale))
    return dist.QuantizedDistribution(mixture, low=0, high=255)


def main():
    truth = pixel_law([0.3, 0.5, 0.2], loc=[25.0, 130.0, 235.0], scale=[10.0, 18.0, 9.0])
    pixels = truth.sample(50_000, seed=0)
    result = pg.fit(pixel_law([1 / 3] * 3, loc=[64.0, 128.0, 192.0], scale=[30.0] * 3), pixels)
    print(result)
    print("Simulated from", truth)
    print(f"{-result.log_likelihood / pixels.size / np.log(2):.3f} bits per pixel, against 8 raw")

    values = np.arange(256)
    shares = np.bincount(pixels.astype(int), minlength=256) / pixels.size
    figure, axes = plt.subplots(figsize=(8, 4), layout="constrained")
    axes.bar(values, shares, width=1, color="0.8", label="simulated pixels")
    axes.plot(values, result.distribution.prob(values), ".", markersize=4, label="fitted mass")
    axes.set(title="A quantized mixture of three Logistics", xlabel="value", ylabel="probability")
    axes.legend(loc="upper center")
    save(figure, "quantized_logistic_mixture")


if __name__ == "__main__":
    main()
