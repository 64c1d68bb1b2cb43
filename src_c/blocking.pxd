# Cutting loops into register blocks and vectors, and fetching the next tile while they run.

from simd cimport LANES, load, prefetch, store, vec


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


cdef inline vec load_part(const double* source, Py_ssize_t count, double filler) noexcept nogil:
    """A vector, of which no more than `count` lanes are read. The rest hold `filler`."""
    cdef double[8] lanes
    cdef Py_ssize_t lane
    if count >= LANES:
        return load(source)
    for lane in range(LANES):
        lanes[lane] = source[lane] if lane < count else filler
    return load(lanes)


cdef inline void store_part(double* target, Py_ssize_t count, vec value) noexcept nogil:
    """Write no more than `count` lanes."""
    cdef double[8] lanes
    cdef Py_ssize_t lane
    if count >= LANES:
        store(target, value)
        return
    store(lanes, value)
    for lane in range(LANES):
        if lane < count:
            target[lane] = lanes[lane]


cdef inline void add_to(double* target, vec value) noexcept nogil:
    store(target, load(target) + value)


cdef inline void add_part(double* target, Py_ssize_t count, vec value) noexcept nogil:
    store_part(target, count, load_part(target, count, 0.0) + value)
