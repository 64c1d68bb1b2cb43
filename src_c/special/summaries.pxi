# Reduces each slice to exp(peak) * (head + rest).
#
# `peak` is the largest element, `head` the weight of the elements equal to it, and `rest` the sum
# of weight * exp(x - peak) over the others. Kept apart from the head, a tiny rest loses no digit.
# Where that digit could not show in the result, the head is 0 and the rest is everything.

cdef enum:
    TOGETHER = 4    # Vectors whose exponentials are interleaved.
    RUN = 32        # Vectors summed plainly between two compensated additions.

cdef enum:  # What is added up.
    EXPONENTIALS, SPLIT_EXPONENTIALS, STORED_EXPONENTIALS, WEIGHTED_EXPONENTIALS, VALUES


cdef struct Summary:
    real* peak
    real* head
    real* rest


cdef inline Summary summary_at(real* memory, Py_ssize_t capacity) noexcept nogil:
    cdef Summary summary
    summary.peak, summary.head, summary.rest = memory, memory + capacity, memory + 2 * capacity
    return summary


cdef inline vec at_least(vec x, vec floor) noexcept nogil:
    """NaN stays NaN: x86's maximum returns its second argument when either is NaN."""
    return maximum(floor, x) if X86_VECTORS else select(x < floor, floor, x)


cdef inline vec lowered(vec raised) noexcept nogil:
    return raised * splat(<real>(0.5 / <double>(1ULL << (HEADROOM - 1))))


cdef inline void raised_exps(vec* gaps, int count, bint beside_one) noexcept nogil:
    """Replace each gap <= 0 with exp(gap) * 2^HEADROOM.

    Added to 1, the exponential of the cutoff is as good as 0, and cheaper to come by.
    """
    cdef vec[TOGETHER] raised
    cdef int i
    for i in range(count):
        raised[i] = at_least(gaps[i], splat(CUTOFF)) if beside_one else gaps[i]
    exps(raised, count, HEADROOM)
    for i in range(count):
        gaps[i] = raised[i] if beside_one else drop(gaps[i] < splat(CUTOFF), raised[i])


cdef inline vec raised_exp(vec gap) noexcept nogil:
    raised_exps(&gap, 1, False)
    return gap


cdef inline vec largest(const real* x, Py_ssize_t step, Py_ssize_t count) noexcept nogil:
    cdef vec first = load(x + (count - 1) * step)
    cdef vec second = first, third = first, fourth = first
    cdef Py_ssize_t i
    for i in range(0, count - 4, 4):
        first = maximum(first, load(x + i * step))
        second = maximum(second, load(x + (i + 1) * step))
        third = maximum(third, load(x + (i + 2) * step))
        fourth = maximum(fourth, load(x + (i + 3) * step))
    for i in range((count - 1) & ~3, count - 1):
        first = maximum(first, load(x + i * step))
    return maximum(maximum(first, second), maximum(third, fourth))


cdef inline void add_terms(
    const real* x, Py_ssize_t step, real* other, Py_ssize_t other_step, int count,
    vec peak, vec apart, vec* head, vec* rest, int terms,
) noexcept nogil:
    """Add `count` vectors, sending the elements that equal `apart` to the head.

    `other` holds the weights, or receives the exponentials.
    """
    cdef vec values[TOGETHER]
    cdef vec weight = splat(1)
    cdef mask in_head
    cdef int i
    for i in range(count):
        values[i] = load(x + i * step) if terms == VALUES else load(x + i * step) - peak
    if terms != VALUES:
        raised_exps(values, count, terms == EXPONENTIALS)
    for i in range(count):
        if terms == STORED_EXPONENTIALS:
            store(other + i * other_step, values[i])
        if terms == WEIGHTED_EXPONENTIALS:
            weight = load(other + i * other_step)
            # A weight so large could lift a term that the cutoff dropped.
            values[i] = select(
                absolute(weight) > splat(LARGE), splat(UNDEFINED), values[i] * weight
            )
        if terms == SPLIT_EXPONENTIALS or terms == WEIGHTED_EXPONENTIALS:
            in_head = load(x + i * step) == apart
            head[0] = head[0] + keep(in_head, weight)
            values[i] = drop(in_head, values[i])
    if count == TOGETHER:
        values[0] = (values[0] + values[1]) + (values[2] + values[3])
    rest[0] = rest[0] + values[0]


cdef inline void add_compensated(vec* total, vec* lost, vec value) noexcept nogil:
    cdef vec corrected = value + lost[0]
    cdef vec updated = total[0] + corrected
    lost[0] = corrected - (updated - total[0])
    total[0] = updated


cdef inline void add_vectors(
    const real* x, Py_ssize_t step, real* other, Py_ssize_t other_step, Py_ssize_t count,
    size_t prefetch_shift, vec peak, vec apart, vec* head, vec* rest, int terms, bint in_lanes,
) noexcept nogil:
    cdef vec run_head, run_rest, head_lost = splat(0), rest_lost = splat(0)
    cdef Py_ssize_t i = 0, ahead, stop
    while i < count:
        stop = min(i + RUN, count)
        run_head = run_rest = splat(0)
        while i + TOGETHER <= stop:
            for ahead in range(TOGETHER):
                if in_lanes or ahead * sizeof(vec) % 64 == 0:
                    prefetch(<const void*>(<size_t>(x + (i + ahead) * step) + prefetch_shift))
            add_terms(
                x + i * step, step, other + i * other_step, other_step, TOGETHER,
                peak, apart, &run_head, &run_rest, terms,
            )
            i += TOGETHER
        while i < stop:
            prefetch(<const void*>(<size_t>(x + i * step) + prefetch_shift))
            add_terms(
                x + i * step, 0, other + i * other_step, 0, 1,
                peak, apart, &run_head, &run_rest, terms,
            )
            i += 1
        if count <= RUN:
            head[0], rest[0] = head[0] + run_head, rest[0] + run_rest
            return
        add_compensated(rest, &rest_lost, run_rest)
        if terms == WEIGHTED_EXPONENTIALS:
            add_compensated(head, &head_lost, run_head)
        else:
            head[0] = head[0] + run_head


cdef inline vec set_apart(vec peak, int terms) noexcept nogil:
    """The value that goes to the head: the peak, or NaN where a head would gain nothing."""
    if terms != EXPONENTIALS:
        return peak
    return select(
        (absolute(peak) < splat(1)) | (absolute(peak) == splat(INFINITE)), peak, splat(UNDEFINED)
    )


cdef inline void add_slices(
    const real* x, Py_ssize_t step, real* other, Py_ssize_t other_step, Py_ssize_t count,
    size_t prefetch_shift, vec peak, vec* head, vec* rest, int terms, bint in_lanes,
) noexcept nogil:
    cdef vec apart = set_apart(peak, terms)
    if terms == EXPONENTIALS and any_lane(apart == apart):
        add_vectors(
            x, step, other, other_step, count, prefetch_shift, peak, apart, head, rest,
            SPLIT_EXPONENTIALS, in_lanes,
        )
    else:
        add_vectors(
            x, step, other, other_step, count, prefetch_shift, peak, apart, head, rest,
            terms, in_lanes,
        )


cdef inline void summarise_lines(const Tile* tile, Summary summary, int terms) noexcept nogil:
    """Each line is a slice."""
    cdef int array = OUTPUT if terms == STORED_EXPONENTIALS else INPUT
    if terms == WEIGHTED_EXPONENTIALS:
        array = OPERAND
    cdef Py_ssize_t line, count = tile.padded // LANES, last = tile.padded - LANES
    cdef mask unseen = load(LANE_NUMBERS) >= splat(<real>(count * LANES - last))
    cdef const real* x
    cdef real* other
    cdef vec peak, head, rest
    for line in range(tile.n_lines):
        x = tile.lines[INPUT] + line * tile.line_step[INPUT]
        summary.peak[line] = (
            0 if terms == VALUES else max_lane(maximum(largest(x, LANES, count), load(x + last)))
        )
    for line in range(tile.n_lines):
        x = tile.lines[INPUT] + line * tile.line_step[INPUT]
        other = tile.lines[array] + line * tile.line_step[array]
        peak = splat(summary.peak[line])
        head = rest = splat(0)
        if tile.padded % LANES:
            add_terms(
                x + last, 0, other + last, 0, 1, peak, set_apart(peak, terms), &head, &rest,
                SPLIT_EXPONENTIALS if terms == EXPONENTIALS else terms,
            )
            head, rest = keep(unseen, head), keep(unseen, rest)
        add_slices(
            x, LANES, other, LANES, count, tile.prefetch_shift, peak, &head, &rest, terms, False
        )
        summary.head[line] = sum_lanes(head)
        summary.rest[line] = sum_lanes(rest if terms == VALUES else lowered(rest))


cdef inline void summarise_lanes(const Tile* tile, Summary summary, int terms) noexcept nogil:
    """Each lane is a slice."""
    cdef int array = OUTPUT if terms == STORED_EXPONENTIALS else INPUT
    if terms == WEIGHTED_EXPONENTIALS:
        array = OPERAND
    cdef const real* x = tile.lines[INPUT]
    cdef real* other = tile.lines[array]
    cdef Py_ssize_t step = tile.line_step[INPUT], other_step = tile.line_step[array]
    cdef Py_ssize_t index, i, count = tile.n_lines, last = tile.padded - LANES
    cdef size_t prefetch_shift = tile.prefetch_shift
    cdef vec peak, head, rest
    for index in range(whole_vectors(tile.padded) // LANES):
        i = min(index * LANES, last)
        peak = splat(0) if terms == VALUES else largest(x + i, step, count)
        head = rest = splat(0)
        add_slices(
            x + i, step, other + i, other_step, count, prefetch_shift, peak, &head, &rest, terms,
            True,
        )
        store(summary.peak + i, peak)
        store(summary.head + i, head)
        store(summary.rest + i, rest if terms == VALUES else lowered(rest))


cdef inline void summarise_as(
    const Plan* plan, const Tile* tile, Summary summary, int terms
) noexcept nogil:
    if plan.slices_in_lanes:
        summarise_lanes(tile, summary, terms)
    else:
        summarise_lines(tile, summary, terms)


cdef inline bint stores_exponentials(const Plan* plan) noexcept nogil:
    return plan.operation == SOFTMAX and plan.along.n_pieces == 1 and plan.fold == 1


cdef void summarise_tile(const Plan* plan, const Tile* tile, Summary summary) noexcept nogil:
    cdef Py_ssize_t i
    if plan.operation == NORMALISE:
        summarise_as(plan, tile, summary, VALUES)
    elif plan.combination == WEIGH:
        summarise_as(plan, tile, summary, WEIGHTED_EXPONENTIALS)
    elif stores_exponentials(plan):
        summarise_as(plan, tile, summary, STORED_EXPONENTIALS)
    elif plan.operation == LOG_SOFTMAX or cut_axis(&plan.along).size < 8:
        # On short slices, choosing whether to split costs more than it saves.
        summarise_as(plan, tile, summary, SPLIT_EXPONENTIALS)
    else:
        summarise_as(plan, tile, summary, EXPONENTIALS)
    for i in range(tile.width, whole_vectors(tile.width)):
        summary.peak[i], summary.head[i], summary.rest[i] = 0, 1, 0


cdef void merge(Summary left, Summary right, Py_ssize_t width) noexcept nogil:
    """Add `right` to `left`."""
    cdef Py_ssize_t i = 0
    cdef vec peak, lesser_peak, lesser_head, lesser_rest, head, rest, discounted
    cdef mask swap, tied
    while i < width:
        swap = load(right.peak + i) > load(left.peak + i)
        order(swap, load(left.peak + i), load(right.peak + i), &peak, &lesser_peak)
        order(swap, load(left.head + i), load(right.head + i), &head, &lesser_head)
        order(swap, load(left.rest + i), load(right.rest + i), &rest, &lesser_rest)
        tied = peak == lesser_peak
        discounted = lowered(raised_exp(lesser_peak - peak) * (lesser_head + lesser_rest))
        store(left.peak + i, peak)
        store(left.head + i, head + keep(tied, lesser_head))
        store(left.rest + i, rest + select(tied, lesser_rest, discounted))
        i += LANES


cdef enum:
    FOLDED_ROOM = STRIP_BYTES // 8 + MOST_FOLDED    # slices in a strip of floats, folded in pairs


cdef void merge_neighbours(
    const real* summary, Py_ssize_t capacity, Py_ssize_t fold, Py_ssize_t count,
    Py_ssize_t n_slices, real* merged,
) noexcept nogil:
    """Merge by halves the first `count` of every `fold` summaries."""
    cdef real[3 * FOLDED_ROOM] later
    cdef Py_ssize_t i, half = count // 2
    cdef Summary result = summary_at(merged, FOLDED_ROOM)
    if count == 1:
        copy_strided(summary, capacity, fold, merged, FOLDED_ROOM, 1, 3, n_slices)
        for i in range(n_slices, whole_vectors(n_slices)):
            result.peak[i], result.head[i], result.rest[i] = 0, 1, 0
    else:
        merge_neighbours(summary, capacity, fold, half, n_slices, merged)
        merge_neighbours(summary + half, capacity, fold, count - half, n_slices, later)
        merge(result, summary_at(later, FOLDED_ROOM), n_slices)


cdef void fold_back(Summary summary, Py_ssize_t fold, Py_ssize_t width) noexcept nogil:
    """Give each of `fold` neighbouring slices the summary of them all."""
    cdef real[3 * FOLDED_ROOM] merged
    cdef Py_ssize_t i, capacity = summary.head - summary.peak
    merge_neighbours(summary.peak, capacity, fold, fold, width // fold, merged)
    for i in range(fold):
        copy_strided(merged, FOLDED_ROOM, 1, summary.peak + i, capacity, fold, 3, width // fold)


cdef inline void order(mask swap, vec left, vec right, vec* first, vec* second) noexcept nogil:
    first[0] = select(swap, right, left)
    second[0] = select(swap, left, right)


cdef void summarise(
    const Plan* plan, Tile* tile, Py_ssize_t group, Py_ssize_t start, Py_ssize_t stop,
    real* summary, real* spare,
) noexcept nogil:
    """Summarise a range of a group's tiles by halves, so that errors grow as its logarithm."""
    cdef Py_ssize_t capacity = whole_vectors(plan.across.piece)
    cdef Py_ssize_t middle = (start + stop) // 2
    if stop - start == 1:
        open_tile(plan, tile, group, start)
        summarise_tile(plan, tile, summary_at(summary, capacity))
    else:
        summarise(plan, tile, group, start, middle, summary, spare)
        summarise(plan, tile, group, middle, stop, spare, spare + 3 * capacity)
        merge(summary_at(summary, capacity), summary_at(spare, capacity), tile.width)
