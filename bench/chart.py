"""Draw the README's chart from the first table in docs/performance.md: python bench/chart.py"""

from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).parent.parent / "docs"
# The start of a row's job, and its label in the chart.
HEADLINES = {
    "logsumexp, 10M |": "logsumexp, 10M",
    "softmax, 10k x 1k": "softmax, 10k x 1k",
    "`em`, an iteration, 1M trials |": "two coins by EM, 1M trials",
    "Gaussian EM, an iteration, 500,000 x 2, K 4, full, overlapping": "Gaussian EM, 500k x 2",
    "Gaussian EM, an iteration, 200,000 x 16, K 16, full, overlapping": "Gaussian EM, 200k x 16",
    "variational Gaussian, an iteration, 200,000 x 16": "variational Gaussian, 200k x 16",
    "latent classes, an iteration, 100k x 20": "latent classes, 100k x 20",
    "GaussianNB fit, 500k x 32, 10 classes": "GaussianNB fit, 500k x 32",
    "GaussianNB predict_proba, one row": "GaussianNB, one row",
    "MultinomialNB fit, CSR": "MultinomialNB fit, 8M entries",
    "ELBO and gradient, bernoulli, 100,000": "logistic ELBO and gradient",
    "vi.fit, whole, wells": "logistic posterior, whole fit",
    "all marginals, alarm": "network marginals, alarm",
}


def measured(job):
    """The fastest peer's name, and the ratio to it."""
    lines = (DOCS / "performance.md").read_text("utf-8").splitlines()
    cells = next(line for line in lines if line.startswith(f"| {job}")).split(" | ")
    return cells[2].split(", ")[0].rsplit(" ", 1)[0], float(cells[3].removesuffix("x"))


peers, ratios = zip(*map(measured, HEADLINES), strict=True)
figure, axes = plt.subplots(figsize=(8, 4), layout="constrained")
bars = axes.barh(list(HEADLINES.values()), [r - 1 for r in ratios], 0.7, 1, color="#0072b2")
labels = [f"{r:.{int(r < 10)}f}x {peer}" for peer, r in zip(peers, ratios, strict=True)]
axes.bar_label(bars, labels, padding=4)
axes.set(xscale="log", xlim=(1, 5 * max(ratios)), xlabel="times faster than the fastest peer")
axes.set_xticks([1, 2, 5, 10, 20, 50, 100], ["1", "2", "5", "10", "20", "50", "100"])
axes.minorticks_off()
axes.invert_yaxis()
axes.tick_params(axis="y", length=0)
axes.spines[["top", "right"]].set_visible(False)
figure.savefig(DOCS / "images" / "ratios.png", dpi=110)
