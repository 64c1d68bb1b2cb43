# Turns summaries into results.
#
# Concluding overwrites a summary: `rest` becomes each slice's result (or the factor or log that
# normalises it), and `head` its sign.

cdef inline vec log_of_sum(vec head, vec rest) noexcept nogil:
    """log|head + rest|, with the addition's rounding error put back. NaN stays NaN."""
    cdef vec total = head + rest
    cdef vec rest_kept = total - head
    cdef vec lost = (head - (total - rest_kept)) + (rest - rest_kept)
    return log_normal_range(absolute(total)) + lost / total


cdef inline mask conclude_weighted(Summary summary, Py_ssize_t i, bint signed_) noexcept nogil:
    cdef vec peak = load(summary.peak + i), head = load(summary.head + i)
    cdef vec rest = load(summary.rest + i)
    cdef vec total = head + rest
    cdef mask empty = (peak == splat(-INFINITE)) & (absolute(total) < splat(INFINITE))
    # Where the leading terms cancel, the ones that the cutoff dropped may be all that is left.
    cdef mask sound = (
        ~(head == splat(0))
        & (absolute(total) >= splat(1 / LARGE))
        & (absolute(total) + absolute(peak) < splat(INFINITE))
    )
    cdef mask negative = total < splat(0)
    cdef vec result = select(sound, peak + log_of_sum(head, rest), splat(UNDEFINED))
    if not signed_:
        result = select(negative, splat(UNDEFINED), result)
    store(summary.rest + i, select(empty, splat(-INFINITE), result))
    store(summary.head + i, drop(empty, select(negative, splat(-1), splat(1))))
    return ~(sound | empty)


cdef inline mask conclude_plain(const Plan* plan, Summary summary, Py_ssize_t i) noexcept nogil:
    cdef vec peak = load(summary.peak + i), head = load(summary.head + i)
    cdef vec rest = load(summary.rest + i)
    cdef vec total = head + rest
    cdef mask doubtful
    if plan.operation == NORMALISE:
        # The products are LARGE times too big, so those that underflowed are negligible.
        doubtful = ~((total >= splat(1)) & (total <= splat(LARGE * LARGE)))
        store(summary.rest + i, select(doubtful, splat(UNDEFINED), splat(1) / total))
        return doubtful
    if plan.operation == SOFTMAX:  # An infinite peak makes the whole slice NaN.
        store(summary.rest + i, lowered(splat(1) / total) + (peak - peak))
    elif plan.operation == LOG_SOFTMAX:
        store(summary.rest + i, log_of_sum(head, rest))
    else:
        store(summary.rest + i, peak + log_of_sum(head, rest))
    if plan.combination == ADD and plan.operation != LOGSUMEXP:
        return ~((absolute(peak) <= splat(COARSE)) & (total == total))
    if plan.combination == ADD:
        return ~((peak < splat(INFINITE)) & (total == total))
    return absolute(peak) == splat(INFINITE)


cdef bint conclude(const Plan* plan, Summary summary, Py_ssize_t group) noexcept nogil:
    """Write the group's log-sum-exps, or prepare to normalise it. True if a slice is in doubt."""
    cdef Py_ssize_t offsets[N_ARRAYS]
    offsets[INPUT] = offsets[OPERAND] = offsets[OUTPUT] = 0
    cdef Py_ssize_t width = locate(&plan.across, group, offsets)
    cdef Py_ssize_t i = 0, step = cut_axis(&plan.across).step[OUTPUT]
    cdef Py_ssize_t fold = plan.fold, first = offsets[OUTPUT]
    cdef mask doubtful = splat(0) > splat(0)
    if fold > 1:
        fold_back(summary, fold, width)
    while i < width:
        if plan.combination == WEIGH:
            doubtful = doubtful | conclude_weighted(summary, i, plan.sign != NULL)
        else:
            doubtful = doubtful | conclude_plain(plan, summary, i)
        i += LANES
    if plan.operation == LOGSUMEXP:
        if fold > 1:
            first, width = first // fold, width // fold
        copy_strided(summary.rest, 0, fold, plan.output + first, 0, step, 1, width)
        if plan.sign != NULL:
            copy_strided(summary.head, 0, fold, plan.sign + first, 0, step, 1, width)
    return any_lane(doubtful)


cdef inline vec normalised(vec x, vec peak, vec normaliser, int operation) noexcept nogil:
    if operation == SOFTMAX:
        return raised_exp(x - peak) * normaliser
    if operation == LOG_SOFTMAX:
        return (x - peak) - normaliser
    return x * normaliser


cdef inline void normalise_lines(
    const Tile* tile, int array, Summary summary, int operation, bint in_lanes
) noexcept nogil:
    cdef Py_ssize_t line, i, last = tile.padded - LANES
    cdef const real* x
    cdef real* target
    cdef vec end, peak, normaliser
    for line in range(tile.n_lines):
        x = tile.lines[array] + line * tile.line_step[array]
        target = tile.lines[OUTPUT] + line * tile.line_step[OUTPUT]
        peak = load(summary.peak + last) if in_lanes else splat(summary.peak[line])
        normaliser = load(summary.rest + last) if in_lanes else splat(summary.rest[line])
        end = normalised(load(x + last), peak, normaliser, operation)  # x may be the target.
        i = 0
        while i < last:
            if in_lanes:
                peak, normaliser = load(summary.peak + i), load(summary.rest + i)
            store(target + i, normalised(load(x + i), peak, normaliser, operation))
            i += LANES
        store(target + last, end)


cdef inline void normalise_as(
    const Plan* plan, const Tile* tile, int array, Summary summary, int operation
) noexcept nogil:
    if plan.slices_in_lanes:
        normalise_lines(tile, array, summary, operation, True)
    else:
        normalise_lines(tile, array, summary, operation, False)


cdef void normalise(
    const Plan* plan, Tile* tile, Py_ssize_t group, Py_ssize_t start, Py_ssize_t stop,
    Summary summary,
) noexcept nogil:
    """Write a range of a group's tiles. A group's only tile is still open from its summary."""
    cdef Py_ssize_t index
    for index in range(start, stop):
        if plan.along.n_pieces > 1:
            open_tile(plan, tile, group, index)
        if stores_exponentials(plan):
            normalise_as(plan, tile, OUTPUT, summary, NORMALISE)
        elif plan.operation == NORMALISE:
            normalise_as(plan, tile, INPUT, summary, NORMALISE)
        elif plan.operation == SOFTMAX:
            normalise_as(plan, tile, INPUT, summary, SOFTMAX)
        else:
            normalise_as(plan, tile, INPUT, summary, LOG_SOFTMAX)
        put_back(tile, plan.output)
