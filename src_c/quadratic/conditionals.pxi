# Missing cells, summed out exactly, for one component and a group of rows at a time. The rows lie
# in the lanes, so a "number" here is LANES doubles.
#
# With precision P, missing columns M and observed columns O, the missing cells are normal with
# covariance inv(P_MM) about mean_M - inv(P_MM) P_MO (x_O - mean_O). The density of the observed
# cells is the whole density at that expectation, times sqrt(det(2 pi inv(P_MM))). So a row is
# completed, and then takes the same path as any other.

cdef enum:
    SPARE_LINES = 2     # of zeros below a precision, which spare slots read
    DOT_LINES = 8       # multiplied at once, and so the gap between a root and its inverse


cdef struct Room:
    double* deviations          # of a group's rows
    double* products            # a number for each column
    # Of P_MM, by Cholesky, with its diagonal inverted. Its inverse's transpose fits beside it.
    double* root


cdef cnp.ndarray lay_out_precisions(cnp.ndarray factors, Py_ssize_t width):
    """The factors' precisions, with their lines padded to `width`."""
    cdef Py_ssize_t n_factors = count_matrices(factors), size = factors.shape[1], k
    cdef Py_ssize_t step = (size + SPARE_LINES) * width
    cdef cnp.ndarray result = aligned_doubles(n_factors * step, True)
    cdef Triangles triangles = Triangles(size)
    for k in range(n_factors):
        triangles.multiply_out(
            read_doubles(factors, 0) + k * size * size, False, write_doubles(result, 0) + k * step,
            width,
        )
    return result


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
    return (size + DOT_LINES) * LANES


cdef vec factorise_group(
    Room room, Group group, const double* precision, Py_ssize_t width
) noexcept nogil:
    """Find the root of P_MM, and return log det(2 pi inv(P_MM)) / 2."""
    cdef Py_ssize_t size = group.size, step = root_step(size), a, b, lane
    cdef vec whole, inverse, result = splat(size * HALF_LOG_2PI), product = splat(1.0)
    cdef const double* entries[8]
    cdef double* line
    cdef double* cell
    cdef double* sums = room.products
    for a in range(size):
        for lane in range(LANES):
            entries[lane] = precision + group.columns[a * LANES + lane] * width
        line = room.root + a * step
        for b from 0 <= b <= a * LANES by LANES:
            for lane in range(LANES):
                line[b + lane] = entries[lane][group.columns[b + lane]]
    for b in range(size):
        line = room.root + b * step
        dot_lines(room.root, step, b, size, line, b, sums)
        whole = load(line + b * LANES)
        whole = whole + keep(whole == splat(0.0), splat(2 * M_PI))     # A spare slot's volume is 1.
        inverse = splat(1.0) / square_root(
            maximum(whole - load(sums + b * LANES), whole * splat(1e-16))
        )
        store(line + b * LANES, inverse)
        for a in range(b + 1, size):
            cell = room.root + a * step + b * LANES
            store(cell, inverse * (load(cell) - load(sums + a * LANES)))
        product = product * inverse
        if b == size - 1 or any_lane((product < splat(1e-140)) | (product > splat(1e140))):
            result, product = result + log_normal_range(product), splat(1.0)
    return result


cdef void find_shortfalls(
    Room room, const Gaps* gaps, Group group, const double* mean, const double* precision,
    double* solved,
) noexcept nogil:
    """solved = inv(P_MM) P_MO (x_O - mean_O), given the root."""
    cdef Py_ssize_t size = group.size, step = root_step(size), width = gaps.width
    cdef Py_ssize_t lane, row, a, b, j
    cdef const double* entries[8]
    cdef vec[8] sums
    cdef const double* line
    cdef vec value
    for j from 0 <= j < width by LANES:
        for lane in range(LANES):
            row = group.rows[min(lane, group.n_rows - 1)]
            value = load(gaps.cells + row * width + j) - load(mean + j)
            store(room.deviations + (j + lane) * LANES, keep(value == value, value))
    for a in range(size):
        for lane in range(LANES):
            entries[lane] = precision + group.columns[a * LANES + lane] * width
            sums[lane] = splat(0.0)
        for j from 0 <= j < width by LANES:
            for lane in range(LANES):
                value = load(room.deviations + (j + lane) * LANES)
                sums[lane] = fma(load(entries[lane] + j), value, sums[lane])
        store(solved + a * LANES, sums_of_each(sums))
    for a in range(size):
        line = room.root + a * step
        value = load(solved + a * LANES) - dot_lanes(line, solved, a)
        store(solved + a * LANES, value * load(line + a * LANES))
    for a in range(size - 1, -1, -1):
        line = room.root + a * step
        value = load(solved + a * LANES) * load(line + a * LANES)
        for b in range(a):
            store(solved + b * LANES, fnma(value, load(line + b * LANES), load(solved + b * LANES)))
        store(solved + a * LANES, value)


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


cdef void complete(
    Room room, const Gaps* gaps, const double* mean, const double* precision, double* shortfalls,
    double* scores,
) noexcept nogil:
    """Find every slot's shortfall. Add the gaps' volumes to `scores`, unless that is NULL."""
    cdef double[8] log_volumes
    cdef Py_ssize_t index, lane
    cdef Group group
    for index in range(gaps.n_groups):
        group = gaps.groups[index]
        if not group.repeats:
            store(log_volumes, factorise_group(room, group, precision, gaps.width))
        find_shortfalls(room, gaps, group, mean, precision, shortfalls + group.first_slot)
        for lane in range(group.n_rows if scores != NULL else 0):
            scores[group.rows[lane]] += log_volumes[lane]


cdef void add_uncertainty(
    Room room, const Gaps* gaps, const double* mean, const double* precision, const double* shares,
    double least, double* shortfalls, double* scatter,
) noexcept nogil:
    """Add the gaps' covariances, for rows whose share is above `least`.

    Unless `shortfalls` is NULL, find those rows' too.
    """
    cdef double[8] lanes
    cdef vec found, total = splat(0.0)
    cdef bint is_factorised = False
    cdef Py_ssize_t index, lane
    cdef Group group
    for index in range(gaps.n_groups):
        group = gaps.groups[index]
        for lane in range(LANES):
            lanes[lane] = shares[group.rows[lane]] if lane < group.n_rows else 0
        found = load(lanes)
        if any_lane(found > splat(least)):
            if not is_factorised:
                factorise_group(room, group, precision, gaps.width)
            if shortfalls != NULL:
                find_shortfalls(room, gaps, group, mean, precision, shortfalls + group.first_slot)
            is_factorised, total = True, total + keep(found > splat(least), found)
        if is_factorised and (index + 1 == gaps.n_groups or not gaps.groups[index + 1].repeats):
            add_covariances(room, gaps, group, total, scatter)
            is_factorised, total = False, splat(0.0)
