"""Infections in 200 wards: a count regression with exposures and varying intercepts."""

import numpy as np

from fastprob import vi

rng = np.random.default_rng(0)
ward = rng.integers(0, 200, 2000)
patient_days = rng.uniform(50, 500, len(ward))
X = {"hand_washing": rng.uniform(0, 1, len(ward)), "year": rng.integers(2015, 2025, len(ward))}
log_rate = -4 - 0.8 * X["hand_washing"] - 0.03 * (X["year"] - 2020) + rng.normal(0, 0.5, 200)[ward]
infections = rng.poisson(patient_days * np.exp(log_rate))

posteriors = {
    name: vi.fit(
        vi.GLM(X, infections, "poisson", offset=np.log(patient_days), groups=groups), seed=0
    )
    for name, groups in [("pooled", None), ("by ward", ward)]
}
for name, posterior in posteriors.items():
    print(f"{name}: log-evidence {posterior.log_evidence:.1f}, reliable {posterior.reliable}")

best = posteriors["by ward"]
print(*best.summary().splitlines()[:7], "...", sep="\n")
new_ward = {"hand_washing": [0.2, 0.9], "year": [2025, 2025]}
print("per 1,000 patient-days in a new ward:", best.predict(new_ward, offset=np.log(1000)).round(1))
