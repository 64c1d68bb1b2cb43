"""The bnlearn repository's networks (Scutari), and files from JavaBayes and aGrUM."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastprob.networks import BayesianNetwork, read_bif

SIZES = {
    "asia": (8, 8),
    "cancer": (5, 4),
    "child": (20, 25),
    "insurance": (27, 52),
    "alarm": (37, 46),
    "hailfinder": (56, 66),
    "hepar2": (70, 123),
    "win95pts": (76, 112),
    "munin1": (186, 273),
    "andes": (223, 338),
    "pigs": (441, 592),
    "dialects/agrum_pigs_commented": (441, 592),
    "dialects/javabayes_car_starts": (18, 17),
}


@pytest.fixture
def path_of(data_folder):
    return lambda name: str(data_folder / "networks" / f"{name}.bif")


def import_peer(name):
    with warnings.catch_warnings(action="ignore"):
        return pytest.importorskip(name)


@pytest.mark.parametrize("name", SIZES)
def test_every_network_answers(path_of, name, tmp_path):
    network = read_bif(path_of(name))
    assert (len(network.states), sum(map(len, network.parents.values()))) == SIZES[name]
    evidence = network.sample(1, 0).iloc[0, ::4]
    marginals = network.marginals(evidence)
    for target in list(network.states)[1::20]:
        assert_allclose(network.query(target, evidence), marginals[target], atol=1e-13)
    network.write_bif(tmp_path / "copy.bif")
    again = read_bif(tmp_path / "copy.bif")
    for variable in network.states:
        assert_array_equal(again.table(variable), network.table(variable))


@pytest.mark.parametrize(
    "name", ["asia", "dialects/agrum_asia_default", "dialects/agrum_asia_table"]
)
def test_chest_clinic(path_of, name):
    yes = sorted(marginal.values[0] for marginal in read_bif(path_of(name)).marginals().values())
    assert_allclose(yes, [0.01, 0.0104, 0.055, 0.064828, 0.11029004, 0.4359706, 0.45, 0.5])


def test_dog_problem(path_of):
    network = read_bif(path_of("dialects/javabayes_dog_problem"))
    answer = network.query("family_out", {"light_on": "true", "hear_bark": "false"})
    assert answer["true"] == pytest.approx(0.50055173, abs=5e-9)


@pytest.mark.parametrize("name", ["insurance", "alarm", "hailfinder", "hepar2", "andes", "pigs"])
def test_random_queries_agree_with_pyagrum(path_of, name):
    gum = import_peer("pyagrum")
    network, theirs = read_bif(path_of(name)), gum.loadBN(path_of(name))
    rng = np.random.default_rng(0)
    for row in network.sample(2, 0).to_dict("records"):
        evidence = {variable: state for variable, state in row.items() if rng.random() < 0.25}
        engine = gum.LazyPropagation(theirs)
        engine.setEvidence(evidence)
        for variable, marginal in network.marginals(evidence).items():
            assert_allclose(marginal, engine.posterior(variable).toarray(), rtol=0, atol=1e-6)


def test_pgmpy_reads_what_we_write(path_of, tmp_path):
    reader = import_peer("pgmpy.readwrite").BIFReader
    spaced = BayesianNetwork(
        {"Rain today": ["very light", "a, b", "下雨"], "Wet grass": [0, 1]},
        {"Wet grass": "Rain today"},
        {"Rain today": [0.2, 0.3, 0.5], "Wet grass": [[1e-20, 1], [0.5, 0.5], [0.25, 0.75]]},
    )
    for network in read_bif(path_of("child")), spaced:
        network.write_bif(tmp_path / "ours.bif")
        model = reader(string=(tmp_path / "ours.bif").read_text("utf-8")).get_model()
        for name, parents in network.parents.items():
            table = model.get_cpds(name.replace("Rain today", r"Rain\u0020today"))
            assert [v.replace(r"\u0020", " ") for v in table.variables] == [name, *parents]
            assert_array_equal(np.moveaxis(table.values, 0, -1), network.table(name))
