# Statistics with columns in the lanes, which lets a component visit only its members: the sums of
# share (x - mean) and of share (x - mean)(x - mean)', lower triangle only.

cdef enum:
    CHUNK = 64      # rows centred at once
    BREADTH = 3     # vectors of each of HEIGHT lines of a scatter matrix, summed at once


cdef extern from *:
    enum:
        HEIGHT "(simd::LANES == 8 ? 8 : 4)"


cdef inline void centre_block(
    const double* rows, const uint8_t* places, const double* roots, Py_ssize_t count,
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
    const double* rows, const uint8_t* places, const double* roots, Py_ssize_t count,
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
    cdef vec[BREADTH][HEIGHT] sums
    cdef vec[BREADTH] cells
    cdef vec cell
    cdef Py_ssize_t _, i, v
    for i in range(HEIGHT):
        for v in range(BREADTH):
            sums[v][i] = splat(0.0)
        prefetch(scatter + i * width)
        prefetch(scatter + i * width + n_vectors * LANES - 1)
    if n_vectors * HEIGHT < 8:
        # So few sums would wait on one another, so odd rows get their own.
        for _ in range(count // 2):
            for v in range(2):
                cells[v] = load(across + v * row_step)
                for i in range(HEIGHT):
                    sums[v][i] = fma(splat(down[v * row_step + i]), cells[v], sums[v][i])
            down += 2 * row_step
            across += 2 * row_step
        for i in range(HEIGHT):
            sums[0][i] = sums[0][i] + sums[1][i]
        count %= 2
    for _ in range(count):
        for v in range(n_vectors):
            cells[v] = in_register(load(across + v * LANES))
        for i in range(HEIGHT):
            cell = splat(down[i])
            for v in range(n_vectors):
                sums[v][i] = fma(cell, cells[v], sums[v][i])
        down += row_step
        across += row_step
    for i in range(HEIGHT):
        for v in range(n_vectors):
            add_to(scatter + i * width + v * LANES, sums[v][i])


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
    const double* rows, Py_ssize_t n_columns, Py_ssize_t row_step, const Members* members,
    const double* shares, const double* mean, double* centred, double* sums, double* scatter,
    Py_ssize_t width,
) noexcept nogil:
    """Add the members' rows, and return the total of their shares.

    `scatter` may be NULL. Rows, sums and the scatter's lines are padded with zeros to `width`.
    """
    cdef double[TILE + 8] roots
    cdef Py_ssize_t count = members.count, row, first, size
    cdef vec total = splat(0.0)
    for row in range(count):
        roots[row] = shares[members.rows[row]]
    store(roots + count, total)
    for row from 0 <= row < count by LANES:
        total = total + load(roots + row)
        store(roots + row, square_root(load(roots + row)))
    for first from 0 <= first < count by CHUNK:
        size = min(<Py_ssize_t>CHUNK, count - first)
        centre_rows(
            rows, &members.rows[first], roots + first, size, mean, sums, centred, row_step, width
        )
        if scatter != NULL:
            add_outer_products(centred, size, row_step, n_columns, scatter, width)
    return sum_lanes(total)
