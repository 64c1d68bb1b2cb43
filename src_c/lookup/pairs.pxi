# Adding a row's shares to the counts takes a store for each cell, and stores are what a pass waits
# for. So neighbouring columns of few levels are counted together, in a table of both their codes.

cdef enum:
    MOST_PAIR_ENTRIES = 3072    # doubles in all those tables, which must stay in the nearest cache


@cython.final
@cython.internal
cdef class Pairs:
    """The first `count` pairs of columns. Their tables follow the columns' own, up to `end`."""

    cdef Slots slots
    cdef Py_ssize_t count, end
    cdef cnp.ndarray memory
    # A pair's place is factor * first place + second place + offset, modulo 2^32.
    cdef uint32_t* factors
    cdef uint32_t* offsets

    def __cinit__(self, Slots slots not None):
        cdef Py_ssize_t most = slots.n_columns // 2, step = slots.slot_size, first, size
        cdef Py_ssize_t start = slots.n_slots * step
        self.slots, self.end, self.memory = slots, start, aligned_doubles(most + 1, False)
        self.factors = <uint32_t*>write_doubles(self.memory, most)
        self.offsets = self.factors + most
        for first in range(0, 2 * most if start <= INT32_MAX else 0, 2):
            size = <Py_ssize_t>(slots.sizes[first] + 1) * (slots.sizes[first + 1] + 1)
            if size > (start + MOST_PAIR_ENTRIES - self.end) // step:
                break
            self.factors[self.count] = slots.sizes[first + 1] + 1
            self.offsets[self.count] = <uint32_t>(self.end - step * (
                <Py_ssize_t>slots.starts[first] * self.factors[self.count] + slots.starts[first + 1]
            ))
            self.count += 1
            self.end += size * step

    cdef void fold(self, double* counts) noexcept nogil:
        """Add the margins of the pairs' tables to their columns' own."""
        cdef Py_ssize_t step = self.slots.slot_size, column, first, second, k
        cdef const uint32_t* sizes = self.slots.sizes
        cdef const uint32_t* starts = self.slots.starts
        cdef const double* both = counts + self.slots.n_slots * step
        cdef double* left
        cdef double* right
        for column in range(0, 2 * self.count, 2):
            for first in range(starts[column], starts[column] + sizes[column] + 1):
                for second in range(starts[column + 1], starts[column + 1] + sizes[column + 1] + 1):
                    left, right = counts + first * step, counts + second * step
                    for k from 0 <= k < step by LANES:
                        store(left + k, load(left + k) + load(both + k))
                        store(right + k, load(right + k) + load(both + k))
                    both += step
