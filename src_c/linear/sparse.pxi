# The two matrix products on a sparse tile, with components in the lanes. `by_row` holds a row's
# scores every `step` doubles, and a table holds a column's components the same way.

cdef enum:
    MOST_VECTORS = 8        # of components at once
    LOOK_AHEAD = 12         # entries; a wide table lives far from the core


cdef inline void multiply_block(
    const Entries* entries, Py_ssize_t n_rows, double* table, double* by_row, Py_ssize_t step,
    bint into_table, Py_ssize_t n_vectors,
) noexcept nogil:
    cdef vec[MOST_VECTORS] held
    cdef vec value
    cdef double* line
    cdef const int32_t* columns = entries.columns
    cdef const double* values = entries.values
    cdef Py_ssize_t row, entry, v, last = entries.offsets[n_rows] - 1
    for row in range(n_rows):
        for v in range(n_vectors):
            held[v] = load(by_row + row * step + v * LANES)
        for entry in range(entries.offsets[row], entries.offsets[row + 1]):
            line = table + columns[min(entry + LOOK_AHEAD, last)] * step
            for v in range(0, n_vectors * LANES, 8):
                prefetch(line + v)
            line = table + columns[entry] * step
            value = splat(values[entry])
            for v in range(n_vectors):
                if into_table:
                    store(line + v * LANES, fma(value, held[v], load(line + v * LANES)))
                else:
                    held[v] = fma(value, load(line + v * LANES), held[v])
        if not into_table:
            for v in range(n_vectors):
                store(by_row + row * step + v * LANES, held[v])


cdef inline void multiply_entries(
    const Entries* entries, Py_ssize_t n_rows, double* table, double* by_row, Py_ssize_t step,
    bint into_table,
) noexcept nogil:
    """by_row += X @ table or, if `into_table`, table += X.T @ by_row."""
    cdef Py_ssize_t remaining = step // LANES, count
    while remaining:
        count = even_share(remaining, MOST_VECTORS)
        if count == 1:
            multiply_block(entries, n_rows, table, by_row, step, into_table, 1)
        elif count == 2:
            multiply_block(entries, n_rows, table, by_row, step, into_table, 2)
        elif count == 3:
            multiply_block(entries, n_rows, table, by_row, step, into_table, 3)
        elif count == 4:
            multiply_block(entries, n_rows, table, by_row, step, into_table, 4)
        elif count == 5:
            multiply_block(entries, n_rows, table, by_row, step, into_table, 5)
        elif count == 6:
            multiply_block(entries, n_rows, table, by_row, step, into_table, 6)
        elif count == 7:
            multiply_block(entries, n_rows, table, by_row, step, into_table, 7)
        else:
            multiply_block(entries, n_rows, table, by_row, step, into_table, 8)
        table += count * LANES
        by_row += count * LANES
        remaining -= count


cdef void score_entries(
    const Entries* entries, double* table, Tile* tile, double* by_row
) noexcept nogil:
    cdef Py_ssize_t step = whole_vectors(tile.n_components)
    transpose(tile.scores, STEP, step, tile.n_rows, by_row, step)
    multiply_entries(entries, tile.n_rows, table, by_row, step, False)
    transpose(by_row, step, tile.n_rows, step, tile.scores, STEP)


cdef void sum_entries(
    const Entries* entries, const Tile* tile, double* table, double* by_row
) noexcept nogil:
    cdef Py_ssize_t step = whole_vectors(tile.n_components)
    transpose(tile.scores, STEP, step, tile.n_rows, by_row, step)
    multiply_entries(entries, tile.n_rows, table, by_row, step, True)


cdef void assign_entries(
    const Entries* entries, const Tile* tile, double* sums, Py_ssize_t n_columns
) noexcept nogil:
    """Add each row, by its weight, to its component's line of the (components, columns) sums."""
    cdef const int32_t* columns = entries.columns
    cdef const double* values = entries.values
    cdef double* line
    cdef double weight
    cdef Py_ssize_t row, entry
    for row in range(tile.n_rows):
        if tile.assignments[row] >= 0:
            line, weight = sums + tile.assignments[row] * n_columns, tile.weights[row]
            for entry in range(entries.offsets[row], entries.offsets[row + 1]):
                line[columns[entry]] += weight * values[entry]
