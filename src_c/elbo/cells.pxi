# Sums over the last axis of a term in each cell: log-likelihoods and divergences.
#
# Cells lie in the lanes whatever row they are in, so short rows fill the vectors too. A cell
# outside its range makes its row's sum NaN.

cdef enum:
    CHUNK = 512

cdef enum:
    NONNEGATIVE = 0
    LOG = 1
    STANDARD_SQUARE = 2
    LOGIT_BERNOULLI = 3
    BERNOULLI = 4
    RELATIVE_ENTROPY = 5
    NORMAL_DIVERGENCE = 6
    PRIOR_RATIO = 7


cdef struct Operand:
    # It starts again after `period` cells, which is how it is broadcast.
    const double* cells
    Py_ssize_t period
    Py_ssize_t position


cdef inline vec require(mask holds, vec value) noexcept nogil:
    return select(holds, value, splat(NAN))


cdef inline vec log_of_ratio(vec a, vec b) noexcept nogil:
    """log(a / b), for positive numbers whose ratio may be out of range."""
    cdef vec ratio = a / b
    if all_lanes((ratio > splat(1e-300)) & (ratio < splat(1e300))):
        return log_normal_range(ratio)
    return vector_log(a) - vector_log(b)


cdef inline vec cell_term(int term, vec a, vec b, vec c, vec d) noexcept nogil:
    cdef vec zero = splat(0.0), one = splat(1.0), first, second
    if term == NONNEGATIVE:
        return require(a >= zero, a)
    if term == LOG:
        return require(a > zero, log_of_ratio(a, one))
    if term == STANDARD_SQUARE:
        first = (a - b) / c
        return first * first
    if term == LOGIT_BERNOULLI:  # log(1 + exp(b)) = max(b, 0) + log(1 + exp(-|b|))
        first = exp_nonpositive(-absolute(b))
        second = log1p_from_ratio(first / (first + splat(2.0)))
        return require(a * a <= a, (a * b - maximum(b, zero)) - second)
    if term == BERNOULLI:
        first = a * log_of_ratio(select(a > zero, b, one), one)
        second = keep(a < one, (one - a) * vector_log1p(-b))
        return require((a * a <= a) & (b * b <= b), first + second)
    if term == RELATIVE_ENTROPY:
        return a * log_of_ratio(select(a > zero, a, one), select(a > zero, b, one))
    if term == NORMAL_DIVERGENCE:  # (r - 1) (r + 1) keeps its digits where the sds are close.
        first = (a - c) / d
        second = b / d
        second = fnma(splat(2.0), log_of_ratio(b, d), (second - one) * (second + one))
        return require(b > zero, splat(0.5) * fma(first, first, drop(second < zero, second)))
    first = fma(b, c, a)
    return fma(splat(0.5), fnma(first, first, c * c), log_of_ratio(b, one))


cdef inline void fill_terms(
    int term, const Operand* operands, Py_ssize_t count, double* terms
) noexcept nogil:
    cdef const double* cells[4]
    cdef vec values[4]
    cdef Py_ssize_t j, k
    for k in range(4):
        cells[k] = operands[k].cells + operands[k].position
    for j from 0 <= j < count by LANES:
        for k in range(4):
            values[k] = load_part(cells[k] + j, count - j, 1.0)
        store(terms + j, cell_term(term, values[0], values[1], values[2], values[3]))


cdef void fill_any_terms(
    int term, const Operand* operands, Py_ssize_t count, double* terms
) noexcept nogil:
    if term == NONNEGATIVE:
        fill_terms(NONNEGATIVE, operands, count, terms)
    elif term == LOG:
        fill_terms(LOG, operands, count, terms)
    elif term == STANDARD_SQUARE:
        fill_terms(STANDARD_SQUARE, operands, count, terms)
    elif term == LOGIT_BERNOULLI:
        fill_terms(LOGIT_BERNOULLI, operands, count, terms)
    elif term == BERNOULLI:
        fill_terms(BERNOULLI, operands, count, terms)
    elif term == RELATIVE_ENTROPY:
        fill_terms(RELATIVE_ENTROPY, operands, count, terms)
    elif term == NORMAL_DIVERGENCE:
        fill_terms(NORMAL_DIVERGENCE, operands, count, terms)
    else:
        fill_terms(PRIOR_RATIO, operands, count, terms)


cdef inline double add_up(const double* terms, Py_ssize_t count) noexcept nogil:
    cdef vec lanes = splat(0.0)
    cdef double total = 0.0
    cdef Py_ssize_t j, whole = count - count % LANES
    if whole:
        for j from 0 <= j < whole by LANES:
            lanes = lanes + load(terms + j)
        total = sum_lanes(lanes)
    for j in range(whole, count):
        total += terms[j]
    return total


cdef void sum_cells(
    int term, Operand* operands, Py_ssize_t n_cells, Py_ssize_t width, double* sums
) noexcept nogil:
    cdef double repeated[4][2 * CHUNK]
    cdef double terms[CHUNK]
    cdef Py_ssize_t column = 0, count, taken, j, k
    for k in range(4):  # A short operand is written out until it fills a chunk.
        count = operands[k].period
        if count < min(n_cells, <Py_ssize_t>CHUNK):
            operands[k].period *= (min(n_cells, <Py_ssize_t>CHUNK) + count - 1) // count
            for j in range(operands[k].period):
                repeated[k][j] = operands[k].cells[j] if j < count else repeated[k][j - count]
            operands[k].cells = repeated[k]
    while n_cells:
        count = min(n_cells, <Py_ssize_t>CHUNK)
        for k in range(4):
            count = min(count, operands[k].period - operands[k].position)
        fill_any_terms(term, operands, count, terms)
        for k in range(4):
            operands[k].position = (operands[k].position + count) % operands[k].period
        n_cells -= count
        j = 0
        while j < count:
            taken = min(width - column, count - j)
            sums[0] += add_up(terms + j, taken)
            j += taken
            column += taken
            if column == width:
                column = 0
                sums += 1


def row_sums(int term, tuple arrays):
    """Sum a term over the last axis of up to four real arrays, which are broadcast together."""
    cdef tuple shape = np.broadcast(*arrays).shape
    result = np.zeros(shape[:len(shape) - 1])
    cdef Py_ssize_t width = shape[len(shape) - 1] if shape else 1, k
    cdef Py_ssize_t n_cells = cnp.PyArray_SIZE(result) * width
    cdef double* sums = write_doubles(result, 0)
    cdef Operand operands[4]
    cdef cnp.ndarray array
    held = []
    for k in range(4):
        if k >= len(arrays):
            operands[k] = operands[0]
            continue
        array = cnp.PyArray_FROM_OTF(
            arrays[k], cnp.NPY_FLOAT64, cnp.NPY_ARRAY_IN_ARRAY | cnp.NPY_ARRAY_FORCECAST
        )
        if cnp.PyArray_SIZE(array) != 1 and cnp.PyArray_SIZE(array) != n_cells:
            if (<object>array).shape != shape[len(shape) - cnp.PyArray_NDIM(array):]:
                array = np.ascontiguousarray(np.broadcast_to(array, shape))
        held.append(array)
        operands[k] = Operand(read_doubles(array, 0), cnp.PyArray_SIZE(array), 0)
    if n_cells:
        with nogil:
            sum_cells(term, operands, n_cells, width, sums)
    return result
