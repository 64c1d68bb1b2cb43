# Finish a pass: write its answers, and hand the root's posterior back to every table's entries.

cdef inline void share_belief(
    Pass* run, Step* step, Py_ssize_t n_terms, Py_ssize_t width
) noexcept nogil:
    """Split each entry's posterior among the terms of its sum, and credit both operands."""
    cdef Offset* outer = run.program.offsets.data() + step.first_offset
    cdef Offset* inner = outer + step.n_outer
    cdef const double* values = run.values
    cdef double* beliefs = run.beliefs
    cdef const double* belief = beliefs + step.start * width
    cdef Py_ssize_t i, j, k, v, a, b
    cdef double ratio, share
    cdef vec ratios, shares
    for i in range(step.n_outer):
        for j in range(step.n_inner):
            a = (outer[i].left + inner[j].left) * width
            b = (outer[i].right + inner[j].right) * width
            if width == 1 and belief[0] > 0:
                ratio = belief[0]
                if n_terms > 1:
                    ratio /= dot(values + a, values + b, n_terms)
                for k in range(n_terms):
                    share = ratio * (values[a + k] * values[b + k]) if n_terms > 1 else ratio
                    beliefs[a + k] += share
                    beliefs[b + k] += share
            for v in range(width // LANES):
                shares = ratios = load(belief + v * LANES)
                if n_terms > 1:
                    shares = dot_lanes(values + a, values + b, n_terms)
                    ratios = ratios / select(shares > splat(0), shares, splat(1))
                for k in range(n_terms):
                    if n_terms > 1:
                        shares = load(values + a + k * TILE) * load(values + b + k * TILE)
                        shares = ratios * shares
                    store(beliefs + a + k * TILE, load(beliefs + a + k * TILE) + shares)
                    store(beliefs + b + k * TILE, load(beliefs + b + k * TILE) + shares)
                a, b = a + LANES, b + LANES
            belief += width


cdef void share_belief_in_logs(Pass* run, Step* step) noexcept nogil:
    cdef Py_ssize_t entry, k
    cdef double ratio
    cdef Offset at
    for entry in range(step.size):
        ratio = run.beliefs[step.start + entry]
        if ratio > 0:
            at = operands_of(run, step, entry)
            ratio /= terms_from_logs(run, at, step.n_terms, largest_term(run, at, step.n_terms))
            for k in range(step.n_terms):
                run.beliefs[at.left + k] += ratio * run.terms[k]
                run.beliefs[at.right + k] += ratio * run.terms[k]


cdef inline void add_counts(
    Pass* run, Step* step, const double* weights, Py_ssize_t width
) noexcept nogil:
    cdef Offset* offsets = run.program.offsets.data() + step.first_offset
    cdef const double* belief = run.beliefs + step.start * width
    cdef double* counts
    cdef double total
    cdef Py_ssize_t slices[TILE]
    cdef Py_ssize_t i, j, lane
    find_slices(run, step, slices, width)
    for i in range(step.n_outer):
        for j in range(step.n_outer, step.n_outer + step.n_inner):
            counts = run.counts + offsets[i].left + offsets[j].left
            if step.n_pins:
                for lane in range(width):
                    counts[slices[lane]] += weights[lane] * belief[lane]
            else:
                total = 0
                for lane in range(width):
                    total += weights[lane] * belief[lane]
                counts[0] += total
            belief += width


cdef inline int finish(
    Pass* run, Arithmetic arithmetic, Py_ssize_t n_rows, Py_ssize_t width
) except -1 nogil:
    """After a forward pass, write what is asked of the first `n_rows` lanes, or return False."""
    cdef Step* root = &run.program.steps.back()
    cdef Step* step
    cdef double* result = run.values + root.start * width
    cdef double totals[TILE]
    cdef double weights[TILE]
    cdef Py_ssize_t i, lane, row
    if arithmetic != PRODUCTS:
        for i in range(root.size):
            result[i] = exp(result[i])
    for lane in range(width):
        row, totals[lane], weights[lane] = run.rows[lane], 0, 0
        if lane >= n_rows:
            continue
        for i in range(root.size):
            totals[lane] += result[i * width + lane]
        run.log_totals[row] = log(totals[lane]) + (
            LOG_2 * (run.exponents[0][lane] + run.exponents[1][lane]) if arithmetic == PRODUCTS
            else run.log_scale
        )
        weights[lane] = 1 if run.weights == NULL else run.weights[row]
        if run.posteriors != NULL and totals[lane] > 0:
            for i in range(root.size):
                run.posteriors[row * root.size + i] = result[i * width + lane] / totals[lane]
    if run.counts == NULL:
        return True

    memset(run.beliefs, 0, root.start * width * sizeof(double))
    for i in range(root.size * width):
        run.beliefs[root.start * width + i] = (
            result[i] / totals[i % width] if totals[i % width] > 0 else 0
        )
    for i in range(run.program.steps.size() - 1, 0, -1):
        step = &run.program.steps[i]
        if step.operation != COMBINE:
            break
        if arithmetic != PRODUCTS:
            share_belief_in_logs(run, step)
        elif step.n_terms == 1:
            share_belief(run, step, 1, width)
        elif step.n_terms == 2:
            share_belief(run, step, 2, width)
        else:
            share_belief(run, step, step.n_terms, width)
    # Dividing by an exact subnormal overflows, though no product underflowed.
    if arithmetic == PRODUCTS and fetestexcept(FE_OVERFLOW):
        return False
    for i in range(<Py_ssize_t>run.program.steps.size()):
        if run.program.steps[i].operation == TABLE:
            add_counts(run, &run.program.steps[i], weights, width)
    return True


cdef int answer_rows(Pass* run, Py_ssize_t start, Py_ssize_t stop) except -1 nogil:
    cdef Py_ssize_t row
    cdef Arithmetic arithmetic
    for row in range(start, stop):
        arithmetic = forward_row(run, row)
        while not finish(run, arithmetic, 1, 1):
            arithmetic = LOGS
            forward_in_logs(run, row, LOGS)
    return 0


cdef int answer_tiles(Pass* run, Py_ssize_t start, Py_ssize_t stop) except -1 nogil:
    cdef Py_ssize_t lane, n_rows
    cdef bint constants_stand = False
    while start < stop:
        n_rows = min(<Py_ssize_t>TILE, stop - start)
        for lane in range(TILE):
            run.rows[lane] = start + min(lane, n_rows - 1)
        constants_stand = (
            forward(run, not constants_stand, TILE) and finish(run, PRODUCTS, n_rows, TILE)
        )
        if not constants_stand:
            answer_rows(run, start, start + n_rows)
        start += n_rows
    return 0
