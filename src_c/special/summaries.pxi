# Reduces each slice to exp(peak) * (head + rest).
#
# `peak` is the largest element, `head` the weight of the elements equal to it, and `rest` the sum
# of weight * exp(x - peak) over the others. Kept apart from the head, a tiny rest loses no digit.

cdef enum:
    RUN = 16  # Vectors summed plainly between two compensated additions.

cdef enum:  # What is added up.
    EXPONENTIALS, STORED_EXPONENTIALS, WEIGHTED_EXPONENTIALS, VALUES


cdef struct Summary:
    real* peak
    real* head
    real* rest


cdef inline Summary summary_at(real* memory, Py_ssize_t capacity) noexcept nogil:
    cdef Summary summary
    summary.peak, summary.head, summary.rest = memory, memory + capacity, memory + 2 * capacity
    return summary


cdef inline vec lowered(vec raised) noexcept nogil:
    return raised * splat(<real>(0.5 / <double>(1ULL << (HEADROOM - 1))))


cdef inline vec raised_exp(vec gap) noexcept nogil:
    """exp(gap) * 2^HEADROOM, for gap <= 0."""
    return drop(gap < splat(CUTOFF), exp_scaled(gap, HEADROOM))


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
    const real* source, real* other, vec peak, vec* head, vec* rest, int terms
) noexcept nogil:
    """`other` holds the weights, or receives the exponentials."""
    cdef vec x = load(source)
    if terms == VALUES:
        rest[0] = rest[0] + x
        return
    cdef mask at_peak = x == peak
    cdef vec term = raised_exp(x - peak)
    cdef vec weight = splat(1)
    if terms == STORED_EXPONENTIALS:
        store(other, term)
    if terms == WEIGHTED_EXPONENTIALS:
        weight = load(other)
        # A weight so large could lift a term that the cutoff dropped.
        term = select(absolute(weight) > splat(LARGE), splat(UNDEFINED), term * weight)
    head[0] = head[0] + keep(at_peak, weight)
    rest[0] = rest[0] + drop(at_peak, term)


cdef inline void add_compensated(vec* total, vec* lost, vec value) noexcept nogil:
    cdef vec corrected = value + lost[0]
    cdef vec updated = total[0] + corrected
    lost[0] = corrected - (updated - total[0])
    total[0] = updated


cdef inline void add_vectors(
    const real* x, Py_ssize_t step, real* other, Py_ssize_t other_step, Py_ssize_t count,
    size_t prefetch_shift, vec peak, vec* head, vec* rest, int terms,
) noexcept nogil:
    cdef vec run_head, run_rest, head_lost = splat(0), rest_lost = splat(0)
    cdef Py_ssize_t i, start = 0
    while start < count:
        run_head = run_rest = splat(0)
        for i in range(start, min(start + RUN, count)):
            prefetch(<const void*>(<size_t>(x + i * step) + prefetch_shift))
            add_terms(x + i * step, other + i * other_step, peak, &run_head, &run_rest, terms)
        if count <= RUN:
            head[0], rest[0] = head[0] + run_head, rest[0] + run_rest
            return
        add_compensated(rest, &rest_lost, run_rest)
        if terms == WEIGHTED_EXPONENTIALS:
            add_compensated(head, &head_lost, run_head)
        else:
            head[0] = head[0] + run_head
        start += RUN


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
            add_terms(x + last, other + last, peak, &head, &rest, terms)
            head, rest = keep(unseen, head), keep(unseen, rest)
        add_vectors(x, LANES, other, LANES, count, tile.prefetch_shift, peak, &head, &rest, terms)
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
        add_vectors(
            x + i, step, other + i, other_step, count, prefetch_shift, peak, &head, &rest, terms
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
    return plan.operation == SOFTMAX and plan.along.n_pieces == 1


cdef void summarise_tile(const Plan* plan, const Tile* tile, Summary summary) noexcept nogil:
    cdef Py_ssize_t i
    if plan.operation == NORMALISE:
        summarise_as(plan, tile, summary, VALUES)
    elif plan.combination == WEIGH:
        summarise_as(plan, tile, summary, WEIGHTED_EXPONENTIALS)
    elif stores_exponentials(plan):
        summarise_as(plan, tile, summary, STORED_EXPONENTIALS)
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
