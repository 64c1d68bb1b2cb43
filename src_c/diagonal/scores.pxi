# Scores, with rows in the lanes. `lines` holds a panel's columns, one every STEP doubles.

cdef enum:
    PANEL = 64              # columns held at once
    SCORE_WIDTH = 4         # components scored at once


cdef extern from *:
    enum:
        SCORE_VECTORS "(simd::LANES == 8 ? 4 : 2)"      # of rows, scored at once


cdef struct Panel:
    double* lines
    Py_ssize_t first, count
    const double* constants     # each component's, summed over the panel
    double* earlier             # unless it is NULL, this gets the scores as they were
    double n_seen[TILE]         # of each row's cells, for spherical components where there are gaps
    Upcoming upcoming


cdef inline void add_squares(
    vec* sums, const vec* cells, const Gaussians* gaussians, Py_ssize_t place, Py_ssize_t n_vectors,
    bint spherical, bint gaps,
) noexcept nogil:
    """A spherical component's scale and constant are applied afterwards, once."""
    cdef vec difference, centre = splat(gaussians.centres[place])
    cdef vec scale = splat(gaussians.scales[place]), constant = splat(gaussians.constants[place])
    cdef Py_ssize_t v
    constant = constant + constant
    for v in range(n_vectors):
        difference = cells[v] - centre
        if not spherical:
            difference = difference * scale
        elif gaps:
            difference = keep(cells[v] == cells[v], difference)
        if spherical or not gaps:
            sums[v] = fma(difference, difference, sums[v])
        else:
            sums[v] = sums[v] - keep(cells[v] == cells[v], fnma(difference, difference, constant))


cdef void count_seen(Panel* panel, Py_ssize_t n_padded) noexcept nogil:
    cdef Py_ssize_t row, column
    cdef vec cells, count
    for row from 0 <= row < n_padded by LANES:
        count = splat(0.0)
        for column in range(panel.count):
            cells = load(panel.lines + column * STEP + row)
            count = count + keep(cells == cells, splat(1.0))
        store(&panel.n_seen[row], count)


cdef inline void score_block(
    Gaussians gaussians, const Panel* panel, double* scores, Py_ssize_t row, Py_ssize_t first,
    Py_ssize_t width, Py_ssize_t n_vectors, bint spherical, bint gaps,
) noexcept nogil:
    cdef vec[SCORE_WIDTH][SCORE_VECTORS] sums
    cdef vec[SCORE_VECTORS] cells
    cdef vec factor, constant
    cdef const double* lines = panel.lines + row
    cdef double* earlier = panel.earlier
    cdef Py_ssize_t column, k, v, place, step, cell
    cdef Py_ssize_t corner = first * gaussians.n_columns + panel.first
    for v in range(n_vectors):
        for k in range(width):
            sums[k][v] = splat(0.0)
    for column in range(panel.count):
        for v in range(n_vectors):
            cells[v] = load(lines + column * STEP + v * LANES)
        # Written out: with gaps, GCC finds this too long to unroll, and keeps the sums in memory.
        place, step = corner + column, gaussians.n_columns
        add_squares(sums[0], cells, &gaussians, place, n_vectors, spherical, gaps)
        if width > 1:
            add_squares(sums[1], cells, &gaussians, place + step, n_vectors, spherical, gaps)
        if width > 2:
            add_squares(sums[2], cells, &gaussians, place + 2 * step, n_vectors, spherical, gaps)
        if width > 3:
            add_squares(sums[3], cells, &gaussians, place + 3 * step, n_vectors, spherical, gaps)
    for k in range(width):
        place = corner + k * gaussians.n_columns
        factor = splat(0.5 * gaussians.scales[place] ** 2 if spherical else 0.5)
        for v in range(n_vectors):
            constant = splat(0.0 if gaps else panel.constants[first + k])
            if gaps and spherical:
                constant = load(&panel.n_seen[row + v * LANES]) * splat(gaussians.constants[place])
            cell = (first + k) * STEP + row + v * LANES
            if earlier != NULL:
                store(earlier + cell, load(scores + cell))
            store(scores + cell, load(scores + cell) + fnma(factor, sums[k][v], constant))


cdef inline void score_components(
    Gaussians gaussians, Panel* panel, Tile* tile, Py_ssize_t first, Py_ssize_t width,
    bint spherical, bint gaps,
) noexcept nogil:
    cdef Py_ssize_t row, n_rows = SCORE_VECTORS * LANES
    cdef Py_ssize_t whole = tile.n_padded - tile.n_padded % n_rows
    # The blocks that share these cells fetch as many of the next tile's between them.
    cdef Py_ssize_t n_fetched = 1 + panel.count * n_rows * width // (8 * tile.n_components)
    for row from 0 <= row < whole by n_rows:
        fetch_upcoming(&panel.upcoming, n_fetched)
        score_block(
            gaussians, panel, tile.scores, row, first, width, SCORE_VECTORS, spherical, gaps
        )
    if SCORE_VECTORS > 2 and whole < tile.n_padded:
        score_block(gaussians, panel, tile.scores, whole, first, width, 2, spherical, gaps)


cdef inline void score_panel_as(
    const Gaussians* gaussians, Panel* panel, Tile* tile, bint spherical, bint gaps
) noexcept nogil:
    cdef Py_ssize_t first = 0, width
    while first < tile.n_components:
        width = even_share(tile.n_components - first, SCORE_WIDTH)
        if width == 1:
            score_components(gaussians[0], panel, tile, first, 1, spherical, gaps)
        elif width == 2:
            score_components(gaussians[0], panel, tile, first, 2, spherical, gaps)
        elif width == 3:
            score_components(gaussians[0], panel, tile, first, 3, spherical, gaps)
        else:
            score_components(gaussians[0], panel, tile, first, 4, spherical, gaps)
        first += width


cdef void score_panel(
    const Gaussians* gaussians, Panel* panel, Tile* tile, bint spherical, bint gaps
) noexcept nogil:
    if spherical and gaps:
        count_seen(panel, tile.n_padded)
        score_panel_as(gaussians, panel, tile, True, True)
    elif spherical:
        score_panel_as(gaussians, panel, tile, True, False)
    elif gaps:
        score_panel_as(gaussians, panel, tile, False, True)
    else:
        score_panel_as(gaussians, panel, tile, False, False)


cdef bint find_far_rows(const Tile* tile, double far, double* tops) noexcept nogil:
    """Whether some row's best score is below `far`. `tops` is below it for just those rows."""
    cdef Py_ssize_t component, row
    cdef const double* line
    cdef vec left, right
    cdef mask found = splat(0.0) != splat(0.0)
    for row from 0 <= row < tile.n_padded by 2 * LANES:
        line = tile.scores + row
        left, right = load(line), load(line + LANES)
        for component in range(1, tile.n_components):
            if not any_lane((left < splat(far)) | (right < splat(far))):
                break
            left = maximum(left, load(line + component * STEP))
            right = maximum(right, load(line + component * STEP + LANES))
        store(tops + row, left)
        store(tops + row + LANES, right)
        found = found | (left < splat(far)) | (right < splat(far))
    return any_lane(found)


cdef struct Standardised:
    vec centre, scale, constant, z


cdef inline Standardised standardise(
    const Gaussians* gaussians, vec cells, Py_ssize_t component, Py_ssize_t column, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t place = component * gaussians.n_columns + column
    cdef Standardised result
    result.centre = load_part(gaussians.centres + place, count, 0.0)
    result.scale = load_part(gaussians.scales + place, count, 0.0)
    result.constant = load_part(gaussians.constants + place, count, 0.0)
    result.z = (cells - result.centre) * result.scale
    return result


cdef inline vec cells_beside(
    const Gaussians* gaussians, const double* row, Py_ssize_t component, Py_ssize_t rival,
    Py_ssize_t column, Py_ssize_t count,
) noexcept nogil:
    cdef vec cells = load_part(row + column, count, 0.0), half = splat(0.5)
    cdef Standardised ours = standardise(gaussians, cells, component, column, count)
    if rival < 0:
        return keep(cells == cells, fnma(half * ours.z, ours.z, ours.constant))
    cdef Standardised theirs = standardise(gaussians, cells, rival, column, count)
    # z^2 - r^2 = (z - r)(z + r), and with equal scales z - r is free of the cell.
    cdef vec difference = select(
        ours.scale == theirs.scale, (theirs.centre - ours.centre) * ours.scale, ours.z - theirs.z
    )
    cdef vec squares = keep(difference != splat(0.0), difference * (ours.z + theirs.z))
    return keep(cells == cells, fnma(half, squares, ours.constant - theirs.constant))


cdef double score_beside(
    const Gaussians* gaussians, const double* row, Py_ssize_t component, Py_ssize_t rival
) noexcept nogil:
    """A row's score under `component` less that under `rival`, or its whole score if that is -1."""
    cdef Py_ssize_t column, rest = gaussians.n_columns % LANES, whole = gaussians.n_columns - rest
    cdef vec total = splat(0.0)
    for column from 0 <= column < whole by LANES:
        total = total + cells_beside(gaussians, row, component, rival, column, LANES)
    if rest:
        total = total + cells_beside(gaussians, row, component, rival, whole, rest)
    return sum_lanes(total)


cdef void rescore_far_row(
    const Gaussians* gaussians, const double* cells, const double* earlier, Tile* tile,
    Py_ssize_t row,
) noexcept nogil:
    """Score a row relative to its best component, whose own score joins the row's constant.

    A huge part that the leading components share then cancels before it can round away the parts
    in which they differ. `earlier` holds the tile's scores without this term.
    """
    cdef double* scores = tile.scores + row
    cdef Py_ssize_t component, best, rival = -1, _
    earlier += row
    # Rounding may have hidden the best, which is plain only once the scores are relative.
    for _ in range(4):
        best = 0
        for component in range(1, tile.n_components):
            if scores[component * STEP] > scores[best * STEP] or earlier[best * STEP] == -INFINITY:
                best = component
        if rival >= 0 and not scores[best * STEP] > scores[rival * STEP] + 1e3:
            break
        rival = best
        for component in range(tile.n_components):
            scores[component * STEP] = earlier[component * STEP]
            if earlier[component * STEP] > -INFINITY:
                scores[component * STEP] += score_beside(gaussians, cells, component, rival)
    tile.row_constants[row] += score_beside(gaussians, cells, rival, -1)
