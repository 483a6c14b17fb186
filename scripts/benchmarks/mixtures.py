"""The CSFM's 100 mixtures on full MNIST: 14 components, 32 features, about 6,000 samples each, 30 iterations of EM.

That is about as many as they take to converge. Both fit standardised float32 features under the same floor,
each from its own k-means start. They take turns, one network's ten mixtures at a time.
"""

import warnings
from collections import Counter

from sklearn.mixture import GaussianMixture

from beliefnets.models.mixtures.mixture import GaussianMixtures
from benchmarks.measuring import heading, products, row, timed, working_memory
from benchmarks.trained import SIZES, pbn

COMPONENTS, FLOOR, STEPS = 14, 0.25, 30


def theirs(samples, device):
    mixture = GaussianMixture(COMPONENTS, reg_covar=FLOOR**2, tol=0, max_iter=STEPS, random_state=0)
    arrays = [z.cpu().numpy() for z in samples]
    return lambda: sum(mixture.fit(z).lower_bound_ for z in arrays)


def ours(samples, device):
    def fit():
        mixtures = GaussianMixtures(len(samples), COMPONENTS, samples[0].shape[1]).to(device)
        mixtures.fit(samples, FLOOR, tolerance=0, max_steps=STEPS)
        return mixtures

    return fit


def limit(samples, device):
    """As many multiplications as EM's products with the packed second moments take, in a large square product."""
    packed = (samples[0].shape[1] + 1) * (samples[0].shape[1] + 2) // 2
    square = products([(1000, 1000, 1000)], device)
    return lambda: [square() for _ in range(round(2 * STEPS * COMPONENTS * packed * sum(map(len, samples)) / 1000**3))]


def run(device, repeats):
    (model, splits), seconds, likelihood = pbn(SIZES[1]), Counter(), Counter()
    contenders = {
        "scikit-learn": theirs,
        "Ours": ours,
        "Its multiplications, at the full rate of a matrix product": limit,
    }
    x = model(splits.train.x)[0]
    with warnings.catch_warnings(action="ignore"):
        for network in model.model.networks:
            features = network.encode(x).detach().to(device)
            samples = [features[splits.train.y == label] for label in range(len(splits.classes))]
            samples, values = [(z - z.mean(0)) / z.std(0, correction=0) for z in samples], {}
            for name, prepare in contenders.items():
                time, values[name] = timed(prepare(samples, device), device)
                seconds[name] += time
            likelihood["scikit-learn"] += values["scikit-learn"]
            likelihood["Ours"] += sum(float(values["Ours"].log_prob(z)[:, k].mean()) for k, z in enumerate(samples))
        heading("Fit", "Seconds", "Times as fast", "Log-likelihood, nats a sample", "Working MB")
        for name, prepare in contenders.items():
            fit = (
                f"{likelihood[name] / len(splits.classes) ** 2:.2f}",
                working_memory(prepare(samples[:2], device), device),
            )
            speed = f"{seconds[name]:.1f}", f"{seconds['scikit-learn'] / seconds[name]:.1f}"
            row(name, *speed, *(fit if name in likelihood else ("", "")))
