# Run a program forward, for the probability of the evidence and the targets' posterior.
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
