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
    double* deviations              # of one row
    double* root                    # of one P_MM, by Cholesky, with its diagonal inverted
    double* inverse_root


cdef inline vec dot_lanes(const double* left, const double* right, Py_ssize_t size) noexcept nogil:
    cdef vec[4] sums
    cdef Py_ssize_t place, part, whole = size - size % 4
    for part in range(4):
        sums[part] = splat(0.0)
    for place in range(0, whole, 4):
        for part in range(4):
            sums[part] = fma(
                load(left + (place + part) * LANES), load(right + (place + part) * LANES),
                sums[part],
            )
    for place in range(whole, size):
        sums[0] = fma(load(left + place * LANES), load(right + place * LANES), sums[0])
    return (sums[0] + sums[1]) + (sums[2] + sums[3])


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
    cdef double* below
    for b in range(size):
        line, entries = gaps.root + b * size * LANES, precision + missing[b] * n_columns * LANES
        whole = load(entries + missing[b] * LANES)
        inverse = splat(1.0) / square_root(
            maximum(whole - dot_lanes(line, line, b), whole * splat(1e-16))
        )
        store(line + b * LANES, inverse)
        for a in range(b + 1, size):
            below = gaps.root + a * size * LANES
            store(
                below + b * LANES,
                inverse * (load(entries + missing[a] * LANES) - dot_lanes(below, line, b)),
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
    cdef double* deviations = gaps.deviations
    cdef const double* line
    cdef vec value
    for j in range(n_columns):
        store(deviations + j * LANES, splat(lines[j * STEP + row]) - load(means + j * LANES))
    for a in range(size):
        store(deviations + missing[a] * LANES, splat(0.0))
    for a in range(size):
        line = gaps.root + a * size * LANES
        value = dot_lanes(precision + missing[a] * n_columns * LANES, deviations, n_columns)
        store(fills + a * LANES, (value - dot_lanes(line, fills, a)) * load(line + a * LANES))
    for a in range(size - 1, -1, -1):
        line = gaps.root + a * size * LANES
        value = load(fills + a * LANES) * load(line + a * LANES)
        for b in range(a):
            store(fills + b * LANES, fnma(value, load(line + b * LANES), load(fills + b * LANES)))
        store(fills + a * LANES, load(means + missing[a] * LANES) - value)


cdef void add_conditional_covariance(
    Gaps* gaps, Py_ssize_t row, vec shares, Py_ssize_t n_lanes, double* scatters,
    Py_ssize_t scatter_step, Py_ssize_t width,
) noexcept nogil:
    """Add shares x inv(P_MM), for the pattern last factorised, to each lane's scatter."""
    cdef const int32_t* missing = gaps.columns + gaps.starts[row]
    cdef Py_ssize_t size = gaps.starts[row + 1] - gaps.starts[row], a, b, lane
    cdef Py_ssize_t step = size * LANES
    cdef double* upper = gaps.inverse_root      # inv(root)'
    cdef const double* line
    cdef double[8] entries
    for a in range(size):
        line = gaps.root + a * step
        store(upper + a * step + a * LANES, load(line + a * LANES))
        for b in range(a):
            store(
                upper + b * step + a * LANES,
                -load(line + a * LANES)
                * dot_lanes(line + b * LANES, upper + b * step + b * LANES, a - b),
            )
    for a in range(size):
        line = upper + a * step + a * LANES
        for b in range(a + 1):
            store(entries, shares * dot_lanes(line, upper + b * step + a * LANES, size - a))
            for lane in range(n_lanes):
                scatters[lane * scatter_step + missing[a] * width + missing[b]] += entries[lane]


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
