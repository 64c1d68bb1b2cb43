# Presents a tile as contiguous lines of at least one vector, copying it only if it is not.
#
# A line is a slice or, with slices in lanes, one element of every slice. The last vector of a
# line overlaps the one before, so no loop has a scalar tail.

cdef struct Tile:
    Py_ssize_t width
    Py_ssize_t n_lines
    Py_ssize_t length                   # of a line in the arrays
    Py_ssize_t padded                   # of a line as the loops see it
    Py_ssize_t offsets[N_ARRAYS]
    const Axis* between                 # lines
    const Axis* within
    real* copies[N_ARRAYS]
    real* lines[N_ARRAYS]               # in the array or in its copy
    Py_ssize_t line_step[N_ARRAYS]
    Py_ssize_t operand_held[3]          # the offset, width and depth of the operand's lines
    size_t prefetch_shift               # in bytes from the input's lines


cdef inline void copy_strided(
    const real* source, Py_ssize_t source_line, Py_ssize_t source_step,
    real* target, Py_ssize_t target_line, Py_ssize_t target_step,
    Py_ssize_t n_lines, Py_ssize_t length,
) noexcept nogil:
    cdef Py_ssize_t line, i
    for line in range(n_lines):
        for i in range(length):
            target[line * target_line + i * target_step] = source[
                line * source_line + i * source_step
            ]


cdef inline void transpose_strip(
    const real* source, Py_ssize_t source_step, Py_ssize_t source_advance,
    real* target, Py_ssize_t target_step, Py_ssize_t target_advance, Py_ssize_t length,
) noexcept nogil:
    cdef Py_ssize_t i, last = length - 4
    for i in range(0, last, 4):
        transpose_4x4(
            source + i * source_advance, source_step, target + i * target_advance, target_step
        )
    transpose_4x4(
        source + last * source_advance, source_step, target + last * target_advance, target_step
    )


cdef void transpose(
    const real* source, Py_ssize_t source_step, real* target, Py_ssize_t target_step,
    Py_ssize_t n_rows, Py_ssize_t n_columns,
) noexcept nogil:
    """target[j * target_step + i] = source[i * source_step + j]."""
    cdef Py_ssize_t i
    # With constant steps, the compiler turns two and three interleaved lines into shuffles.
    if n_columns == source_step == 2:
        copy_strided(source, 2, 1, target, 1, target_step, n_rows, 2)
    elif n_columns == source_step == 3:
        copy_strided(source, 3, 1, target, 1, target_step, n_rows, 3)
    elif n_rows == target_step == 2:
        copy_strided(source, 1, source_step, target, 2, 1, n_columns, 2)
    elif n_rows == target_step == 3:
        copy_strided(source, 1, source_step, target, 3, 1, n_columns, 3)
    elif n_rows < 4:
        copy_strided(source, source_step, 1, target, 1, target_step, n_rows, n_columns)
    elif n_columns < 4:
        copy_strided(source, 1, source_step, target, target_step, 1, n_columns, n_rows)
    else:
        # The inner loop runs along the longer side, and the last block of each side overlaps.
        for i in range(0, min(n_rows, n_columns), 4):
            if n_rows >= n_columns:
                i = min(i, n_columns - 4)
                transpose_strip(
                    source + i, source_step, source_step, target + i * target_step, target_step, 1,
                    n_rows,
                )
            else:
                i = min(i, n_rows - 4)
                transpose_strip(
                    source + i * source_step, source_step, 1, target + i, target_step, target_step,
                    n_columns,
                )


cdef inline bint find_lines(Tile* tile, int array, const real* data) noexcept nogil:
    """Point to the array's own lines if the loops can use them, and otherwise to its copy."""
    cdef bint direct = tile.within.step[array] == 1 and tile.length >= LANES
    tile.lines[array] = <real*>data + tile.offsets[array] if direct else tile.copies[array]
    tile.line_step[array] = tile.between.step[array] if direct else tile.padded
    return direct


cdef void fetch(Tile* tile, int array, const real* data, real padding) noexcept nogil:
    if find_lines(tile, array, data):
        return
    cdef const real* source = data + tile.offsets[array]
    cdef real* copy = tile.copies[array]
    cdef Py_ssize_t between = tile.between.step[array], within = tile.within.step[array]
    cdef Py_ssize_t line, i, length = tile.length, padded = tile.padded
    if length < LANES:
        for line in range(tile.n_lines):
            store(copy + line * LANES, splat(padding))
    if within == 0:
        for line in range(tile.n_lines):
            for i in range(length):
                copy[line * padded + i] = source[line * between]
    elif between == 1:
        transpose(source, within, copy, padded, length, tile.n_lines)
    else:
        copy_strided(source, between, within, copy, padded, 1, tile.n_lines, length)


cdef void put_back(const Tile* tile, real* output) noexcept nogil:
    cdef const real* copy = tile.copies[OUTPUT]
    cdef real* target = output + tile.offsets[OUTPUT]
    cdef Py_ssize_t between = tile.between.step[OUTPUT], within = tile.within.step[OUTPUT]
    if tile.lines[OUTPUT] != copy:
        return
    if between == 1:
        transpose(copy, tile.padded, target, within, tile.n_lines, tile.length)
    else:
        copy_strided(copy, tile.padded, 1, target, between, within, tile.n_lines, tile.length)


cdef inline vec combined(vec x, vec operand, int combination) noexcept nogil:
    if combination == ADD:
        return x + operand
    if combination == WEIGH:  # A zero weight removes its term, even an infinite or NaN one.
        return select(operand == splat(0), splat(-INFINITE), x)
    return select(
        (x < splat(0)) | (operand < splat(0)), splat(UNDEFINED), x * splat(LARGE) * operand
    )


cdef inline void combine(Tile* tile, int combination) noexcept nogil:
    """Replace the input's lines with their combination with the operand's."""
    cdef Py_ssize_t line, i, length = tile.padded, last = tile.padded - LANES
    cdef const real* x
    cdef const real* operand
    cdef real* target
    cdef vec end
    for line in range(tile.n_lines):
        x = tile.lines[INPUT] + line * tile.line_step[INPUT]
        operand = tile.lines[OPERAND] + line * tile.line_step[OPERAND]
        target = tile.copies[INPUT] + line * length
        end = combined(load(x + last), load(operand + last), combination)  # x may be the target.
        i = 0
        while i < last:
            store(target + i, combined(load(x + i), load(operand + i), combination))
            i += LANES
        store(target + last, end)
    tile.lines[INPUT] = tile.copies[INPUT]
    tile.line_step[INPUT] = length


cdef void open_tile(
    const Plan* plan, Tile* tile, Py_ssize_t group, Py_ssize_t index
) noexcept nogil:
    tile.offsets[INPUT] = tile.offsets[OPERAND] = tile.offsets[OUTPUT] = 0
    tile.width = locate(&plan.across, group, tile.offsets)
    cdef Py_ssize_t depth = locate(&plan.along, index, tile.offsets)
    if plan.slices_in_lanes:
        tile.between, tile.within = cut_axis(&plan.along), cut_axis(&plan.across)
        tile.n_lines, tile.length = depth, tile.width
    else:
        tile.between, tile.within = cut_axis(&plan.across), cut_axis(&plan.along)
        tile.n_lines, tile.length = tile.width, depth
    tile.padded = max(tile.length, LANES)

    fetch(tile, INPUT, plan.input, 0 if plan.operation == NORMALISE else -INFINITE)
    if plan.combination != NO_OPERAND:
        # One prior or one row of weights serves tile after tile.
        if (
            tile.operand_held[0] != tile.offsets[OPERAND]
            or tile.operand_held[1] != tile.width
            or tile.operand_held[2] != depth
        ):
            fetch(tile, OPERAND, plan.operand, 0)
            tile.operand_held[:] = [tile.offsets[OPERAND], tile.width, depth]
        if plan.combination == ADD:
            combine(tile, ADD)
        elif plan.combination == WEIGH:
            combine(tile, WEIGH)
        else:
            combine(tile, MULTIPLY)
    find_lines(tile, OUTPUT, plan.output)
    tile.prefetch_shift = (
        <size_t>plan.input + (tile.offsets[INPUT] + plan.lookahead) * sizeof(real)
        - <size_t>tile.lines[INPUT]
    )
