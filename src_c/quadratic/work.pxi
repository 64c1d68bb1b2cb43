# A thread's scratch.

cdef Py_ssize_t SHORTFALLS_PER_CELL = 4         # that there is room for


cdef struct Work:
    # Its start, with pointers into the rest.
    double* lines
    double* rows        # the tile by rows; while scoring, its whitened lines
    double* centred
    double* weighted
    Gaps gaps
    Room room
    double* shortfalls
    Py_ssize_t shortfall_step       # between components', or 0 if each overwrites the last


cdef Py_ssize_t lay_out_work(
    Py_ssize_t n_rows, Py_ssize_t size, Py_ssize_t width, Py_ssize_t row_step, double* scratch
) noexcept nogil:
    """Return the doubles of scratch needed and, unless it is NULL, set its pointers."""
    cdef Py_ssize_t n_cells = round_up(min(n_rows, <Py_ssize_t>TILE), LANES) * size + LANES
    cdef Py_ssize_t[11] sizes = [
        sizeof(Work) // 8 + 1, width * STEP, row_step * STEP, CHUNK * row_step,
        SIDE * STEP, 2 * n_cells, n_cells * SHORTFALLS_PER_CELL, TILE * width, width * LANES,
        size * LANES, size * root_step(size),
    ]
    cdef Py_ssize_t[11] ends
    cdef Py_ssize_t part, total = 0
    for part in range(11):
        total += round_up(sizes[part], 8)
        ends[part] = total
    cdef Work* work = <Work*>scratch
    if work == NULL:
        return total
    work.lines, work.rows = scratch + ends[0], scratch + ends[1]
    work.centred, work.weighted = scratch + ends[2], scratch + ends[3]
    cdef int32_t* lists = <int32_t*>(scratch + ends[4])
    work.gaps.rows, work.gaps.columns = lists, lists + n_cells
    work.gaps.slots, work.gaps.slot_columns = lists + 2 * n_cells, lists + 3 * n_cells
    work.shortfalls, work.gaps.cells = scratch + ends[5], scratch + ends[6]
    work.gaps.n_columns, work.gaps.width = size, width
    work.room = Room(scratch + ends[7], scratch + ends[8], scratch + ends[9])
    return total


cdef inline void place_tile(Tile* tile, Py_ssize_t first, Py_ssize_t stop) noexcept nogil:
    tile.first_row, tile.n_rows = first, min(<Py_ssize_t>TILE, stop - first)
    tile.n_padded = round_up(tile.n_rows, 2 * LANES)
