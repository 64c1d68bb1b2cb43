"""Write a small diagnostic network, question it, and learn it back from incomplete records.

The numbers are made up. Needs pandas.
"""

import numpy as np

from fastprob.networks import BayesianNetwork

network = BayesianNetwork(
    states={
        "Battery": ["charged", "flat"],
        "Tank": ["full", "empty"],
        "Lights": ["on", "off"],
        "Engine": ["starts", "silent"],
    },
    parents={"Lights": ["Battery"], "Engine": ["Battery", "Tank"]},
    tables={
        "Battery": [0.9, 0.1],
        "Tank": [0.8, 0.2],
        "Lights": {"charged": [0.98, 0.02], "flat": [0.1, 0.9]},
        "Engine": {
            ("charged", "full"): [0.99, 0.01],
            ("charged", "empty"): [0.0, 1.0],
            ("flat", "full"): [0.05, 0.95],
            ("flat", "empty"): [0.0, 1.0],
        },
    },
)

print("The engine is silent.", network.query("Tank", {"Engine": "silent"}), sep="\n")
symptoms = {"Engine": "silent", "Lights": "off"}
print("\nThe lights are off too, which explains it.", network.query("Tank", symptoms), sep="\n")
print("\nMost probable:", network.most_probable(symptoms))

records = network.sample(20_000, seed=0)
records = records.mask(np.random.default_rng(0).random(records.shape) < 0.3)
learnt = BayesianNetwork(network.states, network.parents).fit(records)
print("\nLearnt with 30% of the cells empty:", learnt.table("Lights"), sep="\n")

cars = records.drop(columns="Battery")
p_flat = learnt.query_batch("Battery", cars)[:, 1]
print(f"\nThe battery is more likely flat than not in {(p_flat > 0.5).sum()} of {len(cars)} cars.")
