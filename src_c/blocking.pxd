# Cutting loops into register blocks, and fetching the next tile while they run.

from simd cimport prefetch


cdef struct Upcoming:
    # Memory that the next tile will read.
    const char* next
    const char* end


cdef inline void fetch_upcoming(Upcoming* upcoming, Py_ssize_t n_lines) noexcept nogil:
    cdef Py_ssize_t _
    for _ in range(n_lines):
        if upcoming.next < upcoming.end:
            prefetch(upcoming.next)
            upcoming.next += 64


cdef inline Py_ssize_t even_share(Py_ssize_t remaining, Py_ssize_t most) noexcept nogil:
    """The next block's size, when `remaining` is cut evenly into blocks of at most `most`."""
    cdef Py_ssize_t n_blocks = (remaining + most - 1) // most
    return (remaining + n_blocks - 1) // n_blocks
