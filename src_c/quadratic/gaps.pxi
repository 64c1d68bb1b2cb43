# Finding a tile's missing cells, and setting its incomplete rows side by side in the lanes.

cdef struct Group:
    # Up to LANES rows. Slot a * LANES + lane stands for that lane's missing cell number a.
    const uint8_t* rows
    Py_ssize_t n_rows
    Py_ssize_t size             # the most gaps in one of them
    Py_ssize_t first_slot
    const int32_t* columns      # of each slot, or the number of columns if it is spare
    bint repeats                # whether each lane has the pattern that it had in the last group


cdef struct Gaps:
    double* cells               # the tile by rows, `width` apart, with its NaNs
    Py_ssize_t n_columns, width
    # Missing cells are listed by row. Those of row r are from starts[r] up to starts[r + 1].
    Py_ssize_t starts[TILE + 1]
    int32_t* rows
    int32_t* columns
    int32_t* slots
    int32_t* slot_columns
    uint8_t order[TILE]
    Group groups[TILE]
    Py_ssize_t n_cells, n_slots, n_groups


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


cdef inline Py_ssize_t count_gaps(const Gaps* gaps, Py_ssize_t row) noexcept nogil:
    return gaps.starts[row + 1] - gaps.starts[row]


cdef bint list_gaps(Gaps* gaps, Py_ssize_t n_rows) noexcept nogil:
    """List the missing ones among the cells. False if some cell is too large."""
    cdef Py_ssize_t row, j, lane, count = 0
    cdef vec cells, limit = splat(CELL_LIMIT)
    cdef mask too_large = limit != limit
    cdef uint64_t pattern, lanes
    cdef int32_t* columns = gaps.columns
    cdef int32_t* rows = gaps.rows
    gaps.starts[0] = 0
    for row in range(n_rows):
        for j from 0 <= j < gaps.width by LANES:
            cells = load(gaps.cells + row * gaps.width + j)
            too_large = too_large | (absolute(cells) > limit)
            pattern = lane_bits(~(cells == cells))
            lanes = SET_LANES[pattern]
            for lane in range(LANES):
                columns[count + lane] = <int32_t>j + (<uint8_t*>&lanes)[lane]
            for lane in range(LANES):
                rows[count + lane] = <int32_t>row
            count += N_SET_LANES[pattern]
        gaps.starts[row + 1] = count
    gaps.n_cells = count
    return not any_lane(too_large)


cdef Py_ssize_t order_rows(Gaps* gaps, Py_ssize_t n_rows) noexcept nogil:
    """Order the incomplete rows by their number of gaps and then by pattern, and count them."""
    cdef uint64_t[TILE] keys    # the number of gaps, a hash of their columns, and the row
    cdef Py_ssize_t row, cell, place, count = 0
    for row in range(n_rows):
        keys[row] = 0
    for cell in range(gaps.n_cells):
        row = gaps.rows[cell]
        keys[row] = (keys[row] + <uint64_t>gaps.columns[cell] + 1U) * 2654435761U & 0xFFFFFFFFU
    for row in range(n_rows):
        keys[count] = <uint64_t>count_gaps(gaps, row) << 40 | keys[row] << 8 | <uint64_t>row
        count += count_gaps(gaps, row) > 0
    sort(&keys[0], &keys[0] + count)
    for place in range(count):
        gaps.order[place] = keys[place] & 255
    return count


cdef void group_rows(Gaps* gaps, Py_ssize_t n_rows) noexcept nogil:
    cdef Py_ssize_t count = order_rows(gaps, n_rows), first, lane, cell, slot
    cdef Py_ssize_t[TILE] origins       # the slot that each row's cell 0 would have
    cdef Group* group = &gaps.groups[0]
    cdef int32_t* columns = gaps.slot_columns
    gaps.n_slots, gaps.n_groups = 0, (count + LANES - 1) // LANES
    for first from 0 <= first < count by LANES:
        group.rows, group.n_rows = &gaps.order[first], min(LANES, count - first)
        group.size = count_gaps(gaps, group.rows[group.n_rows - 1])
        group.first_slot, group.columns = gaps.n_slots, columns + gaps.n_slots
        for lane in range(group.n_rows):
            origins[group.rows[lane]] = gaps.n_slots + lane - gaps.starts[group.rows[lane]] * LANES
        gaps.n_slots += group.size * LANES
        group += 1
    for slot in range(gaps.n_slots):
        columns[slot] = <int32_t>gaps.n_columns
    for cell in range(gaps.n_cells):
        slot = origins[gaps.rows[cell]] + cell * LANES
        gaps.slots[cell], columns[slot] = <int32_t>slot, gaps.columns[cell]
    for first in range(gaps.n_groups):
        group = &gaps.groups[first]
        group.repeats = first > 0 and group.size == (group - 1).size and not memcmp(
            group.columns, (group - 1).columns, group.size * LANES * sizeof(int32_t)
        )


cdef void write_fills(
    const Gaps* gaps, const double* mean, const double* shortfalls, double* cells,
    Py_ssize_t row_step, Py_ssize_t column_step,
) noexcept nogil:
    """Complete the tile. Each slot's `shortfall` is from the mean."""
    cdef Py_ssize_t cell, column
    for cell in range(gaps.n_cells):
        column = gaps.columns[cell]
        cells[gaps.rows[cell] * row_step + column * column_step] = (
            mean[column] - shortfalls[gaps.slots[cell]]
        )
