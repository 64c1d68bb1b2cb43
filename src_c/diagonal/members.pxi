# The rows of a tile in which a component has a real share. The quadratic term lists them too.

cdef extern from *:
    """
    #define lane_bits(where) (where).mask()
    """
    uint64_t lane_bits(mask) nogil


# A row may be left out of a component's sums if its share is this small beside the largest so far.
cdef double NEGLIGIBLE = 1e-14

# For each pattern of lanes: those that are set, a byte each, and their number.
cdef uint64_t[256] SET_LANES
cdef uint8_t[256] N_SET_LANES


cdef void tabulate_lanes() noexcept:
    cdef int pattern, lane
    for pattern in range(256):
        for lane in range(8):
            if pattern >> lane & 1:
                (<uint8_t*>&SET_LANES[pattern])[N_SET_LANES[pattern]] = lane
                N_SET_LANES[pattern] += 1


tabulate_lanes()


cdef struct Members:
    Py_ssize_t count
    uint8_t rows[TILE + 8]


cdef inline double note_shares(
    const double* shares, Py_ssize_t n_padded, double* largest
) noexcept nogil:
    """Raise `largest` to the largest of the shares, and return their total."""
    cdef vec left, right, total = splat(0.0), top = splat(largest[0])
    cdef Py_ssize_t row
    for row from 0 <= row < n_padded by 2 * LANES:
        left, right = load(shares + row), load(shares + row + LANES)
        total, top = total + (left + right), maximum(top, maximum(left, right))
    largest[0] = max_lane(top)
    return sum_lanes(total)


cdef inline void list_members(
    Members* members, const double* shares, Py_ssize_t n_padded, double least
) noexcept nogil:
    cdef uint64_t pattern, rows
    cdef Py_ssize_t row, count = 0
    for row from 0 <= row < n_padded by LANES:
        pattern = lane_bits(load(shares + row) > splat(least))
        rows = SET_LANES[pattern] + <uint64_t>row * 0x0101010101010101ULL
        memcpy(&members.rows[count], &rows, 8)
        count += N_SET_LANES[pattern]
    members.count = count
