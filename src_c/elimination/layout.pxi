# Where each step's table lies in the workspace, and where the step finds its operands.

cdef int place_steps(Planner plan, bint backward) except -1:
    """Lay out the workspace. Unless a pass goes backward, a used table's place is used again."""
    cdef dict vacant = {}  # starts, by size
    cdef vector[char] lasts = vector[char](plan.steps.size())
    cdef Step* step
    cdef size_t i
    cdef int operand, v
    cdef double size, most_terms = 1
    for i in range(plan.steps.size()):
        step = &plan.steps[i]
        most_terms = max(most_terms, step.n_terms)
        step.varies = step.operation == INDICATOR
        if step.operation == TABLE:
            for v in plan.families[step.variable]:
                step.varies |= plan.roles[v] == OBSERVED
        elif step.operation == COMBINE:
            step.varies = plan.steps[step.left].varies or plan.steps[step.right].varies
            # A constant is computed for the first tile only, so it must outlast the pass.
            for operand in (step.left, step.right):
                lasts[operand] = backward or plan.steps[operand].varies != step.varies
    lasts[0] = lasts[plan.steps.size() - 1] = True
    for i in range(plan.steps.size()):
        step = &plan.steps[i]
        size = plan.size_of(plan.scopes[i]) if i else most_terms
        step.size = <Py_ssize_t>min(size, MAX_TABLE)
        plan.work += size * step.n_terms + 8  # A step's overhead, in products.
        plan.largest = max(plan.largest, size)
        if not lasts[i] and vacant.get(step.size):
            step.start = vacant[step.size].pop()
        else:
            step.start = <Py_ssize_t>min(plan.n_entries, MAX_TABLE)
            plan.n_entries += size
        if step.operation == COMBINE:
            for operand in (step.left, step.right):
                if not lasts[operand]:
                    vacant.setdefault(plan.steps[operand].size, []).append(
                        plan.steps[operand].start
                    )
    return 0


cdef int list_offsets(
    Planner plan, vector[Offset]& offsets, Offset base, Scope& scope, size_t first, size_t last,
    vector[Offset]& strides,
) except -1:
    """Append where each joint state of ``scope[first:last]`` lies in the two operands."""
    cdef size_t axis, start = offsets.size()
    cdef Py_ssize_t i, count = 1
    cdef Offset offset
    offsets.push_back(base)
    for axis in range(last, first, -1):
        for i in range(count * (plan.n_states[plan.ranked[scope[axis - 1]]] - 1)):
            offset.left = offsets[start + i].left + strides[scope[axis - 1]].left
            offset.right = offsets[start + i].right + strides[scope[axis - 1]].right
            offsets.push_back(offset)
        count = offsets.size() - start
    return 0


cdef Py_ssize_t stride_in(Planner plan, int step, int rank) noexcept:
    cdef Py_ssize_t stride = 1
    cdef size_t i
    for i in range(plan.scopes[step].size(), 0, -1):
        if plan.scopes[step][i - 1] == rank:
            return stride
        stride *= plan.n_states[plan.ranked[plan.scopes[step][i - 1]]]
    return 0


cdef int write_program(Planner plan, Program* program) except -1:
    """Give each step the offsets of what it reads."""
    cdef vector[Offset] strides = vector[Offset](plan.ranked.size())
    cdef vector[Py_ssize_t] sources = vector[Py_ssize_t](plan.roles.size())
    cdef Py_ssize_t stride
    cdef size_t i, j, split
    cdef int v, rank
    cdef Step* step
    cdef Offset base, zero = Offset(0, 0)
    program.n_variables, program.n_parameters = plan.roles.size(), plan.table_starts.back()
    program.n_likelihoods = 0
    program.code_ranges.clear()
    for v in range(program.n_variables):
        if plan.roles[v] == OBSERVED or plan.roles[v] == PARTIAL:
            sources[v] = program.code_ranges.size()
            program.code_ranges.push_back(Range(-(plan.roles[v] == PARTIAL), plan.n_states[v]))
        elif plan.roles[v] == SOFT:
            sources[v] = program.n_likelihoods
            program.n_likelihoods += plan.n_states[v]

    for i in range(plan.steps.size()):
        step = &plan.steps[i]
        step.first_offset, step.first_pin = program.offsets.size(), program.pins.size()
        base = zero
        if step.operation == COMBINE:
            base = Offset(plan.steps[step.left].start, plan.steps[step.right].start)
            for rank in plan.scopes[i]:
                strides[rank].left = stride_in(plan, step.left, rank)
                strides[rank].right = stride_in(plan, step.right, rank)
        elif step.operation == TABLE:
            base.left, stride = plan.table_starts[step.variable], 1
            for j in range(plan.families[step.variable].size(), 0, -1):
                v = plan.families[step.variable][j - 1]
                if plan.is_free(v):
                    strides[plan.ranks[v]] = Offset(stride, 0)
                elif plan.roles[v] == OBSERVED:
                    program.pins.push_back(Pin(sources[v], stride))
                stride *= plan.n_states[v]
            step.n_pins = program.pins.size() - step.first_pin
        else:
            if step.operation != ONES:
                program.offsets.push_back(Offset(sources[step.variable], 0))
            continue

        split, step.n_inner = plan.scopes[i].size(), 1
        while split and (step.n_inner < 32 or step.n_inner < step.size // step.n_inner):
            split -= 1
            step.n_inner *= plan.n_states[plan.ranked[plan.scopes[i][split]]]
        step.n_outer = step.size // step.n_inner
        list_offsets(plan, program.offsets, base, plan.scopes[i], 0, split, strides)
        list_offsets(
            plan, program.offsets, zero, plan.scopes[i], split, plan.scopes[i].size(), strides
        )
    program.steps.swap(plan.steps)
    return 0
