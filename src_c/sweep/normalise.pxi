# Log-sum-exp down a tile's components. Functions that return a row return -1 when all is well.

cdef struct Normaliser:
    # A row's log-normaliser is top + log(total).
    double top[TILE]
    double total[TILE]


cdef void find_tops(const Tile* tile, double* top) noexcept nogil:
    cdef Py_ssize_t component, row
    cdef const double* line
    cdef vec left, right
    for row from 0 <= row < tile.n_padded by 2 * LANES:
        line = tile.scores + row
        left, right = load(line), load(line + LANES)
        for component in range(1, tile.n_components):
            left = maximum(left, load(line + component * STEP))
            right = maximum(right, load(line + component * STEP + LANES))
        store(top + row, left)
        store(top + row + LANES, right)


cdef bint is_impossible(const Tile* tile, Py_ssize_t row) noexcept nogil:
    cdef Py_ssize_t component
    for component in range(tile.n_components):
        if tile.scores[component * STEP + row] != -INFINITY:
            return False
    return True


cdef inline void clear_row(Tile* tile, Py_ssize_t row) noexcept nogil:
    cdef Py_ssize_t component
    for component in range(tile.n_components):
        tile.scores[component * STEP + row] = 0


cdef inline bint all_finite(const double* line, Py_ssize_t n_padded) noexcept nogil:
    cdef vec zero = splat(0.0), poison = zero
    cdef Py_ssize_t row
    for row from 0 <= row < n_padded by 2 * LANES:
        poison = poison + (load(line + row) + load(line + row + LANES)) * zero
    return all_lanes(poison == zero)


cdef Py_ssize_t find_finite_tops(Tile* tile, double* top, bint allow_impossible) noexcept nogil:
    """Each row's largest score. A row that weighs nothing may always be impossible."""
    cdef Py_ssize_t row
    find_tops(tile, top)
    if all_finite(top, tile.n_padded):
        return -1
    for row in range(tile.n_rows):
        if -INFINITY < top[row] < INFINITY:
            continue
        if not is_impossible(tile, row) or not (allow_impossible or tile.weights[row] == 0):
            return row
        clear_row(tile, row)
        top[row] = 0
        if allow_impossible:
            tile.row_constants[row] = -INFINITY
    return -1


cdef Py_ssize_t first_nan(const Tile* tile, const double* line) noexcept nogil:
    cdef Py_ssize_t row
    if not all_finite(line, tile.n_padded):
        for row in range(tile.n_rows):
            if line[row] != line[row]:
                return row
    return -1


cdef Py_ssize_t exponentiate(Tile* tile, Normaliser* normaliser) noexcept nogil:
    """Replace each score by exp(score - top), and total them."""
    cdef Py_ssize_t component, row, n_padded = tile.n_padded
    cdef double* line
    cdef vec left, right
    fill(normaliser.total, n_padded, 0.0)
    for component in range(tile.n_components):
        line = tile.scores + component * STEP
        for row from 0 <= row < n_padded by 2 * LANES:
            left = exp_nonpositive(load(line + row) - load(normaliser.top + row))
            right = exp_nonpositive(load(line + row + LANES) - load(normaliser.top + row + LANES))
            store(line + row, left)
            store(line + row + LANES, right)
            store(normaliser.total + row, load(normaliser.total + row) + left)
            store(normaliser.total + row + LANES, load(normaliser.total + row + LANES) + right)
    return first_nan(tile, normaliser.total)


cdef void weigh(Tile* tile, const Normaliser* normaliser, double* counts) noexcept nogil:
    """Turn exponentials into weight x responsibility, and add each component's to `counts`."""
    cdef double scale[TILE]
    cdef Py_ssize_t component, row, n_padded = tile.n_padded
    cdef double* line
    cdef vec left, right, count
    for row from 0 <= row < n_padded by LANES:
        store(scale + row, load(tile.weights + row) / load(normaliser.total + row))
    for component in range(tile.n_components):
        line = tile.scores + component * STEP
        count = splat(0.0)
        for row from 0 <= row < n_padded by 2 * LANES:
            left = load(line + row) * load(scale + row)
            right = load(line + row + LANES) * load(scale + row + LANES)
            store(line + row, left)
            store(line + row + LANES, right)
            count = count + (left + right)
        if counts != NULL:
            counts[component] += sum_lanes(count)


cdef double weighted_sum(const Tile* tile, const double* line) noexcept nogil:
    cdef vec weights, total = splat(0.0)
    cdef Py_ssize_t row
    for row from 0 <= row < tile.n_padded by LANES:
        weights = load(tile.weights + row)
        total = total + keep(weights > splat(0.0), weights * load(line + row))
    return sum_lanes(total)


cdef double sum_log_totals(const Tile* tile, const double* totals, bint weighted) noexcept nogil:
    cdef vec result, weights
    cdef Py_ssize_t row
    if weighted:
        result = splat(0.0)
        for row from 0 <= row < tile.n_padded by LANES:
            result = fma(load(tile.weights + row), vector_log(load(totals + row)), result)
        return sum_lanes(result)
    # One logarithm of a product. A lane has at most 64 factors, none above MAX_COMPONENTS.
    result = splat(1.0)
    for row from 0 <= row < tile.n_padded by LANES:
        weights = load(tile.weights + row)
        result = result * select(weights > splat(0.0), load(totals + row), splat(1.0))
    return sum_lanes(vector_log(result))


cdef Py_ssize_t find_log_totals(Tile* tile, Normaliser* normaliser) noexcept nogil:
    """Subtract the tops from the scores, and leave log(total) in `total`.

    The top's own 1 is kept out of the sum, so that log1p holds a tiny remainder.
    """
    cdef Py_ssize_t component, row
    cdef double* cell
    cdef vec shifted, rest, extra_tops, zero = splat(0.0), one = splat(1.0)
    for row from 0 <= row < tile.n_padded by LANES:
        rest, extra_tops = zero, -one
        for component in range(tile.n_components):
            cell = tile.scores + component * STEP + row
            shifted = load(cell) - load(normaliser.top + row)
            store(cell, shifted)
            rest = rest + drop(shifted == zero, exp_nonpositive(shifted))
            extra_tops = extra_tops + keep(shifted == zero, one)
        store(normaliser.total + row, rest + extra_tops)
    cdef Py_ssize_t bad_row = first_nan(tile, normaliser.total)
    for row from 0 <= row < tile.n_padded by LANES:
        store(normaliser.total + row, vector_log1p(load(normaliser.total + row)))
    return bad_row


cdef void add_to_scores(Tile* tile, const double* line, double sign) noexcept nogil:
    cdef Py_ssize_t component, row
    cdef double* cell
    for component in range(tile.n_components):
        for row from 0 <= row < tile.n_padded by LANES:
            cell = tile.scores + component * STEP + row
            store(cell, fma(splat(sign), load(line + row), load(cell)))


cdef Py_ssize_t first_nan_score(const Tile* tile) noexcept nogil:
    cdef double found[TILE]
    cdef Py_ssize_t component, row
    cdef vec score, nans
    for row from 0 <= row < tile.n_padded by LANES:
        nans = splat(0.0)
        for component in range(tile.n_components):
            score = load(tile.scores + component * STEP + row)
            nans = nans + drop(score == score, score)
        store(found + row, nans)
    return first_nan(tile, found)


cdef void assign_to_tops(Tile* tile, const double* top) noexcept nogil:
    """Assign each row to the first component that reaches its top."""
    cdef double best[TILE]
    cdef Py_ssize_t component, row
    cdef mask reaches
    fill(best, tile.n_padded, 0.0)
    for component in range(tile.n_components - 1, -1, -1):
        for row from 0 <= row < tile.n_padded by LANES:
            reaches = load(tile.scores + component * STEP + row) == load(top + row)
            store(best + row, select(reaches, splat(<double>component), load(best + row)))
    for row in range(tile.n_rows):
        tile.assignments[row] = <Py_ssize_t>best[row]
