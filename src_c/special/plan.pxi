# Cuts arrays of any layout into tiles.
#
# A slice is the set of elements that share one normaliser. A tile is `depth` elements of each of
# `width` slices. The tiles of the same slices form a group.

cdef enum:
    INPUT, OPERAND, OUTPUT, N_ARRAYS

cdef enum:
    MAX_AXES = 64
    TILE_BYTES = 16384      # Two passes over a tile, and its copies, stay in the first cache.
    ROW_BYTES = 262144      # Softmax takes each exponential once if a slice fits in one tile.
    STRIP_BYTES = 4096      # Shorter pieces of each row would defeat the hardware's prefetch.
    STRIP_DEPTH = 32
    MAX_ROWS = 256
    MOST_FOLDED = 64


cdef struct Axis:
    Py_ssize_t size
    Py_ssize_t step[N_ARRAYS]  # in elements


cdef struct Tiling:
    # The reduced axes, or the kept ones. One of them is cut in pieces; the rest are looped over.
    Axis axes[MAX_AXES]  # by rising step in the input
    int n_axes
    int cut
    Py_ssize_t piece
    Py_ssize_t pieces_on_cut
    Py_ssize_t n_pieces


cdef struct Plan:
    int operation
    int combination
    const real* input       # or integers, of `input_type` and `item_size`
    int input_type
    Py_ssize_t item_size
    const real* operand
    real* output
    real* sign
    Tiling along
    Tiling across
    bint slices_in_lanes    # Otherwise a vector holds consecutive elements of one slice.
    Py_ssize_t fold         # Each slice is cut into this many neighbouring ones. See `unfold`.
    Py_ssize_t lookahead    # From a tile to the input that is needed next, in elements.


cdef inline Py_ssize_t pieces(Py_ssize_t size, Py_ssize_t piece) noexcept nogil:
    return 1 if size <= piece else (size + piece - 1) // piece


cdef inline Py_ssize_t whole_vectors(Py_ssize_t size) noexcept nogil:
    return (size + LANES - 1) // LANES * LANES


cdef inline Py_ssize_t stride(const Axis* axis) noexcept nogil:
    return max(axis.step[INPUT], -axis.step[INPUT])


cdef inline const Axis* cut_axis(const Tiling* tiling) noexcept nogil:
    return &tiling.axes[tiling.cut]


cdef void add_axis(Tiling* tiling, const Axis* axis) noexcept nogil:
    cdef int place = tiling.n_axes
    while place > 0 and stride(&tiling.axes[place - 1]) >= stride(axis):
        tiling.axes[place] = tiling.axes[place - 1]
        place -= 1
    tiling.axes[place] = axis[0]
    tiling.n_axes += 1


cdef inline bint continues(const Axis* inner, const Axis* outer) noexcept nogil:
    cdef int array
    for array in range(N_ARRAYS):
        if outer.step[array] != inner.step[array] * inner.size:
            return False
    return True


cdef void choose_cut(Tiling* tiling) noexcept nogil:
    """Join the axes that memory allows, then cut the innermost long one, or else the longest."""
    cdef int axis, last = 0
    if tiling.n_axes == 0:
        tiling.axes[0].size = 1
        for axis in range(N_ARRAYS):
            tiling.axes[0].step[axis] = 0
    for axis in range(1, tiling.n_axes):
        if continues(&tiling.axes[last], &tiling.axes[axis]):
            tiling.axes[last].size *= tiling.axes[axis].size
        else:
            last += 1
            tiling.axes[last] = tiling.axes[axis]
    tiling.n_axes = last + 1
    tiling.cut = 0
    for axis in range(1, tiling.n_axes):
        if cut_axis(tiling).size < min(4 * LANES, tiling.axes[axis].size):
            tiling.cut = axis


cdef void unfold(Plan* plan) noexcept nogil:
    """Keep a short reduced axis that lies just inside a kept one, so that memory is read in order.

    The neighbouring slices that this makes are merged again in their summaries.
    """
    cdef Axis inner = plan.along.axes[0]
    cdef Axis* kept = &plan.across.axes[0]
    cdef Axis joined = inner
    cdef int axis
    if plan.operation == LOGSUMEXP:
        joined.step[OUTPUT] = kept.step[OUTPUT]
        inner.step[OUTPUT] = kept.step[OUTPUT] = 0
    if plan.along.cut > 0 and cut_axis(&plan.along).size >= 32 and continues(&inner, kept):
        plan.fold, plan.across.cut = inner.size, 0
        joined.size *= kept.size
        kept[0] = joined
        for axis in range(1, plan.across.n_axes if plan.operation == LOGSUMEXP else 0):
            plan.across.axes[axis].step[OUTPUT] *= plan.fold
        plan.along.n_axes -= 1
        plan.along.cut -= 1
        for axis in range(plan.along.n_axes):
            plan.along.axes[axis] = plan.along.axes[axis + 1]
    elif plan.operation == LOGSUMEXP:
        kept.step[OUTPUT] = joined.step[OUTPUT]


cdef void cut_evenly(Tiling* tiling, Py_ssize_t most, Py_ssize_t multiple=1) noexcept nogil:
    cdef Py_ssize_t size = cut_axis(tiling).size
    cdef int axis
    most = max(most, 1)
    tiling.piece = pieces(size, pieces(size, most)) if size > most else size
    if LANES < tiling.piece < size:
        tiling.piece = whole_vectors(tiling.piece)
    if multiple > 1:
        tiling.piece = pieces(tiling.piece, multiple) * multiple
    tiling.n_pieces = tiling.pieces_on_cut = pieces(size, tiling.piece)
    for axis in range(tiling.n_axes):
        if axis != tiling.cut:
            tiling.n_pieces *= tiling.axes[axis].size


cdef Py_ssize_t to_next_piece(const Tiling* tiling) noexcept nogil:
    if tiling.cut > 0:
        return tiling.axes[0].step[INPUT]
    if tiling.pieces_on_cut == 1 and tiling.n_axes > 1:
        return tiling.axes[1].step[INPUT]
    return tiling.piece * tiling.axes[0].step[INPUT]


cdef void choose_tiles(Plan* plan) noexcept nogil:
    choose_cut(&plan.along)
    choose_cut(&plan.across)
    plan.fold = 1
    if plan.along.axes[0].size < MOST_FOLDED and plan.across.axes[0].size > 1:
        unfold(plan)
    cdef const Axis* along = cut_axis(&plan.along)
    cdef const Axis* across = cut_axis(&plan.across)
    cdef Py_ssize_t item = sizeof(real)
    cdef Py_ssize_t depth, tile = TILE_BYTES // item
    cdef bint in_rows = plan.fold == 1 and (across.size == 1 or stride(along) < stride(across))

    # Short rows are worth transposing, less so if their results must be transposed back.
    cdef Py_ssize_t long_row = (14 if plan.operation == LOGSUMEXP else 9) * LANES
    if sizeof(vec) == 64:
        long_row = (8 if plan.operation == LOGSUMEXP else 3) * LANES + 8
    if plan.operation == NORMALISE:
        long_row = 3 * LANES
    plan.slices_in_lanes = across.size >= LANES and not (in_rows and along.size >= long_row)
    if in_rows:
        if plan.operation == SOFTMAX and along.size <= ROW_BYTES // item:
            cut_evenly(&plan.along, along.size)
        else:
            cut_evenly(&plan.along, tile)
        cut_evenly(&plan.across, min(tile // plan.along.piece, MAX_ROWS))
    else:
        cut_evenly(&plan.across, STRIP_BYTES // item, plan.fold)
        depth = max(tile // plan.across.piece, STRIP_DEPTH)
        # Rows a multiple of 4096 bytes apart compete for the same eight places in the cache.
        if plan.across.piece * item > 512 and stride(along) * item % 2048 == 0:
            depth = 8 if stride(along) * item % 4096 == 0 else 16
        cut_evenly(&plan.along, depth)

    if not in_rows and plan.across.piece * item > 512:
        plan.lookahead = 256 // item
    else:
        plan.lookahead = to_next_piece(&plan.along if plan.along.n_pieces > 1 else &plan.across)


cdef Py_ssize_t locate(const Tiling* tiling, Py_ssize_t index, Py_ssize_t* offsets) noexcept nogil:
    """Add the start of a piece to each array's offset, and return its length."""
    cdef Py_ssize_t count, position, length = 0
    cdef int axis, array
    for axis in range(tiling.n_axes):
        position = index
        if axis + 1 < tiling.n_axes:
            count = tiling.pieces_on_cut if axis == tiling.cut else tiling.axes[axis].size
            position, index = index % count, index // count
        if axis == tiling.cut:
            position *= tiling.piece
            length = min(tiling.piece, tiling.axes[axis].size - position)
        for array in range(N_ARRAYS):
            offsets[array] += position * tiling.axes[axis].step[array]
    return length
