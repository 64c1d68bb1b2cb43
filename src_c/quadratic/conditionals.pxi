# Missing cells, summed out exactly, for one component and a group of rows at a time. The rows lie
# in the lanes, so a "number" here is LANES doubles.
#
# With precision P, missing columns M and observed columns O, the missing cells are normal with
# covariance inv(P_MM) about mean_M - inv(P_MM) P_MO (x_O - mean_O). The density of the observed
# cells is the whole density at that expectation, times sqrt(det(2 pi inv(P_MM))). So a row is
# completed, and then takes the same path as any other.

cdef enum:
    STRIP = 128         # columns of a precision that stay in the cache for all of a tile's groups
    DOT_LINES = 8       # multiplied at once, and so the gap between a root and its inverse


cdef struct Room:
    double* deviations          # of a group's rows
    double* products            # a number for each column
    # Of P_MM, by Cholesky, with its diagonal inverted. Its inverse's transpose fits beside it.
    double* root


cdef inline Py_ssize_t precision_step(Py_ssize_t n_columns) noexcept nogil:
    """An odd number of cache lines. Spare slots read a last column, and a last line, of zeros."""
    return round_up(n_columns + 1, 8) | 8


cdef inline vec dot_lanes(const double* left, const double* right, Py_ssize_t size) noexcept nogil:
    cdef vec even = splat(0.0), odd = even
    cdef Py_ssize_t place
    if size % 2:
        odd = load(left) * load(right)
    for place from size % 2 * LANES <= place < size * LANES by 2 * LANES:
        even = fma(load(left + place), load(right + place), even)
        odd = fma(load(left + place + LANES), load(right + place + LANES), odd)
    return even + odd


cdef inline void dot_block(
    const double* matrix, Py_ssize_t step, Py_ssize_t first,
    const double* shared, Py_ssize_t size, double* products, Py_ssize_t n_lines,
) noexcept nogil:
    cdef vec[DOT_LINES] sums
    cdef vec cell
    cdef Py_ssize_t line, place
    for line in range(n_lines):
        sums[line] = splat(0.0)
    for place from 0 <= place < size * LANES by LANES:
        cell = load(shared + place)
        for line in range(n_lines):
            sums[line] = fma(load(matrix + (first + line) * step + place), cell, sums[line])
    for line in range(n_lines):
        store(products + (first + line) * LANES, sums[line])


cdef inline void dot_lines(
    const double* matrix, Py_ssize_t step, Py_ssize_t first,
    Py_ssize_t stop, const double* shared, Py_ssize_t size, double* products,
) noexcept nogil:
    """products[a] = line a of the matrix . shared, for first <= a < stop."""
    while first + DOT_LINES <= stop:
        dot_block(matrix, step, first, shared, size, products, DOT_LINES)
        first += DOT_LINES
    if first + 4 <= stop:
        dot_block(matrix, step, first, shared, size, products, 4)
        first += 4
    for first in range(first, stop):
        store(products + first * LANES, dot_lanes(matrix + step * first, shared, size))


cdef inline Py_ssize_t root_step(Py_ssize_t size) noexcept nogil:
    return (size + DOT_LINES | 1) * LANES


cdef void factorise_group(
    Room room, const Gaps* gaps, Group group, const double* precision
) noexcept nogil:
    """Find the root of P_MM."""
    cdef Py_ssize_t size = group.size, step = root_step(size), a, b, lane
    cdef Py_ssize_t line_step = precision_step(gaps.n_columns)
    cdef vec whole, pivot, inverse
    cdef const double* entries[8]
    cdef double* line
    cdef double* cell
    cdef double* sums = room.products
    for a in range(size):
        for lane in range(LANES):
            entries[lane] = precision + group.columns[a * LANES + lane] * line_step
        line = room.root + a * step
        for b from 0 <= b <= a * LANES by LANES:
            for lane in range(LANES):
                line[b + lane] = entries[lane][group.columns[b + lane]]
    for b in range(size):
        line = room.root + b * step
        dot_lines(room.root, step, b, size, line, b, sums)
        whole = load(line + b * LANES)
        whole = whole + keep(whole == splat(0.0), splat(2 * M_PI))     # A spare slot's volume is 1.
        pivot = maximum(whole - load(sums + b * LANES), whole * splat(1e-16))
        inverse = square_root(pivot) * (splat(1.0) / pivot)     # Neither waits for the other.
        store(line + b * LANES, inverse)
        for a in range(b + 1, size):
            cell = room.root + a * step + b * LANES
            store(cell, inverse * (load(cell) - load(sums + a * LANES)))


cdef inline vec log_volume(const double* root, Py_ssize_t size) noexcept nogil:
    """log det(2 pi inv(P_MM)) / 2."""
    cdef vec result = splat(size * HALF_LOG_2PI), product = splat(1.0)
    cdef Py_ssize_t b
    for b in range(size):
        product = product * load(root + b * (root_step(size) + LANES))
        if b == size - 1 or any_lane((product < splat(1e-140)) | (product > splat(1e140))):
            result, product = result + log_normal_range(product), splat(1.0)
    return result


cdef inline void add_pulls(
    Room room, const Gaps* gaps, Group group, const double* mean, const double* precision,
    Py_ssize_t first, Py_ssize_t stop, double* pulls,
) noexcept nogil:
    """Sum P_MO (x_O - mean_O) on, over the columns from `first` to `stop`."""
    cdef Py_ssize_t line_step = precision_step(gaps.n_columns), lane, row, a, j
    cdef const double* entries[8]
    cdef vec[8] sums
    cdef vec value
    for j from first <= j < stop by LANES:
        for lane in range(LANES):
            row = group.rows[min(lane, group.n_rows - 1)]
            value = load(gaps.cells + row * gaps.width + j) - load(mean + j)
            store(room.deviations + (j + lane) * LANES, keep(value == value, value))
    for a from 0 <= a < group.size * LANES by LANES:
        for lane in range(LANES):
            entries[lane] = precision + group.columns[a + lane] * line_step
            sums[lane] = splat(0.0)
        for j from first <= j < stop by LANES:
            for lane in range(LANES):
                value = load(room.deviations + (j + lane) * LANES)
                sums[lane] = fma(load(entries[lane] + j), value, sums[lane])
        value = sums_of_each(sums)
        store(pulls + a, value + load(pulls + a) if first else value)


cdef void find_pulls(
    Room room, const Gaps* gaps, const double* mean, const double* precision, double* pulls
) noexcept nogil:
    cdef Py_ssize_t first, stop, index
    cdef Group group
    for first from 0 <= first < gaps.width by STRIP:
        stop = min(first + STRIP, gaps.width)
        for index in range(gaps.n_groups):
            group = gaps.groups[index]
            add_pulls(room, gaps, group, mean, precision, first, stop, pulls + group.first_slot)


cdef inline void solve_forwards(const double* root, Py_ssize_t size, double* solved) noexcept nogil:
    cdef Py_ssize_t a
    cdef const double* line
    cdef vec value
    for a in range(size):
        line = root + a * root_step(size)
        value = load(solved + a * LANES) - dot_lanes(line, solved, a)
        store(solved + a * LANES, value * load(line + a * LANES))


cdef inline void solve_backwards(
    const double* root, Py_ssize_t size, double* solved
) noexcept nogil:
    cdef Py_ssize_t a, b
    cdef const double* line
    cdef vec value
    for a in range(size - 1, -1, -1):
        line = root + a * root_step(size)
        value = load(solved + a * LANES) * load(line + a * LANES)
        for b in range(a):
            store(solved + b * LANES, fnma(value, load(line + b * LANES), load(solved + b * LANES)))
        store(solved + a * LANES, value)


cdef inline void solve(const double* root, Py_ssize_t size, double* pulls) noexcept nogil:
    """Turn pulls into shortfalls, inv(P_MM) P_MO (x_O - mean_O)."""
    solve_forwards(root, size, pulls)
    solve_backwards(root, size, pulls)


cdef void add_covariances(
    Room room, const Gaps* gaps, Group group, vec shares, double* scatter
) noexcept nogil:
    """Add shares x inv(P_MM), given the root."""
    cdef Py_ssize_t size = group.size, step = root_step(size), a, b, first, lane
    cdef double* upper = room.root + DOT_LINES * LANES      # inv(root)'
    cdef const double* line
    cdef double* sums = room.products
    cdef double* target
    cdef vec inverse
    for a in range(size):
        line = room.root + a * step
        inverse = load(line + a * LANES)
        store(upper + a * step + a * LANES, inverse)
        for b in range(a - a % DOT_LINES, a):
            store(upper + a * step + b * LANES, splat(0.0))
        for first from 0 <= first < a by DOT_LINES:
            dot_lines(
                upper + first * LANES, step, first, min(first + DOT_LINES, a),
                line + first * LANES, a - first, sums,
            )
        for b in range(a):
            store(upper + b * step + a * LANES, -inverse * load(sums + b * LANES))
    for a in range(size):
        line = upper + a * step + a * LANES
        dot_lines(upper + a * LANES, step, 0, a + 1, line, size - a, sums)
        for b from 0 <= b <= a * LANES by LANES:
            store(sums + b, shares * load(sums + b))
        for lane in range(LANES):
            if group.columns[a * LANES + lane] < gaps.n_columns:
                target = scatter + group.columns[a * LANES + lane] * gaps.width
                for b from lane <= b <= a * LANES + lane by LANES:
                    target[group.columns[b]] += sums[b]


cdef inline void add_by_row(double* scores, Group group, vec values) noexcept nogil:
    cdef double[8] lanes
    cdef Py_ssize_t lane
    store(lanes, values)
    for lane in range(group.n_rows):
        scores[group.rows[lane]] += lanes[lane]


cdef void complete(
    Room room, const Gaps* gaps, const double* mean, const double* precision, double* shortfalls,
    double* scores,
) noexcept nogil:
    """Find every slot's shortfall. Add the gaps' volumes to `scores`, unless that is NULL."""
    cdef vec log_volumes = splat(0.0)
    cdef Py_ssize_t index
    cdef Group group
    find_pulls(room, gaps, mean, precision, shortfalls)
    for index in range(gaps.n_groups):
        group = gaps.groups[index]
        if not group.repeats:
            factorise_group(room, gaps, group, precision)
            log_volumes = log_volume(room.root, group.size)
        solve(room.root, group.size, shortfalls + group.first_slot)
        if scores != NULL:
            add_by_row(scores, group, log_volumes)


cdef void complete_tied(
    Room room, const Gaps* gaps, const double* centre, const double* precision, double* shortfalls,
    Py_ssize_t shortfall_step, Tile* tile,
) noexcept nogil:
    """`complete` for a common centre, and for all components from the same roots.

    The lines after the precision hold each component's h = P (mean - centre). Its own completion
    lies inv(P_MM) h_M beyond the centre's, and scores h_M' inv(P_MM) h_M / 2 higher. Unless the
    step is 0, the components' shortfalls from the centre come before the centre's own.
    """
    cdef Py_ssize_t line_step = precision_step(gaps.n_columns), index, k, slot
    cdef double* common = shortfalls + tile.n_components * shortfall_step
    cdef double* moves = room.products
    cdef double* own
    cdef const double* pulls
    cdef vec gain, log_volumes = splat(0.0)
    cdef Group group
    find_pulls(room, gaps, centre, precision, common)
    for index in range(gaps.n_groups):
        group = gaps.groups[index]
        if not group.repeats:
            factorise_group(room, gaps, group, precision)
            log_volumes = log_volume(room.root, group.size)
        solve(room.root, group.size, common + group.first_slot)
        for k in range(tile.n_components):
            pulls = precision + (gaps.n_columns + 1 + k) * line_step
            for slot in range(group.size * LANES):
                moves[slot] = pulls[group.columns[slot]]
            solve_forwards(room.root, group.size, moves)
            gain = fma(splat(0.5), dot_lanes(moves, moves, group.size), log_volumes)
            add_by_row(tile.scores + k * STEP, group, gain)
            if shortfall_step:
                solve_backwards(room.root, group.size, moves)
                own = shortfalls + k * shortfall_step + group.first_slot
                for slot from 0 <= slot < group.size * LANES by LANES:
                    store(own + slot, load(common + group.first_slot + slot) - load(moves + slot))


cdef void add_uncertainty(
    Room room, const Gaps* gaps, const double* mean, const double* precision, const double* shares,
    double least, double* shortfalls, double* scatter,
) noexcept nogil:
    """Find shortfalls and add the gaps' covariances, for rows whose share is above `least`.

    Either of `shortfalls` and `scatter` may be NULL.
    """
    cdef double[8] lanes
    cdef vec found, total = splat(0.0)
    cdef bint is_factorised = False
    cdef double* own
    cdef Py_ssize_t index, lane
    cdef Group group
    for index in range(gaps.n_groups):
        group = gaps.groups[index]
        for lane in range(LANES):
            lanes[lane] = shares[group.rows[lane]] if lane < group.n_rows else 0
        found = load(lanes)
        if any_lane(found > splat(least)):
            if not is_factorised:
                factorise_group(room, gaps, group, precision)
            if shortfalls != NULL:
                own = shortfalls + group.first_slot
                add_pulls(room, gaps, group, mean, precision, 0, gaps.width, own)
                solve(room.root, group.size, own)
            is_factorised, total = True, total + keep(found > splat(least), found)
        if is_factorised and (index + 1 == gaps.n_groups or not gaps.groups[index + 1].repeats):
            if scatter != NULL:
                add_covariances(room, gaps, group, total, scatter)
            is_factorised, total = False, splat(0.0)
