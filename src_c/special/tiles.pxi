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
        transpose(source, within, length, tile.n_lines, copy, padded)
    else:
        copy_strided(source, between, within, copy, padded, 1, tile.n_lines, length)


cdef void fetch_integers(const Plan* plan, Tile* tile, real padding) noexcept nogil:
    """Convert the input in the order in which it lies, by way of the output's copy if need be."""
    cdef const char* source = <const char*>plan.input + tile.offsets[INPUT] * plan.item_size
    cdef Py_ssize_t between = tile.between.step[INPUT] * plan.item_size
    cdef Py_ssize_t within = tile.within.step[INPUT] * plan.item_size
    cdef Py_ssize_t line, n_lines = tile.n_lines
    cdef real* copy = tile.copies[INPUT]
    cdef real* spare = tile.copies[OUTPUT]
    tile.lines[INPUT], tile.line_step[INPUT] = copy, tile.padded
    for line in range(n_lines if tile.length < LANES else 0):
        store(copy + line * LANES, splat(padding))
    if within == n_lines * between:
        convert_run(source, plan.input_type, between, n_lines * tile.length, spare)
        transpose(spare, n_lines, tile.length, n_lines, copy, tile.padded)
        return
    for line in range(n_lines):
        convert_run(
            source + line * between, plan.input_type, within, tile.length, copy + line * tile.padded
        )


cdef void put_back(const Tile* tile, real* output) noexcept nogil:
    cdef const real* copy = tile.copies[OUTPUT]
    cdef real* target = output + tile.offsets[OUTPUT]
    cdef Py_ssize_t between = tile.between.step[OUTPUT], within = tile.within.step[OUTPUT]
    if tile.lines[OUTPUT] != copy:
        return
    if between == 1:
        transpose(copy, tile.padded, tile.n_lines, tile.length, target, within)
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


cdef inline void combine(Tile* tile, int combination, const real* one_a_line) noexcept nogil:
    """Replace the input's lines with their combination with the operand's, or with one number."""
    cdef Py_ssize_t line, i, length = tile.padded, last = tile.padded - LANES
    cdef Py_ssize_t ahead = 2 * tile.line_step[INPUT] * sizeof(real)
    cdef const real* x
    cdef const real* operand = one_a_line
    cdef real* target
    cdef vec end, other
    for line in range(tile.n_lines):
        x = tile.lines[INPUT] + line * tile.line_step[INPUT]
        target = tile.copies[INPUT] + line * length
        if one_a_line == NULL:
            operand = tile.lines[OPERAND] + line * tile.line_step[OPERAND]
            other = load(operand + last)
        else:
            other = splat(one_a_line[line * tile.between.step[OPERAND]])
        end = combined(load(x + last), other, combination)  # x may be the target.
        for i from 0 <= i < last by LANES:
            if one_a_line == NULL:
                other = load(operand + i)
            else:
                prefetch(<const void*>(<size_t>(x + i) + ahead))
            store(target + i, combined(load(x + i), other, combination))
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

    cdef real padding = 0 if plan.operation == NORMALISE else -INFINITE
    if REAL_TYPE == cnp.NPY_FLOAT64 and plan.input_type != REAL_TYPE:
        fetch_integers(plan, tile, padding)
    else:
        fetch(tile, INPUT, plan.input, padding)
    if plan.combination >= ADD and tile.within.step[OPERAND] == 0 and tile.length >= LANES:
        if plan.combination == ADD:
            combine(tile, ADD, plan.operand + tile.offsets[OPERAND])
        else:
            combine(tile, MULTIPLY, plan.operand + tile.offsets[OPERAND])
    elif plan.combination != NO_OPERAND:
        # One prior or one row of weights serves tile after tile.
        if (
            tile.operand_held[0] != tile.offsets[OPERAND]
            or tile.operand_held[1] != tile.width
            or tile.operand_held[2] != depth
        ):
            fetch(tile, OPERAND, plan.operand, 0)
            tile.operand_held[:] = [tile.offsets[OPERAND], tile.width, depth]
        if plan.combination == ADD:
            combine(tile, ADD, NULL)
        elif plan.combination == WEIGH:
            combine(tile, WEIGH, NULL)
        else:
            combine(tile, MULTIPLY, NULL)
    find_lines(tile, OUTPUT, plan.output)
    tile.prefetch_shift = (
        <size_t>plan.input + (tile.offsets[INPUT] + plan.lookahead) * plan.item_size
        - <size_t>tile.lines[INPUT]
    )
