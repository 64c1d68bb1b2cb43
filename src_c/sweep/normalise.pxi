# Log-sum-exp down a tile's components. Functions that return a row return -1 when all is well.

cdef struct Normaliser:
    # A row's log-normaliser is top + log(total).
    double top[TILE]
    double total[TILE]
    double scale[TILE]


cdef bint find_tops(const Tile* tile, double* top) noexcept nogil:
    """Each row's largest score, and whether all of those are finite."""
    cdef Py_ssize_t component, row, n_padded = tile.n_padded, n_components = tile.n_components
    cdef const double* line = tile.scores
    cdef vec left, right, infinity = splat(INFINITY)
    cdef mask finite = infinity == infinity
    for row from 0 <= row < n_padded by 2 * LANES:
        left, right = load(line + row), load(line + row + LANES)
        for component in range(1, n_components):
            left = maximum(left, load(line + row + component * STEP))
            right = maximum(right, load(line + row + component * STEP + LANES))
        store(top + row, left)
        store(top + row + LANES, right)
        finite = finite & (absolute(left + right) < infinity)
    return all_lanes(finite)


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
    if find_tops(tile, top):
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


cdef inline void exponentiate_vectors(vec* shifted, int count) noexcept nogil:
    """`exp_nonpositive` of up to four vectors, with their steps interleaved to hide latency."""
    cdef vec[4] powers
    cdef int v
    for v in range(count):
        powers[v] = shifted[v]
    exps(powers, count, 0)
    for v in range(count):
        shifted[v] = drop(shifted[v] < splat(-708.0), powers[v])


cdef inline void exponentiate_rows(
    Tile* tile, Normaliser* normaliser, Py_ssize_t row, int count
) noexcept nogil:
    cdef vec[4] values, totals
    cdef vec one = splat(1.0)
    cdef mask first_leads
    cdef double* cells = tile.scores + row
    cdef Py_ssize_t _
    cdef int v
    if tile.n_components == 2:
        # One of the two is exp(0).
        for v in range(count):
            values[v] = -absolute(load(cells + v * LANES) - load(cells + STEP + v * LANES))
        exponentiate_vectors(values, count)
        for v in range(count):
            first_leads = load(cells + v * LANES) >= load(cells + STEP + v * LANES)
            store(cells + v * LANES, select(first_leads, one, values[v]))
            store(cells + STEP + v * LANES, select(first_leads, values[v], one))
            store(normaliser.total + row + v * LANES, one + values[v])
        return
    for v in range(count):
        totals[v] = splat(0.0)
    for _ in range(tile.n_components):
        for v in range(count):
            values[v] = load(cells + v * LANES) - load(normaliser.top + row + v * LANES)
        exponentiate_vectors(values, count)
        for v in range(count):
            store(cells + v * LANES, values[v])
            totals[v] = totals[v] + values[v]
        cells += STEP
    for v in range(count):
        store(normaliser.total + row + v * LANES, totals[v])


cdef void exponentiate(Tile* tile, Normaliser* normaliser) noexcept nogil:
    """Replace each score by exp(score - top), and total them. A NaN score gives a NaN total."""
    cdef Py_ssize_t row, whole = tile.n_padded - tile.n_padded % (4 * LANES)
    for row from 0 <= row < whole by 4 * LANES:
        exponentiate_rows(tile, normaliser, row, 4)
    if whole < tile.n_padded:
        exponentiate_rows(tile, normaliser, whole, 2)


cdef struct TileSums:
    double log_normalisers, row_constants


cdef inline TileSums sum_normalisers(
    const Tile* tile, Normaliser* normaliser, bint weighted
) noexcept nogil:
    """The weighted sums over rows. It leaves weight / total in `scale`."""
    cdef vec weights, total, zero = splat(0.0)
    cdef vec logs = zero, constants = zero, product = splat(1.0)
    cdef Py_ssize_t row
    for row from 0 <= row < tile.n_padded by LANES:
        weights, total = load(tile.weights + row), load(normaliser.total + row)
        store(normaliser.scale + row, weights / total)
        if weighted:
            # total - total keeps a NaN, which the logarithm would lose.
            total = log_normal_range(total) + (total - total)
            logs = fma(weights, load(normaliser.top + row) + total, logs)
            constants = constants + keep(weights > zero, weights * load(tile.row_constants + row))
        else:
            # One logarithm serves a lane's 64 or fewer totals, none above COMPONENT_LIMIT.
            product = product * total
            logs = logs + load(normaliser.top + row)
            constants = constants + load(tile.row_constants + row)
    if not weighted:
        logs = logs + (log_normal_range(product) + (product - product))
    return TileSums(sum_lanes(logs), sum_lanes(constants))


cdef void weigh(Tile* tile, const double* scale, double* counts) noexcept nogil:
    """Turn exponentials into weight x responsibility, and add each component's to `counts`."""
    cdef Py_ssize_t component, row, n_padded = tile.n_padded
    cdef double* line
    cdef vec left, right, count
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
