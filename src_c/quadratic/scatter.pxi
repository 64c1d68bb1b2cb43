# Statistics: sums of share (x - mean) and of share (x - mean)(x - mean)', lower triangle only.
#
# A few columns are summed with rows in the lanes. Beyond that, columns lie in the lanes, which
# lets a component visit only the rows that it has a share in.

cdef enum:
    CHUNK = 64      # rows centred at once
    HEIGHT = 4      # lines of a scatter matrix, and
    BREADTH = 3     # vectors of each, summed at once

# A row is left out of a component's sums if its share is this small beside the largest so far.
cdef double NEGLIGIBLE = 1e-14


cdef inline void sum_few_columns(
    const double* lines, Py_ssize_t n_padded, const double* shares, const double* mean,
    double* sums, double* scatter, Py_ssize_t width, Py_ssize_t n_columns,
) noexcept nogil:
    cdef vec[FEW_COLUMNS] firsts, deviations
    cdef vec[FEW_COLUMNS * FEW_COLUMNS] seconds
    cdef vec share, weighted
    cdef Py_ssize_t row, i, j
    for i in range(n_columns):
        firsts[i] = splat(0.0)
        for j in range(n_columns):
            seconds[i * n_columns + j] = splat(0.0)
    for row from 0 <= row < n_padded by LANES:
        share = load(shares + row)
        share = keep(share > splat(1e-280), share)      # Subnormal products are slow.
        for i in range(n_columns):
            deviations[i] = load(lines + i * STEP + row) - splat(mean[i])
            weighted = share * deviations[i]
            firsts[i] = firsts[i] + weighted
            for j in range(n_columns):
                if j <= i:
                    seconds[i * n_columns + j] = fma(
                        weighted, deviations[j], seconds[i * n_columns + j]
                    )
    for i in range(n_columns):
        sums[i] += sum_lanes(firsts[i])
        for j in range(n_columns):
            if j <= i:
                scatter[i * width + j] += sum_lanes(seconds[i * n_columns + j])


cdef void sum_lines(
    const double* lines, Py_ssize_t n_columns, Py_ssize_t n_padded, const double* shares,
    const double* mean, double* sums, double* scatter, Py_ssize_t width,
) noexcept nogil:
    if n_columns == 1:
        sum_few_columns(lines, n_padded, shares, mean, sums, scatter, width, 1)
    elif n_columns == 2:
        sum_few_columns(lines, n_padded, shares, mean, sums, scatter, width, 2)
    elif n_columns == 3:
        sum_few_columns(lines, n_padded, shares, mean, sums, scatter, width, 3)
    else:
        sum_few_columns(lines, n_padded, shares, mean, sums, scatter, width, 4)


cdef inline void centre_block(
    const double* rows, const Py_ssize_t* places, const double* roots, Py_ssize_t count,
    const double* mean, double* sums, double* centred, Py_ssize_t row_step, Py_ssize_t n_vectors,
) noexcept nogil:
    cdef vec[4] centres, totals
    cdef vec root, deviation
    cdef const double* cells
    cdef Py_ssize_t row, v
    for v in range(n_vectors):
        centres[v], totals[v] = load(mean + v * LANES), splat(0.0)
    for row in range(count):
        root, cells = splat(roots[row]), rows + places[row] * row_step
        for v in range(n_vectors):
            deviation = root * (load(cells + v * LANES) - centres[v])
            totals[v] = fma(root, deviation, totals[v])
            store(centred + row * row_step + v * LANES, deviation)
    for v in range(n_vectors):
        store(sums + v * LANES, load(sums + v * LANES) + totals[v])


cdef void centre_rows(
    const double* rows, const Py_ssize_t* places, const double* roots, Py_ssize_t count,
    const double* mean, double* sums, double* centred, Py_ssize_t row_step, Py_ssize_t width,
) noexcept nogil:
    """centred = root (x - mean) for the rows at `places`, and sums += root^2 (x - mean)."""
    cdef Py_ssize_t j = 0
    while j + 4 * LANES <= width:
        centre_block(rows + j, places, roots, count, mean + j, sums + j, centred + j, row_step, 4)
        j += 4 * LANES
    if j + 2 * LANES <= width:
        centre_block(rows + j, places, roots, count, mean + j, sums + j, centred + j, row_step, 2)
        j += 2 * LANES
    if j < width:
        centre_block(rows + j, places, roots, count, mean + j, sums + j, centred + j, row_step, 1)


cdef inline void multiply_block(
    const double* down, const double* across, Py_ssize_t count, Py_ssize_t row_step,
    double* scatter, Py_ssize_t width, Py_ssize_t n_vectors,
) noexcept nogil:
    cdef vec[HEIGHT * BREADTH] sums
    cdef vec[BREADTH] cells
    cdef vec cell
    cdef double* target
    cdef Py_ssize_t _, i, v
    for i in range(HEIGHT * BREADTH):
        sums[i] = splat(0.0)
    for i in range(HEIGHT):
        prefetch(scatter + i * width)
        prefetch(scatter + i * width + n_vectors * LANES - 1)
    if n_vectors == 1:
        # Four sums would wait on one another, so odd rows get four of their own.
        for _ in range(count // 2):
            for v in range(2):
                cells[v] = load(across + v * row_step)
                for i in range(HEIGHT):
                    cell = splat(down[v * row_step + i])
                    sums[v * HEIGHT + i] = fma(cell, cells[v], sums[v * HEIGHT + i])
            down += 2 * row_step
            across += 2 * row_step
        for i in range(HEIGHT):
            sums[i] = sums[i] + sums[HEIGHT + i]
        count %= 2
    for _ in range(count):
        for v in range(n_vectors):
            cells[v] = load(across + v * LANES)
        for i in range(HEIGHT):
            cell = splat(down[i])
            for v in range(n_vectors):
                sums[i * n_vectors + v] = fma(cell, cells[v], sums[i * n_vectors + v])
        down += row_step
        across += row_step
    for i in range(HEIGHT):
        for v in range(n_vectors):
            target = scatter + i * width + v * LANES
            store(target, load(target) + sums[i * n_vectors + v])


cdef void add_outer_products(
    const double* centred, Py_ssize_t count, Py_ssize_t row_step, Py_ssize_t n_columns,
    double* scatter, Py_ssize_t width,
) noexcept nogil:
    """scatter += centred' centred, in every block that touches the lower triangle."""
    cdef Py_ssize_t i, j, reach
    cdef double* block
    for j from 0 <= j < n_columns by BREADTH * LANES:
        for i from j - j % HEIGHT <= i < n_columns by HEIGHT:
            reach, block = i + HEIGHT - j, scatter + i * width + j
            if reach <= LANES:
                multiply_block(centred + i, centred + j, count, row_step, block, width, 1)
            elif reach <= 2 * LANES:
                multiply_block(centred + i, centred + j, count, row_step, block, width, 2)
            else:
                multiply_block(centred + i, centred + j, count, row_step, block, width, 3)


cdef double sum_rows(
    const double* rows, Py_ssize_t n_columns, Py_ssize_t n_rows, Py_ssize_t row_step,
    const double* shares, double least, const double* mean, double* centred, double* sums,
    double* scatter, Py_ssize_t width,
) noexcept nogil:
    """Add the rows whose share is above `least`, and return those shares' total.

    `scatter` may be NULL. Rows, sums and the scatter's lines are padded with zeros to `width`.
    """
    cdef Py_ssize_t[TILE] places
    cdef double[TILE + 8] roots
    cdef Py_ssize_t count = 0, row, first, size
    cdef vec total = splat(0.0)
    for row in range(n_rows):
        places[count], roots[count] = row, shares[row]
        count += shares[row] > least
    store(roots + count, total)
    for row from 0 <= row < count by LANES:
        total = total + load(roots + row)
        store(roots + row, square_root(load(roots + row)))
    for first from 0 <= first < count by CHUNK:
        size = min(<Py_ssize_t>CHUNK, count - first)
        centre_rows(rows, places + first, roots + first, size, mean, sums, centred, row_step, width)
        if scatter != NULL:
            add_outer_products(centred, size, row_step, n_columns, scatter, width)
    return sum_lanes(total)
