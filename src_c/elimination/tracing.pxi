# Choose states: back through a finished forward pass, or down the network's own tables.

cdef bitgen_t* bits_of(bit_generator) except NULL:
    return <bitgen_t*>PyCapsule_GetPointer(bit_generator.capsule, "BitGenerator")


cdef inline Py_ssize_t draw_index(
    const double* weights, Py_ssize_t size, double total, bitgen_t* source
) noexcept nogil:
    """Never an index of weight 0, however the total was rounded."""
    cdef double threshold = source.next_double(source.state) * total, running = 0
    cdef Py_ssize_t k, index = 0
    for k in range(size - 1):
        running += weights[k]
        index += running <= threshold
    while index and weights[index] == 0:
        index -= 1
    return index


cdef void trace_back(
    Pass* run, Arithmetic arithmetic, bitgen_t* source, Py_ssize_t* entries,
    int32_t* states, Py_ssize_t stride,
) noexcept nogil:
    """From the root down, choose one term of one entry of each step. That fixes its operands'."""
    cdef Py_ssize_t i, k, state, last = run.program.steps.size() - 1
    cdef Step* step
    cdef Offset at
    cdef double total, peak
    entries[last] = run.program.steps[last].start
    for i in range(last, 0, -1):
        step = &run.program.steps[i]
        if step.operation != COMBINE:
            break
        at = operands_of(run, step, entries[i] - step.start)
        state = 0
        if step.variable >= 0:
            if arithmetic == PRODUCTS:
                total = 0
                for k in range(step.n_terms):
                    run.terms[k] = run.values[at.left + k] * run.values[at.right + k]
                    total += run.terms[k]
                state = draw_index(run.terms, step.n_terms, total, source)
            else:
                peak = largest_term(run, at, step.n_terms)
                if arithmetic == LOGS:
                    total = terms_from_logs(run, at, step.n_terms, peak)
                    state = draw_index(run.terms, step.n_terms, total, source)
                else:
                    while run.values[at.left + state] + run.values[at.right + state] < peak:
                        state += 1
            states[step.variable * stride] = <int32_t>state
        entries[step.left], entries[step.right] = at.left + state, at.right + state


def draw_states(cnp.ndarray table not None, cnp.ndarray rows not None, bit_generator):
    """Draw a state from each given row of a table. The caller holds the generator's lock."""
    cdef Py_ssize_t i, n_draws = cnp.PyArray_SIZE(rows), size = cnp.PyArray_SIZE(table)
    if table.ndim == 0 or size == 0:
        raise ValueError("a kernel was given an array of the wrong type, layout or size")
    cdef Py_ssize_t n_states = table.shape[table.ndim - 1], n_rows = size // n_states
    cdef const double* weights = read_doubles(table, size)
    cdef const Py_ssize_t* row = read_indices(rows, n_draws)
    cdef bitgen_t* source = bits_of(bit_generator)
    result = np.empty(n_draws, np.int32)
    cdef int32_t* states = <int32_t*>checked_data(result, cnp.NPY_INT32, n_draws, True)
    for i in range(n_draws):
        if not 0 <= row[i] < n_rows:
            raise ValueError("a kernel was given a state that is out of range")
        states[i] = <int32_t>draw_index(weights + row[i] * n_states, n_states, 1, source)
    return result
