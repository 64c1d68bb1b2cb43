# Moments about the centres. A component's are three lines of n_columns: the weight of the observed
# cells, then the weighted sums of their differences and of the differences' squares. The first
# line is written only where there may be gaps; the weight of other rows is kept as one number.

cdef enum:
    SUM_VECTORS = 4         # of columns, summed at once
    EVERY_ROW = -1          # in place of a count of members, if they are too many to visit singly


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


# Rows in the lanes, for a component that has a share in most of them.

cdef inline void sum_lines_as(
    const double* lines, const double* shares, Py_ssize_t n_padded, const double* centres,
    double* moments, Py_ssize_t n_columns, Py_ssize_t height, bint gaps,
) noexcept nogil:
    cdef Sums[8] sums
    cdef vec[3][8] by_power
    cdef vec share
    cdef Py_ssize_t row, j, power
    for j in range(LANES):
        sums[j] = no_sums()
    for row from 0 <= row < n_padded by LANES:
        share = load(shares + row)
        for j in range(height):
            add_cells(&sums[j], load(lines + j * STEP + row), splat(centres[j]), share, gaps)
    for j in range(LANES):
        by_power[0][j], by_power[1][j] = sums[j].observed, sums[j].first
        by_power[2][j] = sums[j].second
    for power in range(0 if gaps else 1, 3):
        if height == LANES:
            add_part(moments + power * n_columns, LANES, sums_of_each(by_power[power]))
        else:
            for j in range(height):
                moments[power * n_columns + j] += sum_lanes(by_power[power][j])


cdef inline void sum_some_lines(
    const Gaussians* gaussians, const double* lines, const Tile* tile, const Members* members,
    double* statistics, Py_ssize_t first, Py_ssize_t height, bint gaps,
) noexcept nogil:
    cdef Py_ssize_t component, n_columns = gaussians.n_columns
    for component in range(tile.n_components):
        if members[component].count == EVERY_ROW:
            sum_lines_as(
                lines + first * STEP, tile.scores + component * STEP, tile.n_padded,
                gaussians.centres + component * n_columns + first,
                statistics + component * 3 * n_columns + first, n_columns, height, gaps,
            )


cdef inline void sum_lines(
    const Gaussians* gaussians, const double* lines, const Tile* tile, const Members* members,
    double* statistics, bint gaps,
) noexcept nogil:
    cdef Py_ssize_t first, rest = gaussians.n_columns % LANES
    for first from 0 <= first < gaussians.n_columns - rest by LANES:
        sum_some_lines(gaussians, lines, tile, members, statistics, first, LANES, gaps)
    first = gaussians.n_columns - rest
    if rest & 4:
        sum_some_lines(gaussians, lines, tile, members, statistics, first, LANES // 2, gaps)
    if rest & 2:
        sum_some_lines(gaussians, lines, tile, members, statistics, first + (rest & 4), 2, gaps)
    if rest & 1:
        sum_some_lines(gaussians, lines, tile, members, statistics, first + rest - 1, 1, gaps)


# Columns in the lanes, and only a component's members. A strip of columns is copied out first, so
# that it stays in the nearest cache for all components.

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
        if members[component].count <= 0:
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
