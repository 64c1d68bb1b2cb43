"""Plain NumPy versions of fastprob's computations, under the same names.

They are written to be read, and the tests and benchmarks hold the kernels against them. They
import nothing else of fastprob, and fastprob never falls back on them.
"""
