# From (components, columns) coefficients to tables with a column's components side by side.
#
# An observed cell x scores slope * x + intercept. For a Bernoulli column those are
# log(p) - log(1 - p) and log(1 - p). If p is 1 they are 0, and the column is marked as required.

cdef enum:
    PANEL = 64              # columns held at once
    RUN = 16                # factors, each at least 1e-16, that are multiplied before a logarithm

# A count of 0 times log(0) must be 0, not NaN. So a table holds LOG_ZERO for -inf, and scores
# below IMPOSSIBLE become -inf afterwards. No sum of allowed counts comes near either.
cdef double LOG_ZERO = -1e290, IMPOSSIBLE = -1e130


cdef struct Matrix:
    const char* data
    Py_ssize_t down, across


cdef struct Recipe:
    Py_ssize_t n_components, n_columns, step
    Matrix slopes
    Matrix intercepts       # absent from a multinomial; a Bernoulli's may follow from its slopes
    bint take_logs, relative, is_bernoulli


cdef struct Tables:
    double* slopes
    double* intercepts      # or NULL
    double* required        # or NULL
    bint has_infinities


cdef Matrix as_matrix(cnp.ndarray array) except *:
    if (
        array.ndim != 2
        or cnp.PyArray_TYPE(array) != cnp.NPY_FLOAT64
        or not cnp.PyArray_ISBEHAVED_RO(array)
    ):
        raise ValueError("a linear term needs a 2-D float64 array")
    return Matrix(
        <const char*>cnp.PyArray_DATA(array), cnp.PyArray_STRIDE(array, 0),
        cnp.PyArray_STRIDE(array, 1),
    )


cdef inline double entry_of(Matrix matrix, Py_ssize_t component, Py_ssize_t column) noexcept nogil:
    return (<const double*>(matrix.data + component * matrix.down + column * matrix.across))[0]


cdef inline vec complement(vec log_probability) noexcept nogil:
    """1 - p, which is 0 only if log(p) is."""
    cdef vec rest = maximum(splat(1.0) - exp_nonpositive(log_probability), splat(1e-16))
    return keep(log_probability < splat(0.0), rest)


cdef void gather_columns(
    const Recipe* recipe, Matrix matrix, const int32_t* columns, Py_ssize_t first, Py_ssize_t stop,
    double padding, double* table,
) noexcept nogil:
    cdef Py_ssize_t place, k, column
    for place in range(first, stop):
        store(table + (place + 1) * recipe.step - LANES, splat(padding))
    if columns == NULL and matrix.across == sizeof(double):
        transpose(
            <const double*>matrix.data + first, matrix.down // <Py_ssize_t>sizeof(double),
            recipe.n_components, stop - first, table + first * recipe.step, recipe.step,
        )
        return
    for place in range(first, stop):
        column = place if columns == NULL else columns[place]
        for k in range(recipe.n_components):
            table[place * recipe.step + k] = entry_of(matrix, k, column)


cdef void split_bernoulli(
    const Recipe* recipe, Tables tables, Py_ssize_t first, Py_ssize_t stop
) noexcept nogil:
    """From log(p) and log(1 - p) to slopes and intercepts. Padding has p = 1, so it gives 0."""
    cdef Py_ssize_t place, k
    cdef vec log_one, log_zero
    cdef mask is_certain
    for place from first * recipe.step <= place < stop * recipe.step by LANES:
        log_one = load(tables.slopes + place)
        if recipe.intercepts.data == NULL:
            log_zero = vector_log(complement(log_one))
        else:
            log_zero = load(tables.intercepts + place)
        is_certain = log_zero == splat(-INFINITY)
        store(tables.intercepts + place, drop(is_certain, log_zero))
        store(tables.slopes + place, log_one - drop(is_certain, log_zero))
        if tables.required != NULL:
            store(tables.required + place, keep(is_certain, splat(1.0)))
    for place in range(first, stop if tables.required != NULL else first):
        for k in range(recipe.n_components, recipe.step):
            tables.required[place * recipe.step + k] = 0


cdef inline void subtract_largest(double* line, Py_ssize_t step, mask is_real) noexcept nogil:
    """`is_real` tells components from padding in the line's last vector."""
    cdef Py_ssize_t k, last = step - LANES
    cdef vec tops = select(is_real, load(line + last), splat(LOG_ZERO))
    for k from 0 <= k < last by LANES:
        tops = maximum(tops, load(line + k))
    cdef double largest = max_lane(tops)
    if largest > LOG_ZERO:
        for k from 0 <= k < last by LANES:
            store(line + k, load(line + k) - splat(largest))
        store(line + last, keep(is_real, load(line + last) - splat(largest)))


cdef void pack_columns(
    const Recipe* recipe, const int32_t* columns, Py_ssize_t count, Tables* tables
) noexcept nogil:
    """Fill the tables for `columns`, or for all if that is NULL. Padding scores 0."""
    cdef Py_ssize_t first, stop, place, step = recipe.step
    cdef double* slopes = tables.slopes
    cdef bint take_logs = recipe.take_logs
    cdef vec value, huge = splat(-LOG_ZERO)
    cdef mask finite = huge == huge
    cdef double[8] lanes = [0, 1, 2, 3, 4, 5, 6, 7]
    cdef mask is_real = load(lanes) < splat(<double>(recipe.n_components + LANES - recipe.step))
    for first from 0 <= first < count by PANEL:
        stop = min(first + PANEL, count)
        gather_columns(recipe, recipe.slopes, columns, first, stop, take_logs, slopes)
        if recipe.intercepts.data != NULL:
            gather_columns(recipe, recipe.intercepts, columns, first, stop, 0, tables.intercepts)
        if recipe.is_bernoulli:
            split_bernoulli(recipe, tables[0], first, stop)
        for place from first * step <= place < stop * step by LANES:
            value = load(slopes + place)
            if take_logs:
                value = vector_log(value)
            finite = finite & (absolute(value) < huge)
            value = select(value < -huge, -huge, select(value > huge, huge, value))
            store(slopes + place, value)
        for place in range(first, stop if recipe.relative else first):
            subtract_largest(slopes + place * step, step, is_real)
    tables.has_infinities = not all_lanes(finite)


cdef bint sum_intercepts(const Recipe* recipe, double* sums, double* n_required) noexcept nogil:
    """Add up each component's intercepts and required columns. Say whether there is any such."""
    cdef double[RUN * 8] run
    cdef bint is_derived = recipe.intercepts.data == NULL, any_required = False
    cdef Matrix matrix = recipe.slopes if is_derived else recipe.intercepts
    cdef Py_ssize_t first, count, k, place
    cdef vec value, total, certain, one = splat(1.0)
    cdef mask is_certain
    for first from 0 <= first < recipe.n_columns by RUN * LANES:
        count = min(RUN * LANES, recipe.n_columns - first)
        for k in range(recipe.n_components):
            store(&run[whole_vectors(count) - LANES], splat(-INFINITY if is_derived else 0.0))
            for place in range(count):
                run[place] = entry_of(matrix, k, first + place)
            total, certain = splat(1.0 if is_derived else 0.0), splat(0.0)
            for place from 0 <= place < count by LANES:
                value = load(&run[place])
                if is_derived:
                    value = complement(value)
                    is_certain = value == splat(0.0)
                    total = total * select(is_certain, one, value)
                else:
                    is_certain = value == splat(-INFINITY)
                    total = total + drop(is_certain, value)
                certain = certain + keep(is_certain, one)
            sums[k] += sum_lanes(vector_log(total) if is_derived else total)
            n_required[k] += sum_lanes(certain)
            any_required |= n_required[k] > 0
    return any_required


cdef void restore_infinities(Tile* tile) noexcept nogil:
    cdef Py_ssize_t component, row
    cdef double* cell
    cdef vec score
    cdef mask is_huge
    for component in range(tile.n_components):
        for row from 0 <= row < tile.n_padded by LANES:
            cell = tile.scores + component * STEP + row
            score = load(cell)
            is_huge = absolute(score) > splat(-IMPOSSIBLE)
            store(cell, select(is_huge, score * splat(INFINITY), score))


cdef void add_to_components(Tile* tile, const double* amounts, double sign) noexcept nogil:
    cdef Py_ssize_t component, row
    cdef double* cell
    for component in range(tile.n_components):
        for row from 0 <= row < tile.n_padded by LANES:
            cell = tile.scores + component * STEP + row
            store(cell, load(cell) + splat(sign * amounts[component]))


cdef Tile blank_tile(const Tile* tile, double* scores) noexcept nogil:
    """The same rows, with scores of their own that start at 0."""
    cdef Tile blank = tile[0]
    blank.scores = scores
    memset(scores, 0, whole_vectors(tile.n_components) * STEP * sizeof(double))
    return blank


cdef void rule_out(Tile* tile, const Tile* surplus) noexcept nogil:
    """Make a row impossible where its required cells fall short of 1."""
    cdef Py_ssize_t component, row, place
    cdef mask is_short
    for component in range(tile.n_components):
        for row from 0 <= row < tile.n_padded by LANES:
            place = component * STEP + row
            is_short = load(surplus.scores + place) < splat(0.0)
            store(tile.scores + place, load(tile.scores + place) - keep(is_short, splat(INFINITY)))
