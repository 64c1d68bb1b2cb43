# The three models. With `evidence` each gives its log, and otherwise the posterior's parameters.

cdef double ONE = 1.0
cdef Grid ONES = Grid(<const char*>&ONE, 0, 0, cnp.NPY_FLOAT64)


cdef cnp.ndarray zeros(Py_ssize_t size):
    return cnp.PyArray_ZEROS(1, <cnp.npy_intp*>&size, cnp.NPY_FLOAT64, 0)


cdef cnp.ndarray zeros_like(cnp.ndarray model):
    return cnp.PyArray_ZEROS(model.ndim, model.shape, cnp.NPY_FLOAT64, 0)


cdef object frozen(cnp.ndarray parameter):
    if parameter.ndim == 0:
        return read_doubles(parameter, 1)[0]
    cnp.PyArray_CLEARFLAGS(parameter, cnp.NPY_ARRAY_WRITEABLE)
    return parameter


def beta_binomial(a, b, successes, trials, bint evidence):
    return two_parameters(True, as_cells(a), as_cells(b), successes, trials, evidence)


def gamma_poisson(shape, rate, counts, exposure, bint evidence):
    return two_parameters(False, as_cells(shape), as_cells(rate), counts, exposure, evidence)


cdef object two_parameters(
    bint is_beta, cnp.ndarray first, cnp.ndarray second, counts, sizes, bint evidence
):
    cdef cnp.ndarray x_cells = as_cells(counts), y_cells = as_cells(sizes)
    if first is None or second is None:
        return None
    cdef Py_ssize_t width = cnp.PyArray_SIZE(first), n_rows = 1, j
    cdef Grid x, y
    if not (
        describe(x_cells, first.ndim, width, &n_rows, &x)
        and describe(y_cells, first.ndim, width, &n_rows, &y)
    ):
        return None
    cdef const double* a = read_doubles(first, width)
    cdef const double* b = read_doubles(second, width)
    cdef cnp.ndarray first_after = zeros_like(first), second_after = zeros_like(first)
    cdef double* new_a = write_doubles(first_after, width)
    cdef double* new_b = write_doubles(second_after, width)
    cdef Term term = WINS_AND_LOSSES if is_beta else COUNTS_AND_EXPOSURES
    cdef bint valid
    with nogil:
        valid = add_terms(term, n_rows, width, x, y, ONES, ONES, new_a, new_b)
        for j in range(width):
            new_a[j] += a[j]
            new_b[j] += b[j]
    if not valid:
        return None
    if not evidence:
        return frozen(first_after), frozen(second_after)

    cdef cnp.ndarray result = zeros_like(first), memory = zeros(3 * width)
    cdef double* logs = write_doubles(result, width)
    cdef double* after = write_doubles(memory, 3 * width)
    cdef double* chances = after + width
    cdef Grid p = line_of(chances), q = line_of(chances + width)
    with nogil:
        for j in range(width):
            chances[j] = new_a[j] / (new_a[j] + new_b[j] if is_beta else new_b[j])
            chances[width + j] = new_b[j] / (new_a[j] + new_b[j])
        term = BETA if is_beta else GAMMA
        add_terms(term, 1, width, line_of(a), line_of(b), p, q, logs, logs)
        add_terms(term, 1, width, line_of(new_a), line_of(new_b), p, q, after, after)
        for j in range(width):
            logs[j] -= after[j]
        add_terms(BINOMIAL if is_beta else POISSON, n_rows, width, x, y, p, q, logs, logs)
    return result if result.ndim else result[()]


cdef double log_multinomial(
    Term term, Py_ssize_t n_rows, Py_ssize_t width, Grid counts, Grid chances
) noexcept nogil:
    """Of all rows: each is a product of Poissons over the Poisson of its total.

    With GAMMA for POISSON it is a Dirichlet's density, up to a function of the chances alone.
    """
    cdef double[RUN] totals
    cdef double[RUN] logs
    cdef Grid sizes = transposed(line_of(totals)), x
    cdef Py_ssize_t start, count, first, n_columns, index
    cdef double above, below, result = 0
    for start from 0 <= start < n_rows by RUN:
        count, x = min(<Py_ssize_t>RUN, n_rows - start), moved(counts, start, 0)
        for index in range(count):
            totals[index] = 0
        add_terms(COUNTS, width, count, transposed(x), ONES, ONES, ONES, totals, totals)
        above = below = 0
        add_terms(term, count, 1, sizes, sizes, ONES, ONES, &below, &below)
        for first from 0 <= first < width by RUN:
            n_columns = min(<Py_ssize_t>RUN, width - first)
            for index in range(n_columns):
                logs[index] = 0
            add_terms(
                term, count, n_columns, moved(x, 0, first), sizes, moved(chances, 0, first), ONES,
                logs, logs,
            )
            for index in range(n_columns):
                above += logs[index]
        result += above - below
    return result


def dirichlet_multinomial(concentration, counts, Py_ssize_t n_outcomes, bint evidence):
    """The models' outcomes lie end to end. The evidence has an entry for each model."""
    cdef cnp.ndarray prior = as_cells(concentration), cells = as_cells(counts)
    if prior is None or cells is None or cells.ndim == 0 or n_outcomes < 1:
        return None
    cdef Py_ssize_t width = cnp.PyArray_SIZE(prior), n_rows = 1, model, first, j
    cdef Grid x
    if cells.shape[cells.ndim - 1] != width or not describe(cells, prior.ndim, width, &n_rows, &x):
        return None
    cdef cnp.ndarray posterior = zeros_like(prior)
    cdef const double* before = read_doubles(prior, width)
    cdef double* after = write_doubles(posterior, width)
    cdef bint valid
    with nogil:
        valid = add_terms(COUNTS, n_rows, width, x, ONES, ONES, ONES, after, after)
        for j in range(width):
            after[j] += before[j]
    if not valid:
        return None
    if not evidence:
        return frozen(posterior)

    cdef cnp.ndarray result = zeros(width // n_outcomes), memory = zeros(n_outcomes)
    cdef double* logs = write_doubles(result, width // n_outcomes)
    cdef double* chances = write_doubles(memory, n_outcomes)
    cdef Grid p = line_of(chances)
    cdef double total
    with nogil:
        for model in range(width // n_outcomes):
            first, total = model * n_outcomes, 0
            for j in range(n_outcomes):
                total += after[first + j]
            for j in range(n_outcomes):
                chances[j] = after[first + j] / total
            logs[model] = (
                log_multinomial(GAMMA, 1, n_outcomes, line_of(before + first), p)
                - log_multinomial(GAMMA, 1, n_outcomes, line_of(after + first), p)
                + log_multinomial(POISSON, n_rows, n_outcomes, moved(x, 0, first), p)
            )
    return result
