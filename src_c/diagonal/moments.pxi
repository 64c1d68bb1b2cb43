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
# A strip of columns is copied out first, so that it stays in the nearest cache for all components.

cdef struct Members:
    Py_ssize_t count
    uint8_t rows[TILE + 8]


cdef inline void list_members(
    Members* members, const double* shares, Py_ssize_t n_padded, double total
) noexcept nogil:
    cdef vec least = splat(total * NEGLIGIBLE)
    cdef uint64_t pattern, rows
    cdef Py_ssize_t row, count = 0
    for row from 0 <= row < n_padded by LANES:
        pattern = lane_bits(load(shares + row) > least)
        rows = SET_LANES[pattern] + <uint64_t>row * 0x0101010101010101ULL
        memcpy(&members.rows[count], &rows, 8)
        count += N_SET_LANES[pattern]
    members.count = count


cdef inline void add_part(double* target, Py_ssize_t count, vec value) noexcept nogil:
    store_part(target, count, load_part(target, count, 0.0) + value)


cdef struct Strip:
    const double* rows          # the tile's, from the strip's first column on
    Py_ssize_t row_step
    Py_ssize_t first, width
    double* copy


cdef inline void sum_strip_as(
    const Gaussians* gaussians, Strip strip, const Tile* tile, const Members* members,
    double* statistics, Py_ssize_t n_vectors, bint gaps,
) noexcept nogil:
    cdef Sums[SUM_VECTORS] sums
    cdef vec[SUM_VECTORS] centres
    cdef Py_ssize_t[SUM_VECTORS] widths
    cdef Py_ssize_t component, member, row, v, n_columns = gaussians.n_columns
    cdef const double* cells
    cdef const double* shares
    cdef double* moments
    cdef vec share
    cdef bint overruns
    for v in range(n_vectors):
        widths[v] = LANES if v + 1 < n_vectors else strip.width - v * LANES
    for row in range(tile.n_rows):
        # Where the next row follows at once, spare lanes may as well hold its cells.
        overruns = strip.row_step == n_columns and row + 1 < tile.n_rows
        for v in range(n_vectors):
            cells = strip.rows + row * strip.row_step + v * LANES
            store(
                strip.copy + (row * n_vectors + v) * LANES,
                load_part(cells, LANES if overruns else widths[v], 0.0),
            )
    for component in range(tile.n_components):
        if members[component].count == 0:
            continue
        cells = gaussians.centres + component * n_columns + strip.first
        for v in range(n_vectors):
            sums[v], centres[v] = no_sums(), load_part(cells + v * LANES, widths[v], 0.0)
        shares = tile.scores + component * STEP
        for member in range(members[component].count):
            row = members[component].rows[member]
            cells, share = strip.copy + row * n_vectors * LANES, splat(shares[row])
            for v in range(n_vectors):
                add_cells(&sums[v], load(cells + v * LANES), centres[v], share, gaps)
        for v in range(n_vectors):
            moments = statistics + component * 3 * n_columns + strip.first + v * LANES
            if gaps:
                add_part(moments, widths[v], sums[v].observed)
            add_part(moments + n_columns, widths[v], sums[v].first)
            add_part(moments + 2 * n_columns, widths[v], sums[v].second)


cdef void sum_strips(
    const Gaussians* gaussians, Strip strip, const Tile* tile, const Members* members,
    double* statistics, bint gaps,
) noexcept nogil:
    cdef Py_ssize_t count
    while strip.first < gaussians.n_columns:
        strip.width = gaussians.n_columns - strip.first
        count = even_share((strip.width + LANES - 1) // LANES, 2 if gaps else SUM_VECTORS)
        strip.width = min(strip.width, count * LANES)
        if gaps and count == 1:
            sum_strip_as(gaussians, strip, tile, members, statistics, 1, True)
        elif gaps:
            sum_strip_as(gaussians, strip, tile, members, statistics, 2, True)
        elif count == 2:
            sum_strip_as(gaussians, strip, tile, members, statistics, 2, False)
        elif count == 3:
            sum_strip_as(gaussians, strip, tile, members, statistics, 3, False)
        else:
            # There are two vectors or more, so an even cut leaves no strip of one.
            sum_strip_as(gaussians, strip, tile, members, statistics, 4, False)
        strip.first += strip.width
        strip.rows += strip.width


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
