# Run a program forward for the probability of the evidence, and backward for posteriors.
#
# A pass is `width` rows wide, 1 or TILE, and an entry of the workspace is that many doubles. Each
# table is kept near 1 by powers of two, which is exact. Scaling cannot help when the entries of one
# table lie more than 1e308 apart, so a row that raises the processor's underflow flag is done again
# in logarithms.

cdef extern from "<cfenv>" nogil:
    const int OUT_OF_RANGE "(FE_UNDERFLOW | FE_OVERFLOW)"
    const int FE_OVERFLOW
    int fetestexcept(int)
    int feclearexcept(int)

cdef enum:
    TILE = 8
    LONG_STEP = 1 << 20

cdef enum Arithmetic:
    PRODUCTS
    LOGS
    MAXIMA  # logarithms, with a maximum in place of each sum

cdef double LOG_2 = log(2.0), SMALL = 2.0 ** -64, LARGE = 2.0 ** 64


cdef struct Pass:
    Program* program
    const double* tables
    const double* likelihoods
    const double* weights
    const int32_t* codes
    Py_ssize_t n_rows
    double* values
    double* beliefs  # the posterior probability of each entry of `values`
    double* terms
    double* log_totals
    double* posteriors
    double* counts
    Py_ssize_t rows[TILE]
    double exponents[2][TILE]  # taken out of the constant steps, and out of the varying ones
    double log_scale


cdef inline void clear_range_flags() noexcept nogil:
    if fetestexcept(OUT_OF_RANGE):  # Much cheaper than clearing.
        feclearexcept(OUT_OF_RANGE)


cdef int allow_interrupt() except -1 with gil:
    return PyErr_CheckSignals()


cdef inline void find_slices(
    Pass* run, Step* step, Py_ssize_t* slices, Py_ssize_t width
) noexcept nogil:
    """Where each row's observed states put it in the step's table."""
    cdef Pin* pins = run.program.pins.data() + step.first_pin
    cdef Py_ssize_t i, lane
    for lane in range(width):
        slices[lane] = 0
    for i in range(step.n_pins):
        for lane in range(width):
            slices[lane] += pins[i].stride * run.codes[pins[i].column * run.n_rows + run.rows[lane]]


cdef inline void load_factor(Pass* run, Step* step, Py_ssize_t width) noexcept nogil:
    cdef Offset* offsets = run.program.offsets.data() + step.first_offset
    cdef double* result = run.values + step.start * width
    cdef const double* source
    cdef Py_ssize_t slices[TILE]
    cdef Py_ssize_t i, j, lane, code
    if step.operation == TABLE:
        find_slices(run, step, slices, width)
        for i in range(step.n_outer):
            for j in range(step.n_outer, step.n_outer + step.n_inner):
                source = run.tables + offsets[i].left + offsets[j].left
                for lane in range(width):
                    result[lane] = source[slices[lane]]
                result += width
    elif step.operation == INDICATOR:
        for lane in range(width):
            code = run.codes[offsets[0].left * run.n_rows + run.rows[lane]]
            for i in range(step.size):
                result[i * width + lane] = (code < 0) | (code == i)
    else:
        for i in range(step.size * width):
            result[i] = (
                1 if step.operation == ONES else run.likelihoods[offsets[0].left + i // width]
            )


cdef inline double dot(const double* a, const double* b, Py_ssize_t n_terms) noexcept nogil:
    cdef double total = a[0] * b[0]
    cdef Py_ssize_t k
    for k in range(1, n_terms):
        total += a[k] * b[k]
    return total


cdef inline vec dot_lanes(const double* a, const double* b, Py_ssize_t n_terms) noexcept nogil:
    """Not fused, so that a row's result is the same in a tile and alone."""
    cdef vec total = load(a) * load(b)
    cdef Py_ssize_t k
    for k in range(1, n_terms):
        total = total + load(a + k * TILE) * load(b + k * TILE)
    return total


cdef void rescale(Pass* run, Step* step, const double* peaks, Py_ssize_t width) noexcept nogil:
    cdef double* result = run.values + step.start * width
    cdef double scale
    cdef Py_ssize_t i, lane
    cdef int exponent
    for lane in range(width):
        if 0 < peaks[lane] < SMALL or LARGE < peaks[lane] < INFINITY:
            frexp(peaks[lane], &exponent)
            exponent = max(-1000, min(exponent, 1000))
            scale = ldexp(1.0, -exponent)
            run.exponents[step.varies][lane] += exponent
            for i in range(step.size):
                result[i * width + lane] *= scale


cdef inline void combine(
    Pass* run, Step* step, Py_ssize_t n_terms, Py_ssize_t width
) noexcept nogil:
    cdef Offset* outer = run.program.offsets.data() + step.first_offset
    cdef Offset* inner = outer + step.n_outer
    cdef double* values = run.values
    cdef double* result = values + step.start * width
    cdef const double* a
    cdef const double* b
    cdef double peaks[TILE]
    cdef vec peak_lanes[TILE]
    cdef vec total
    cdef double peak = 0
    cdef Py_ssize_t i, j, v, n_inner = step.n_inner
    cdef bint drifted = False
    for v in range(width // LANES):
        peak_lanes[v] = splat(0)
    for i in range(step.n_outer):
        for j in range(n_inner):
            a = values + (outer[i].left + inner[j].left) * width
            b = values + (outer[i].right + inner[j].right) * width
            if width == 1:
                result[0] = dot(a, b, n_terms)
                peak = max(peak, result[0])
            for v in range(width // LANES):
                total = dot_lanes(a + v * LANES, b + v * LANES, n_terms)
                store(result + v * LANES, total)
                peak_lanes[v] = maximum(peak_lanes[v], total)
            result += width
    if width == 1:
        peaks[0] = peak
        drifted = peak < SMALL or peak > LARGE
    for v in range(width // LANES):
        store(peaks + v * LANES, peak_lanes[v])
        drifted |= any_lane((peak_lanes[v] < splat(SMALL)) | (peak_lanes[v] > splat(LARGE)))
    if drifted:
        rescale(run, step, peaks, width)


cdef inline int forward(Pass* run, bint constants_too, Py_ssize_t width) except -1 nogil:
    """Compute every table by products. Return whether all stayed in range."""
    cdef Step* step
    cdef size_t i
    clear_range_flags()
    memset(run.exponents[1], 0, sizeof(run.exponents[1]))
    if constants_too:
        memset(run.exponents[0], 0, sizeof(run.exponents[0]))
    for i in range(run.program.steps.size()):
        step = &run.program.steps[i]
        if not (step.varies or constants_too):
            continue
        if step.operation != COMBINE:
            load_factor(run, step, width)
        elif step.n_terms == 1:
            combine(run, step, 1, width)
        elif step.n_terms == 2:
            combine(run, step, 2, width)
        elif step.n_terms == 3:
            combine(run, step, 3, width)
        else:
            combine(run, step, step.n_terms, width)
        if step.size > LONG_STEP:
            if fetestexcept(OUT_OF_RANGE):  # Now, since a signal handler might clear the flags.
                return False
            allow_interrupt()
    return not fetestexcept(OUT_OF_RANGE)


cdef inline Offset operands_of(Pass* run, Step* step, Py_ssize_t entry) noexcept nogil:
    cdef Offset* offsets = run.program.offsets.data() + step.first_offset
    cdef Py_ssize_t i = 0 if step.n_outer == 1 else entry // step.n_inner
    cdef Py_ssize_t j = step.n_outer + entry - i * step.n_inner
    cdef Offset at
    at.left, at.right = offsets[i].left + offsets[j].left, offsets[i].right + offsets[j].right
    return at


cdef inline double largest_term(Pass* run, Offset at, Py_ssize_t n_terms) noexcept nogil:
    cdef double peak = -INFINITY
    cdef Py_ssize_t k
    for k in range(n_terms):
        peak = max(peak, run.values[at.left + k] + run.values[at.right + k])
    return peak


cdef double terms_from_logs(Pass* run, Offset at, Py_ssize_t n_terms, double peak) noexcept nogil:
    """Put the terms of one sum, divided by exp(peak), in `run.terms`, and return their total."""
    cdef double total = 0
    cdef Py_ssize_t k
    for k in range(n_terms):
        run.terms[k] = exp(run.values[at.left + k] + run.values[at.right + k] - peak)
        total += run.terms[k]
    return total


cdef int forward_in_logs(Pass* run, Py_ssize_t row, Arithmetic arithmetic) except -1 nogil:
    cdef Step* step
    cdef double* result
    cdef double peak
    cdef Offset at
    cdef Py_ssize_t entry
    cdef size_t i
    run.rows[0], run.log_scale = row, 0
    for i in range(run.program.steps.size()):
        step = &run.program.steps[i]
        result = run.values + step.start
        if step.operation != COMBINE:
            load_factor(run, step, 1)
            for entry in range(step.size):
                result[entry] = log(result[entry]) if result[entry] > 0 else -INFINITY
            continue
        peak = -INFINITY
        for entry in range(step.size):
            at = operands_of(run, step, entry)
            result[entry] = largest_term(run, at, step.n_terms)
            if arithmetic == LOGS and step.n_terms > 1 and result[entry] > -INFINITY:
                result[entry] += log(terms_from_logs(run, at, step.n_terms, result[entry]))
            peak = max(peak, result[entry])
        if peak > -INFINITY:  # Small logarithms keep more digits.
            run.log_scale += peak
            for entry in range(step.size):
                result[entry] -= peak
        if step.size > LONG_STEP:
            allow_interrupt()
    return 0


cdef Arithmetic forward_row(Pass* run, Py_ssize_t row) except? MAXIMA nogil:
    run.rows[0] = row
    if forward(run, True, 1):
        return PRODUCTS
    forward_in_logs(run, row, LOGS)
    return LOGS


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
