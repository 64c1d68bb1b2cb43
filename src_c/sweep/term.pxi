# The interface between the sweep and a block of columns.

cdef class Term:
    """One block's coefficients: how it scores a tile, and what statistics it keeps.

    Threads share a term, so its `nogil` methods write only to their arguments. `scratch` and
    `statistics` start on a cache line. Scratch starts undefined, and keeps what `score` left in
    it for `accumulate`. Statistics of different rows merge by addition.
    """

    cdef Py_ssize_t prepare(self, Source source, bint scoring) except -1:
        """Refuse a source that does not fit, and return the doubles of scratch needed."""
        raise NotImplementedError

    cdef double cycles_per_row(self, Source source, bint scoring) noexcept:
        """A rough cost, from shapes alone, by which work is cut into blocks."""
        return 0

    cdef Py_ssize_t n_statistics(self, bint hard) noexcept:
        return 0

    cdef object unpack(self, cnp.ndarray statistics, bint hard):
        """The statistics as one array with components first, free of any vector padding."""
        raise NotImplementedError

    cdef bint score(self, Source source, Tile* tile, double* scratch) noexcept nogil:
        """Add to the tile's scores and row constants. Return False on finding a bad cell."""
        return False

    cdef void accumulate(
        self, Source source, Tile* tile, double* scratch, double* statistics
    ) noexcept nogil:
        """Add each row to every component, weighted by what is now in the tile's scores."""

    cdef bint accumulate_assigned(
        self, Source source, Tile* tile, double* scratch, double* statistics
    ) noexcept nogil:
        """Add each row to its one component. `score` may not have run. False on a bad cell."""
        return False
