# Scores, with rows in the lanes. `lines` holds a panel's columns, one every STEP doubles.

cdef enum:
    PANEL = 64              # columns held at once
    SCORE_WIDTH = 4         # components scored at once, on two vectors of rows


cdef enum Form:
    SPHERICAL               # a component has one scale, so it is applied once
    DIAGONAL
    MASKED                  # some cells are missing


cdef struct Panel:
    const double* lines
    Py_ssize_t first, count
    const double* constants     # each component's, summed over the panel
    Upcoming upcoming
    Py_ssize_t fetched_per_block


cdef inline vec add_square(
    vec total, vec cells, const Gaussians* gaussians, Py_ssize_t place, Form form
) noexcept nogil:
    cdef vec difference = cells - splat(gaussians.centres[place])
    if form != SPHERICAL:
        difference = difference * splat(gaussians.scales[place])
    if form != MASKED:
        return fma(difference, difference, total)
    cdef vec constant = splat(gaussians.constants[place])
    return total + keep(cells == cells, fma(difference, difference, -(constant + constant)))


cdef inline void score_block(
    Gaussians gaussians, Panel* panel, Tile* tile, Py_ssize_t first, Py_ssize_t width, Form form
) noexcept nogil:
    cdef vec[SCORE_WIDTH] left_sums, right_sums
    cdef double[SCORE_WIDTH] factors, constants
    cdef vec left, right, factor, constant
    cdef const double* lines = panel.lines
    cdef double* scores
    cdef Py_ssize_t row, column, k, place, count = panel.count
    cdef Py_ssize_t corner = first * gaussians.n_columns + panel.first
    for k in range(width):
        factors[k] = 0.5
        if form == SPHERICAL:
            factors[k] *= gaussians.scales[corner + k * gaussians.n_columns] ** 2
        constants[k] = 0 if form == MASKED else panel.constants[first + k]
    for row from 0 <= row < tile.n_padded by 2 * LANES:
        fetch_upcoming(&panel.upcoming, panel.fetched_per_block)
        for k in range(width):
            left_sums[k] = right_sums[k] = splat(0.0)
        for column in range(count):
            left = load(lines + column * STEP + row)
            right = load(lines + column * STEP + row + LANES)
            for k in range(width):
                place = corner + k * gaussians.n_columns + column
                left_sums[k] = add_square(left_sums[k], left, &gaussians, place, form)
                right_sums[k] = add_square(right_sums[k], right, &gaussians, place, form)
        scores = tile.scores + first * STEP + row
        for k in range(width):
            factor, constant = splat(factors[k]), splat(constants[k])
            store(scores, load(scores) + fnma(factor, left_sums[k], constant))
            store(scores + LANES, load(scores + LANES) + fnma(factor, right_sums[k], constant))
            scores += STEP


cdef inline void score_panel_as(
    const Gaussians* gaussians, Panel* panel, Tile* tile, Form form
) noexcept nogil:
    cdef Py_ssize_t first = 0, width
    while first < tile.n_components:
        width = even_share(tile.n_components - first, SCORE_WIDTH)
        if width == 1:
            score_block(gaussians[0], panel, tile, first, 1, form)
        elif width == 2:
            score_block(gaussians[0], panel, tile, first, 2, form)
        elif width == 3:
            score_block(gaussians[0], panel, tile, first, 3, form)
        else:
            score_block(gaussians[0], panel, tile, first, 4, form)
        first += width


cdef void score_panel(
    const Gaussians* gaussians, Panel* panel, Tile* tile, Form form
) noexcept nogil:
    if form == SPHERICAL:
        score_panel_as(gaussians, panel, tile, SPHERICAL)
    elif form == DIAGONAL:
        score_panel_as(gaussians, panel, tile, DIAGONAL)
    else:
        score_panel_as(gaussians, panel, tile, MASKED)


cdef bint find_far_rows(const Tile* tile, double far, double* tops) noexcept nogil:
    """Write each row's best score, and say whether any is below `far`."""
    cdef Py_ssize_t component, row
    cdef const double* line
    cdef vec left, right
    cdef mask found = splat(0.0) != splat(0.0)
    for row from 0 <= row < tile.n_padded by 2 * LANES:
        line = tile.scores + row
        left, right = load(line), load(line + LANES)
        for component in range(1, tile.n_components):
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
