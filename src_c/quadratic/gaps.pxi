# Missing cells, summed out exactly. Components lie in the lanes: a "number" here is LANES doubles.
#
# With precision P, missing columns M and observed columns O, the missing cells are normal with
# covariance inv(P_MM) about mean_M - inv(P_MM) P_MO (x_O - mean_O). The density of the observed
# cells is the whole density at that expectation, times sqrt(det(2 pi inv(P_MM))). So a row is
# completed, and then takes the same path as any other. Rows with one pattern share one P_MM.

cdef struct Gaps:
    # Row r lacks the columns from columns[starts[r]] up to columns[starts[r + 1]].
    Py_ssize_t starts[TILE + 1]
    int32_t* columns
    int32_t* rows
    Py_ssize_t n_patterns
    Py_ssize_t first_rows[TILE]     # of each pattern
    Py_ssize_t next_rows[TILE]      # with the same pattern, or -1
    double* fills                   # each missing cell's expectation
    double* spare                   # a number for each column
    double* root                    # of one P_MM, by Cholesky, with its diagonal inverted
    double* inverse_root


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
    const double* matrix, Py_ssize_t step, const int32_t* chosen, Py_ssize_t first,
    const double* shared, Py_ssize_t size, double* products, Py_ssize_t n_lines,
) noexcept nogil:
    cdef const double* lines[8]
    cdef vec[8] sums
    cdef vec cell
    cdef Py_ssize_t line, place
    for line in range(n_lines):
        lines[line] = matrix + step * (first + line if chosen == NULL else chosen[first + line])
        sums[line] = splat(0.0)
    for place from 0 <= place < size * LANES by LANES:
        cell = load(shared + place)
        for line in range(n_lines):
            sums[line] = fma(load(lines[line] + place), cell, sums[line])
    for line in range(n_lines):
        store(products + (first + line) * LANES, sums[line])


cdef inline void dot_lines(
    const double* matrix, Py_ssize_t step, const int32_t* chosen, Py_ssize_t first,
    Py_ssize_t stop, const double* shared, Py_ssize_t size, double* products,
) noexcept nogil:
    """products[a] = line a of the matrix (or line chosen[a]) . shared, for first <= a < stop."""
    while first + 8 <= stop:
        dot_block(matrix, step, chosen, first, shared, size, products, 8)
        first += 8
    if first + 4 <= stop:
        dot_block(matrix, step, chosen, first, shared, size, products, 4)
        first += 4
    for first in range(first, stop):
        store(
            products + first * LANES,
            dot_lanes(matrix + step * (first if chosen == NULL else chosen[first]), shared, size),
        )


cdef bint are_ordinary(
    const double* lines, Py_ssize_t n_columns, Py_ssize_t n_padded
) noexcept nogil:
    """Whether no cell is missing, infinite or too large."""
    cdef vec limit = splat(CELL_LIMIT)
    cdef mask left = limit == limit, right = left
    cdef Py_ssize_t j, row
    for j in range(n_columns):
        for row from 0 <= row < n_padded by 2 * LANES:
            left = left & (absolute(load(lines + j * STEP + row)) <= limit)
            right = right & (absolute(load(lines + j * STEP + row + LANES)) <= limit)
    return all_lanes(left & right)


cdef bint find_gaps(
    const double* lines, Py_ssize_t n_columns, Py_ssize_t n_rows, Gaps* gaps
) noexcept nogil:
    """List the missing cells, and chain the rows by pattern. False if some cell is too large."""
    cdef Py_ssize_t[2 * TILE] slots     # a hash table of patterns
    cdef Py_ssize_t row, j, count = 0, size, slot, other
    cdef bint too_large = False
    cdef uint32_t code
    cdef double cell
    for slot in range(2 * TILE):
        slots[slot] = -1
    gaps.starts[0] = 0
    for row in range(n_rows):
        for j in range(n_columns):
            cell = lines[j * STEP + row]
            too_large |= fabs(cell) > CELL_LIMIT
            gaps.rows[count], gaps.columns[count] = <int32_t>row, <int32_t>j
            count += cell != cell
        gaps.starts[row + 1] = count
    for row in range(n_rows):
        size, code = gaps.starts[row + 1] - gaps.starts[row], 0
        if size == 0:
            continue
        for j in range(gaps.starts[row], gaps.starts[row + 1]):
            code = (code + <uint32_t>gaps.columns[j] + 1U) * 2654435761U
        slot = (code >> 16) % (2 * TILE)
        while slots[slot] >= 0:
            other = gaps.first_rows[slots[slot]]
            if size == gaps.starts[other + 1] - gaps.starts[other] and not memcmp(
                gaps.columns + gaps.starts[row], gaps.columns + gaps.starts[other], 4 * size
            ):
                break
            slot = (slot + 1) % (2 * TILE)
        if slots[slot] < 0:
            slots[slot], gaps.first_rows[gaps.n_patterns] = gaps.n_patterns, -1
            gaps.n_patterns += 1
        gaps.next_rows[row] = gaps.first_rows[slots[slot]]
        gaps.first_rows[slots[slot]] = row
    return not too_large


cdef vec factorise_pattern(
    Gaps* gaps, Py_ssize_t row, const double* precision, Py_ssize_t n_columns
) noexcept nogil:
    """Find the root of a row's P_MM, and return log det(2 pi inv(P_MM)) / 2."""
    cdef const int32_t* missing = gaps.columns + gaps.starts[row]
    cdef Py_ssize_t size = gaps.starts[row + 1] - gaps.starts[row], a, b
    cdef vec whole, inverse, result = splat(size * HALF_LOG_2PI), product = splat(1.0)
    cdef const double* entries
    cdef double* line
    cdef double* sums = gaps.spare
    for b in range(size):
        line, entries = gaps.root + b * size * LANES, precision + missing[b] * n_columns * LANES
        dot_lines(gaps.root, size * LANES, NULL, b, size, line, b, sums)
        whole = load(entries + missing[b] * LANES)
        inverse = splat(1.0) / square_root(
            maximum(whole - load(sums + b * LANES), whole * splat(1e-16))
        )
        store(line + b * LANES, inverse)
        for a in range(b + 1, size):
            store(
                gaps.root + (a * size + b) * LANES,
                inverse * (load(entries + missing[a] * LANES) - load(sums + a * LANES)),
            )
        product = product * inverse
        if b == size - 1 or any_lane((product < splat(1e-140)) | (product > splat(1e140))):
            result, product = result + vector_log(product), splat(1.0)
    return result


cdef void expect_cells(
    Gaps* gaps, Py_ssize_t row, const double* lines, const double* means, const double* precision,
    Py_ssize_t n_columns,
) noexcept nogil:
    """Write a row's fills. Its pattern must be the one last factorised."""
    cdef const int32_t* missing = gaps.columns + gaps.starts[row]
    cdef Py_ssize_t size = gaps.starts[row + 1] - gaps.starts[row], a, b, j
    cdef double* fills = gaps.fills + gaps.starts[row] * LANES
    cdef double* deviations = gaps.spare
    cdef const double* line
    cdef vec value
    for j in range(n_columns):
        store(deviations + j * LANES, splat(lines[j * STEP + row]) - load(means + j * LANES))
    for a in range(size):
        store(deviations + missing[a] * LANES, splat(0.0))
    dot_lines(precision, n_columns * LANES, missing, 0, size, deviations, n_columns, fills)
    for a in range(size):
        line = gaps.root + a * size * LANES
        value = load(fills + a * LANES) - dot_lanes(line, fills, a)
        store(fills + a * LANES, value * load(line + a * LANES))
    for a in range(size - 1, -1, -1):
        line = gaps.root + a * size * LANES
        value = load(fills + a * LANES) * load(line + a * LANES)
        for b in range(a):
            store(fills + b * LANES, fnma(value, load(line + b * LANES), load(fills + b * LANES)))
        store(fills + a * LANES, load(means + missing[a] * LANES) - value)


cdef void add_conditional_covariance(
    Gaps* gaps, Py_ssize_t row, const double* shares, double* scatters, Py_ssize_t scatter_step,
    Py_ssize_t width,
) noexcept nogil:
    """Add shares x inv(P_MM), for the pattern last factorised, to each lane's scatter."""
    cdef const int32_t* missing = gaps.columns + gaps.starts[row]
    cdef Py_ssize_t size = gaps.starts[row + 1] - gaps.starts[row], a, b, first, lane
    cdef Py_ssize_t step = size * LANES
    cdef double* upper = gaps.inverse_root      # inv(root)'
    cdef const double* line
    cdef double* sums = gaps.spare
    cdef double* target
    cdef vec inverse
    for a in range(size):
        line = gaps.root + a * step
        inverse = load(line + a * LANES)
        store(upper + a * step + a * LANES, inverse)
        for b in range(a):
            store(upper + a * step + b * LANES, splat(0.0))
        for first in range(0, a, 8):
            dot_lines(
                upper + first * LANES, step, NULL, first, min(first + 8, a), line + first * LANES,
                a - first, sums,
            )
        for b in range(a):
            store(upper + b * step + a * LANES, -inverse * load(sums + b * LANES))
    for a in range(size):
        line = upper + a * step + a * LANES
        dot_lines(upper + a * LANES, step, NULL, 0, a + 1, line, size - a, sums)
        for lane in range(LANES):
            if shares[lane] > 0:
                target = scatters + lane * scatter_step + missing[a] * width
                for b in range(a + 1):
                    target[missing[b]] += shares[lane] * sums[b * LANES + lane]


cdef void write_fills(
    const Gaps* gaps, Py_ssize_t n_rows, Py_ssize_t lane, double* cells, Py_ssize_t row_step,
    Py_ssize_t column_step,
) noexcept nogil:
    """Complete the tile as one component expects it."""
    cdef Py_ssize_t cell
    for cell in range(gaps.starts[n_rows]):
        cells[gaps.rows[cell] * row_step + gaps.columns[cell] * column_step] = (
            gaps.fills[cell * LANES + lane]
        )
