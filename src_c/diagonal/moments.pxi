# Moments about the centres. A component's are three lines of n_columns: the weight of the observed
# cells, then the weighted sums of their differences and of the differences' squares. The first
# line is written only where there may be gaps; the weight of other rows is kept as one number.

cdef extern from *:
    """
    #define lane_bits(where) (where).mask()
    """
    uint64_t lane_bits(mask) nogil


cdef enum:
    SUM_VECTORS = 4         # of columns, summed at once

# A tile's shares below this part of their component's total cannot add up to a rounding error.
cdef double NEGLIGIBLE = 2.0 ** -64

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


cdef struct Sums:
    vec observed, first, second


cdef inline Sums no_sums() noexcept nogil:
    cdef Sums sums
    sums.observed = sums.first = sums.second = splat(0.0)
    return sums


cdef inline void add_cells(Sums* sums, vec cells, vec centre, vec share, bint gaps) noexcept nogil:
    cdef vec difference = cells - centre
    if gaps:
        difference = keep(cells == cells, difference)
        sums.observed = sums.observed + keep(cells == cells, share)
    cdef vec weighted = share * difference
    sums.first = sums.first + weighted
    sums.second = fma(weighted, difference, sums.second)


cdef inline double total_share(const double* shares, Py_ssize_t n_padded) noexcept nogil:
    cdef vec left = splat(0.0), right = splat(0.0)
    cdef Py_ssize_t row
    for row from 0 <= row < n_padded by 2 * LANES:
        left, right = left + load(shares + row), right + load(shares + row + LANES)
    return sum_lanes(left + right)


# Few columns: rows in the lanes, and every share counts.

cdef inline void sum_lines_block(
    const double* lines, const double* shares, Py_ssize_t n_padded, const double* centres,
    double* moments, Py_ssize_t n_columns, Py_ssize_t height, bint gaps,
) noexcept nogil:
    cdef Sums[2] left, right
    cdef Py_ssize_t row, j
    cdef const double* cells
    for j in range(height):
        left[j] = right[j] = no_sums()
    for row from 0 <= row < n_padded by 2 * LANES:
        for j in range(height):
            cells = lines + j * STEP + row
            add_cells(&left[j], load(cells), splat(centres[j]), load(shares + row), gaps)
            add_cells(
                &right[j], load(cells + LANES), splat(centres[j]), load(shares + row + LANES), gaps
            )
    for j in range(height):
        if gaps:
            moments[j] += sum_lanes(left[j].observed + right[j].observed)
        moments[n_columns + j] += sum_lanes(left[j].first + right[j].first)
        moments[2 * n_columns + j] += sum_lanes(left[j].second + right[j].second)


cdef void sum_lines(
    const double* lines, const double* shares, Py_ssize_t n_padded, const double* centres,
    double* moments, Py_ssize_t n_columns, bint gaps,
) noexcept nogil:
    cdef Py_ssize_t j = 0
    while j < n_columns:
        if gaps:
            sum_lines_block(lines, shares, n_padded, centres + j, moments + j, n_columns, 1, True)
        elif j + 1 == n_columns:
            sum_lines_block(lines, shares, n_padded, centres + j, moments + j, n_columns, 1, False)
        else:
            sum_lines_block(lines, shares, n_padded, centres + j, moments + j, n_columns, 2, False)
            j, lines = j + 1, lines + STEP
        j, lines = j + 1, lines + STEP


# Many columns: columns in the lanes, and only the rows in which a component has a real share.

cdef struct Members:
    const double* cells
    Py_ssize_t row_step
    const double* shares
    Py_ssize_t count
    uint8_t rows[TILE + 8]


cdef inline void list_members(Members* members, Py_ssize_t n_padded, double total) noexcept nogil:
    cdef vec least = splat(total * NEGLIGIBLE)
    cdef const double* shares = members.shares
    cdef uint64_t pattern, rows
    cdef Py_ssize_t row, count = 0
    for row from 0 <= row < n_padded by LANES:
        pattern = lane_bits(load(shares + row) > least)
        rows = SET_LANES[pattern] + <uint64_t>row * 0x0101010101010101ULL
        memcpy(&members.rows[count], &rows, 8)
        count += N_SET_LANES[pattern]
    members.count = count


cdef inline void add_vector(double* target, vec value) noexcept nogil:
    store(target, load(target) + value)


cdef inline void sum_members_block(
    const Members* members, Py_ssize_t first, const double* centres, double* moments,
    Py_ssize_t n_columns, Py_ssize_t n_vectors, bint gaps,
) noexcept nogil:
    """The last vector backs up to end with the row, and drops the columns that it repeats."""
    cdef Sums[SUM_VECTORS] sums
    cdef Py_ssize_t[SUM_VECTORS] places
    cdef Py_ssize_t member, row, v
    cdef const double* cells
    cdef vec share
    cdef mask is_new
    cdef double[8] lane_numbers = [0, 1, 2, 3, 4, 5, 6, 7]
    for v in range(n_vectors):
        sums[v], places[v] = no_sums(), first + v * LANES
    places[n_vectors - 1] = min(places[n_vectors - 1], n_columns - LANES)
    for member in range(members.count):
        row = members.rows[member]
        cells, share = members.cells + row * members.row_step, splat(members.shares[row])
        for v in range(n_vectors):
            add_cells(&sums[v], load(cells + places[v]), load(centres + places[v]), share, gaps)
    for v in range(n_vectors):
        is_new = load(lane_numbers) >= splat(<double>(first + v * LANES - places[v]))
        if gaps:
            add_vector(moments + places[v], keep(is_new, sums[v].observed))
        add_vector(moments + n_columns + places[v], keep(is_new, sums[v].first))
        add_vector(moments + 2 * n_columns + places[v], keep(is_new, sums[v].second))


cdef void sum_members(
    const Members* members, const double* centres, double* moments, Py_ssize_t n_columns, bint gaps
) noexcept nogil:
    cdef Py_ssize_t first = 0, count
    while first < n_columns:
        count = min((n_columns - first + LANES - 1) // LANES, <Py_ssize_t>SUM_VECTORS)
        if gaps and count == 1:
            sum_members_block(members, first, centres, moments, n_columns, 1, True)
        elif gaps:
            count = 2
            sum_members_block(members, first, centres, moments, n_columns, 2, True)
        elif count == 1:
            sum_members_block(members, first, centres, moments, n_columns, 1, False)
        elif count == 2:
            sum_members_block(members, first, centres, moments, n_columns, 2, False)
        elif count == 3:
            sum_members_block(members, first, centres, moments, n_columns, 3, False)
        else:
            sum_members_block(members, first, centres, moments, n_columns, 4, False)
        first += count * LANES


# Hard assignment: one row to one component.

cdef inline void add_row(
    const double* cells, double weight, const double* centres, double* moments,
    Py_ssize_t n_columns, bint gaps, bint squares,
) noexcept nogil:
    cdef Py_ssize_t column, lane, whole = n_columns - n_columns % LANES
    cdef double* firsts = moments + n_columns
    cdef double* seconds = firsts + n_columns
    cdef double difference
    cdef Sums sums = no_sums()
    for column from 0 <= column < whole by LANES:
        sums.first = load(firsts + column)
        if gaps:
            sums.observed = load(moments + column)
        if squares:
            sums.second = load(seconds + column)
        add_cells(&sums, load(cells + column), load(centres + column), splat(weight), gaps)
        store(firsts + column, sums.first)
        if gaps:
            store(moments + column, sums.observed)
        if squares:
            store(seconds + column, sums.second)
    for lane in range(n_columns % LANES):
        column = whole + lane
        if gaps:
            if cells[column] != cells[column]:
                continue
            moments[column] += weight
        difference = cells[column] - centres[column]
        firsts[column] += weight * difference
        if squares:
            seconds[column] += weight * difference * difference
