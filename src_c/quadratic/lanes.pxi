# Statistics with rows in the lanes, for a component that has a share in most rows.
#
# Each sum stays a whole vector until the pass is over. Column i has a line of them: the sum of
# share (x - mean)[i], and then those of its products with columns 0 to i.

cdef extern from *:
    enum:
        SIDE "(simd::LANES == 8 ? 5 : 3)"       # of the square of sums that the registers hold


cdef inline Py_ssize_t lane_line(Py_ssize_t column) noexcept nogil:
    return column * (column + 3) // 2 * LANES


cdef inline void sum_triangle(
    const double* lines, Py_ssize_t n_padded, const double* shares, double least,
    const double* mean, double* weighted, double* totals, Py_ssize_t first, Py_ssize_t height,
) noexcept nogil:
    """The sums within a band of columns. Unless it is NULL, `weighted` gets share (x - mean)."""
    cdef vec[SIDE] firsts, deviations
    cdef vec[SIDE][SIDE] seconds
    cdef double[SIDE] centres
    cdef vec share, product
    cdef Py_ssize_t row, i, j
    lines += first * STEP
    for i in range(height):
        firsts[i], centres[i] = splat(0.0), mean[first + i]
        for j in range(height):
            seconds[i][j] = splat(0.0)
    for row from 0 <= row < n_padded by LANES:
        share = load(shares + row)
        share = keep(share > splat(least), share)
        for i in range(height):
            deviations[i] = load(lines + i * STEP + row) - splat(centres[i])
            product = share * deviations[i]
            firsts[i] = firsts[i] + product
            if weighted != NULL:
                store(weighted + i * STEP + row, product)
            for j in range(height):
                if j <= i:
                    seconds[i][j] = fma(product, deviations[j], seconds[i][j])
    for i in range(height):
        add_to(totals + lane_line(first + i), firsts[i])
        for j in range(height):
            if j <= i:
                add_to(totals + lane_line(first + i) + (1 + first + j) * LANES, seconds[i][j])


cdef inline void sum_rectangle(
    const double* lines, Py_ssize_t n_padded, const double* mean, const double* weighted,
    double* totals, Py_ssize_t first, Py_ssize_t height,
) noexcept nogil:
    """The products of a band's weighted deviations with those of SIDE earlier columns."""
    cdef vec[SIDE] products
    cdef vec[SIDE][SIDE] seconds
    cdef vec deviation
    cdef Py_ssize_t row, i, j
    for i in range(height):
        for j in range(SIDE):
            seconds[i][j] = splat(0.0)
    for row from 0 <= row < n_padded by LANES:
        for i in range(height):
            products[i] = in_register(load(weighted + i * STEP + row))
        for j in range(SIDE):
            deviation = load(lines + j * STEP + row) - splat(mean[j])
            for i in range(height):
                seconds[i][j] = fma(products[i], deviation, seconds[i][j])
    for i in range(height):
        for j in range(SIDE):
            add_to(totals + lane_line(first + i) + (1 + j) * LANES, seconds[i][j])


cdef inline void sum_band(
    const double* lines, Py_ssize_t n_padded, const double* shares, double least,
    const double* mean, double* weighted, double* totals, Py_ssize_t first, Py_ssize_t height,
) noexcept nogil:
    cdef Py_ssize_t j
    if first == 0:
        sum_triangle(lines, n_padded, shares, least, mean, NULL, totals, 0, height)
        return
    sum_triangle(lines, n_padded, shares, least, mean, weighted, totals, first, height)
    for j from 0 <= j < first by SIDE:
        sum_rectangle(
            lines + j * STEP, n_padded, mean + j, weighted, totals + j * LANES, first, height
        )


cdef void sum_in_lanes(
    const double* lines, Py_ssize_t n_columns, Py_ssize_t n_padded, const double* shares,
    double least, const double* mean, double* weighted, double* totals,
) noexcept nogil:
    """Add the rows whose share is above `least`. `weighted` is room for SIDE lines."""
    cdef Py_ssize_t first, height
    least = max(least, 1e-280)      # Subnormal products are slow.
    for first from 0 <= first < n_columns by SIDE:
        height = n_columns - first
        if height >= SIDE:
            sum_band(lines, n_padded, shares, least, mean, weighted, totals, first, SIDE)
        elif height == 1:
            sum_band(lines, n_padded, shares, least, mean, weighted, totals, first, 1)
        elif height == 2:
            sum_band(lines, n_padded, shares, least, mean, weighted, totals, first, 2)
        elif height == 3:
            sum_band(lines, n_padded, shares, least, mean, weighted, totals, first, 3)
        else:
            sum_band(lines, n_padded, shares, least, mean, weighted, totals, first, SIDE - 1)


cdef void fold_lanes(
    const double* totals, Py_ssize_t n_columns, double* sums, double* scatter
) noexcept nogil:
    """Add a component's sums, and its scatter's lower triangle, to arrays with no padding."""
    cdef Py_ssize_t i, j
    for i in range(n_columns):
        sums[i] += sum_lanes(load(totals + lane_line(i)))
        for j in range(i + 1):
            scatter[i * n_columns + j] += sum_lanes(load(totals + lane_line(i) + (1 + j) * LANES))
