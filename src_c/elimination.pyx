"""Variable elimination on discrete Bayesian networks: plan a query once, then run it on rows.

Variables are numbered from 0. All conditional tables lie end to end in one array, each in C order
with the variable's own states last.
"""

cimport cython
cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.math cimport INFINITY, exp, frexp, ldexp, log
from libc.stdint cimport int32_t, uint64_t
from libc.string cimport memset
from libcpp.algorithm cimport lower_bound, sort
from libcpp.queue cimport priority_queue
from libcpp.utility cimport pair
from libcpp.vector cimport vector
from numpy.random cimport bitgen_t

from arrays cimport checked_data, read_doubles, read_indices, write_doubles
from simd cimport LANES, any_lane, load, maximum, select, splat, store, vec

import numpy as np

cnp.import_array()

include "elimination/ordering.pxi"
include "elimination/planning.pxi"
include "elimination/layout.pxi"
include "elimination/forward.pxi"
include "elimination/backward.pxi"
include "elimination/tracing.pxi"
include "elimination/tables.pxi"


@cython.final
cdef class Plan:
    """The steps that answer one shape of query, whatever the tables and the observed states.

    Variable v has `n_states[v]` states and the parents ``parents[starts[v]:starts[v + 1]]``.
    `roles` holds a Role for each variable. A table marked in `droppable` is left out unless it
    is connected to a target. The more rows are expected, the longer the search for an order.
    Only a `backward` plan keeps every table, as counts and traces need.

    `n_entries` is the size of one row's workspace, `work` its number of products, and `largest`
    the size of its largest table. If `hopeless`, the search gave up, and these are lower bounds.
    """

    cdef Program program
    cdef readonly double n_entries, work, largest
    cdef readonly bint hopeless, backward
    cdef Planner planner

    def __init__(
        self, cnp.ndarray n_states not None, cnp.ndarray starts, cnp.ndarray parents,
        bytes roles not None, tuple targets not None, bytes droppable, double n_rows,
        bint backward,
    ):
        self.backward = backward
        cdef Planner planner = Planner(n_states, starts, parents, roles, targets)
        planner.choose_factors(droppable)
        self.hopeless = not planner.choose_order(n_rows)
        if self.hopeless:
            self.n_entries = self.work = self.largest = MAX_TABLE
            return
        planner.choose_steps()
        place_steps(planner, backward)
        self.n_entries, self.work, self.largest = planner.n_entries, planner.work, planner.largest
        self.hopeless = self.n_entries > MAX_TABLE
        self.planner = planner

    cdef object prepare(
        self, Pass* run, cnp.ndarray tables, cnp.ndarray likelihoods, cnp.ndarray codes,
        Py_ssize_t start, Py_ssize_t stop, Py_ssize_t width, bint with_beliefs,
    ):
        """Check the inputs, and point `run` at them and at the workspace, which is returned."""
        cdef Program* program = &self.program
        cdef Py_ssize_t column, row
        cdef int32_t least, most
        if self.hopeless or (self.planner is None and program.steps.empty()):
            raise ValueError("this plan cannot be run")
        if self.planner is not None:  # Not before now, when the caller has accepted the size.
            write_program(self.planner, program)
            self.planner = None
        if codes is None or codes.ndim != 2 or not 0 <= start <= stop <= codes.shape[1]:
            raise ValueError("a kernel was given an array of the wrong type, layout or size")
        run.program = program
        run.n_rows = codes.shape[1]
        run.tables = read_doubles(tables, program.n_parameters)
        run.likelihoods = read_doubles(likelihoods, program.n_likelihoods)
        run.codes = <const int32_t*>checked_data(
            codes, cnp.NPY_INT32, program.code_ranges.size() * run.n_rows, False
        )
        for column in range(<Py_ssize_t>program.code_ranges.size()):
            least = most = 0
            for row in range(column * run.n_rows + start, column * run.n_rows + stop):
                least, most = min(least, run.codes[row]), max(most, run.codes[row])
            if (
                least < program.code_ranges[column].start
                or most >= program.code_ranges[column].stop
            ):
                raise ValueError("a kernel was given a state that is out of range")

        cdef Py_ssize_t size = <Py_ssize_t>self.n_entries * width
        workspace = np.empty(size * (1 + with_beliefs) + program.steps[0].size + TILE)
        cdef size_t address = <size_t>write_doubles(workspace, size)
        run.values = <double*>((address + 63) // 64 * 64)
        run.beliefs = run.values + size
        run.terms = run.values + size * (1 + with_beliefs)
        run.posteriors = run.counts = NULL
        run.weights = NULL
        return workspace

    def run(
        self, cnp.ndarray tables, cnp.ndarray likelihoods, cnp.ndarray codes,
        Py_ssize_t start, Py_ssize_t stop, bint tiled, cnp.ndarray log_totals,
        cnp.ndarray posteriors=None, cnp.ndarray counts=None, cnp.ndarray weights=None,
    ):
        """Answer rows `start` to `stop`; `tiled` takes TILE_ROWS at once, in as much more memory.

        `codes` has a line for each OBSERVED or PARTIAL variable, in order, and a column for each
        row. `likelihoods` holds those of the SOFT variables, end to end. Each row's log P(evidence)
        goes to `log_totals`, and its targets' joint posterior to `posteriors`. The posterior of
        each table entry, times the row's weight, is added to `counts`.
        """
        if counts is not None and not self.backward:
            raise ValueError("this plan cannot be run backward")
        cdef Pass run
        _workspace = self.prepare(
            &run, tables, likelihoods, codes, start, stop, TILE if tiled else 1, counts is not None
        )
        run.log_totals = write_doubles(log_totals, stop)
        if posteriors is not None:
            run.posteriors = write_doubles(posteriors, stop * self.program.steps.back().size)
        if counts is not None:
            run.counts = write_doubles(counts, self.program.n_parameters)
        if weights is not None:
            run.weights = read_doubles(weights, stop)
        with nogil:
            if tiled:
                answer_tiles(&run, start, stop)
            else:
                answer_rows(&run, start, stop)

    def trace(
        self, cnp.ndarray tables, cnp.ndarray likelihoods, cnp.ndarray codes,
        cnp.ndarray states not None, bit_generator=None,
    ):
        """Fill each column of `states` with a posterior draw or, with no generator, with the mode.

        Only the lines of eliminated variables are written. Returns False if the evidence, which is
        one row, is impossible. The caller holds the generator's lock.
        """
        if not self.backward:
            raise ValueError("this plan cannot be run backward")
        cdef Pass run
        _workspace = self.prepare(&run, tables, likelihoods, codes, 0, 1, 1, False)
        cdef Py_ssize_t draw, n_draws = states.shape[states.ndim - 1] if states.ndim else 0
        cdef int32_t* chosen = <int32_t*>checked_data(
            states, cnp.NPY_INT32, self.program.n_variables * n_draws, True
        )
        cdef bitgen_t* source = NULL
        if bit_generator is not None:
            source = bits_of(bit_generator)
        cdef vector[Py_ssize_t] entries = vector[Py_ssize_t](self.program.steps.size())
        cdef Arithmetic arithmetic = MAXIMA
        with nogil:
            if source == NULL:
                forward_in_logs(&run, 0, MAXIMA)
            else:
                arithmetic = forward_row(&run, 0)
        if run.values[self.program.steps.back().start] == (
            0 if arithmetic == PRODUCTS else -INFINITY
        ):
            return False
        for draw in range(n_draws):
            trace_back(&run, arithmetic, source, entries.data(), chosen + draw, n_draws)
            PyErr_CheckSignals()
        return True


TILE_ROWS = TILE
