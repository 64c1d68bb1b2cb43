"""Conditional probability over many variables: joint tables and Bayesian networks."""

from ._limits import TooLargeError
from ._network import BayesianNetwork, read_bif
from ._table import ConditionalTable, JointTable

__all__ = ["BayesianNetwork", "ConditionalTable", "JointTable", "TooLargeError", "read_bif"]
