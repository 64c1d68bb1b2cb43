# From a query to a program: a tree of steps, each of which loads a factor or combines two.
#
# Every table lists its variables with the first to be eliminated last. The variable that a step
# sums out is therefore contiguous in both operands, and each result is a short dot product.

cdef enum Role:
    UNASKED     # needed only as an ancestor
    WANTED
    OBSERVED    # in every row, so its state picks a slice of each table that holds it
    PARTIAL     # observed in the rows where its code is not -1
    SOFT

cdef enum Operation:
    ONES
    TABLE
    LIKELIHOOD
    INDICATOR
    COMBINE

cdef enum:
    FEW_FACTORS = 8


cdef struct Offset:
    Py_ssize_t left, right


cdef struct Range:
    Py_ssize_t start, stop


# An observed variable of a table: its line of codes, and its stride in the table.
cdef struct Pin:
    Py_ssize_t column, stride


# Entry i * n_inner + j of the result reads from offsets[i] + offsets[n_outer + j], counted from
# first_offset. Two short lists thus stand for one as long as the table.
cdef struct Step:
    Operation operation
    bint varies  # from row to row
    int variable  # the one that is loaded or summed out, or -1
    int left, right  # steps
    Py_ssize_t start, size  # in the workspace
    Py_ssize_t n_terms, n_outer, n_inner, first_offset, first_pin, n_pins


cdef cppclass Program:
    vector[Step] steps
    vector[Offset] offsets
    vector[Pin] pins
    vector[Range] code_ranges
    Py_ssize_t n_variables, n_parameters, n_likelihoods


cdef int unite(Scope& a, Scope& b, Scope& union_) except -1:
    cdef size_t i = 0, j = 0
    cdef int least
    union_.clear()
    while i < a.size() or j < b.size():
        least = a[i] if j == b.size() or (i < a.size() and a[i] < b[j]) else b[j]
        union_.push_back(least)
        i += i < a.size() and a[i] == least
        j += j < b.size() and b[j] == least
    return 0


cdef int root_of(Scope& leaders, int member) noexcept:
    while leaders[member] != member:
        leaders[member] = leaders[leaders[member]]
        member = leaders[member]
    return member


@cython.final
cdef class Planner:
    cdef vector[Py_ssize_t] n_states, table_starts
    cdef vector[Scope] families  # the parents, then the variable
    cdef vector[char] roles
    cdef Scope targets
    cdef Scope ranked  # the targets, then the other variables from the last eliminated to the first
    cdef Scope ranks
    cdef vector[Step] steps
    cdef vector[Scope] scopes  # of each step: variables at first, then their ascending ranks
    cdef Scope united
    cdef size_t n_kept
    cdef double n_entries, work, largest

    def __cinit__(
        self, cnp.ndarray n_states not None, cnp.ndarray starts, cnp.ndarray parents,
        bytes roles not None, tuple targets not None,
    ):
        cdef Py_ssize_t i, v, n = len(roles)
        cdef const Py_ssize_t* sizes = read_indices(n_states, n)
        cdef const Py_ssize_t* first = read_indices(starts, n + 1)
        cdef const Py_ssize_t* members = read_indices(parents, first[n])
        cdef const char* given = roles
        cdef double size
        self.n_states.assign(sizes, sizes + n)
        self.roles.assign(given, given + n)
        self.families.resize(n)
        self.table_starts.push_back(0)
        for v in range(n):
            if not (0 <= first[v] <= first[v + 1] <= first[n] and 0 < sizes[v] < 2 ** 30):
                raise ValueError("a kernel was given a malformed network")
            size = sizes[v]
            self.families[v].reserve(first[v + 1] - first[v] + 1)
            for i in range(first[v], first[v + 1]):
                if not 0 <= members[i] < n or members[i] == v:
                    raise ValueError("a kernel was given a malformed network")
                self.families[v].push_back(members[i])
                size *= sizes[members[i]]
            if not 0 < size <= MAX_TABLE:
                raise ValueError("a kernel was given a malformed network")
            self.families[v].push_back(v)
            self.table_starts.push_back(self.table_starts.back() + <Py_ssize_t>size)
        for v in targets:
            if not 0 <= v < n or given[v] == OBSERVED or given[v] == UNASKED:
                raise ValueError("a kernel was given a target that cannot be one")
            self.targets.push_back(v)

    cdef inline bint is_free(self, int variable) noexcept:
        return self.roles[variable] != OBSERVED and self.n_states[variable] > 1

    cdef int add_step(self, Operation operation, int variable, Scope& scope) except -1:
        cdef Step step
        memset(&step, 0, sizeof(step))
        step.operation, step.variable, step.n_terms = operation, variable, 1
        self.steps.push_back(step)
        self.scopes.push_back(scope)
        return self.steps.size() - 1

    cdef int choose_factors(self, bytes droppable) except -1:
        """Keep the ancestors of what is asked or seen. The other tables sum to 1."""
        cdef int v, member, n = self.roles.size()
        cdef vector[char] needed = vector[char](n), reaches_target = vector[char](n)
        cdef Scope waiting, scope, leaders = Scope(n), anchors = Scope(n)
        if droppable is not None and len(droppable) != n:
            raise ValueError("a kernel was given an array of the wrong type, layout or size")
        for v in range(n):
            leaders[v] = anchors[v] = v
            if self.roles[v] != UNASKED:
                needed[v] = True
                waiting.push_back(v)
        while not waiting.empty():
            v = waiting.back()
            waiting.pop_back()
            anchors[v] = -1
            for member in self.families[v]:
                if not needed[member]:
                    needed[member] = True
                    waiting.push_back(member)
                if self.is_free(member):
                    if anchors[v] >= 0:
                        leaders[root_of(leaders, member)] = root_of(leaders, anchors[v])
                    anchors[v] = member
        for v in self.targets:
            reaches_target[root_of(leaders, v)] = True

        self.add_step(ONES, -1, scope)
        for v in range(n):
            if not needed[v]:
                continue
            scope.clear()
            if self.is_free(v):
                scope.push_back(v)
            if self.roles[v] == PARTIAL or self.roles[v] == SOFT:
                self.add_step(INDICATOR if self.roles[v] == PARTIAL else LIKELIHOOD, v, scope)
            if (
                droppable is None
                or not (<const char*>droppable)[v]
                or (anchors[v] >= 0 and reaches_target[root_of(leaders, anchors[v])])
            ):
                scope.clear()
                for member in self.families[v]:
                    if self.is_free(member):
                        scope.push_back(member)
                self.add_step(TABLE, v, scope)
        return 0

    cdef int choose_order(self, double n_rows) except -1:
        """Rank the variables. Return whether any order keeps the tables below MAX_TABLE."""
        cdef OrderSearch orders = OrderSearch()
        cdef size_t f, i, j
        cdef int v
        orders.n_states = self.n_states.data()
        orders.graph.resize(self.roles.size())
        orders.eliminable.resize(self.roles.size())
        for f in range(self.scopes.size()):
            for i in range(self.scopes[f].size()):
                orders.eliminable[self.scopes[f][i]] = True
                for j in range(i):
                    if self.scopes[f][i] == self.scopes[f][j]:
                        raise ValueError("a kernel was given a malformed network")
                    join(orders.graph, self.scopes[f][i], self.scopes[f][j])
        for v in self.targets:
            if orders.eliminable[v]:
                orders.eliminable[v] = False
                self.ranked.push_back(v)
        self.n_kept = self.ranked.size()
        if not orders.search(n_rows):
            return False
        for i in range(orders.best_order.size(), 0, -1):
            self.ranked.push_back(orders.best_order[i - 1])
        self.ranks.resize(self.roles.size())
        for i in range(self.ranked.size()):
            self.ranks[self.ranked[i]] = i
        for f in range(self.scopes.size()):
            for i in range(self.scopes[f].size()):
                self.scopes[f][i] = self.ranks[self.scopes[f][i]]
            sort(self.scopes[f].begin(), self.scopes[f].end())
        return True

    cdef double size_of(self, Scope& scope) noexcept:
        cdef double size = 1
        cdef int rank
        for rank in scope:
            size *= self.n_states[self.ranked[rank]]
        return size

    cdef int combine(self, int left, int right, int summed) except -1:
        unite(self.scopes[left], self.scopes[right], self.united)
        if summed >= 0:
            self.united.pop_back()
        cdef int step = self.add_step(COMBINE, summed, self.united)
        self.steps[step].left, self.steps[step].right = left, right
        self.steps[step].n_terms = self.n_states[summed] if summed >= 0 else 1
        return step

    cdef int combine_all(self, Scope& factors, int summed) except -1:
        """Multiply the factors in pairs, small ones first. The last product is summed unstored."""
        cdef vector[pair[double, int]] by_size
        cdef size_t i, j, best_i = 0, best_j = 0
        cdef double size, least
        if factors.size() > FEW_FACTORS:
            for i in range(factors.size()):
                by_size.push_back(
                    pair[double, int](-self.size_of(self.scopes[factors[i]]), factors[i])
                )
            sort(by_size.begin(), by_size.end())
            for i in range(factors.size()):
                factors[i] = by_size[i].second
        while factors.size() > 2:
            best_i, best_j, least = factors.size() - 2, factors.size() - 1, INFINITY
            for j in range(factors.size() if factors.size() <= FEW_FACTORS else 0):
                for i in range(j):
                    unite(self.scopes[factors[i]], self.scopes[factors[j]], self.united)
                    size = self.size_of(self.united)
                    if size < least:
                        best_i, best_j, least = i, j, size
            factors[best_i] = self.combine(factors[best_i], factors[best_j], -1)
            factors[best_j] = factors.back()
            factors.pop_back()
        factors.resize(2)  # Step 0, all ones, stands in for any that is missing.
        return self.combine(factors[0], factors[1], summed)

    cdef size_t bucket_of(self, int step) noexcept:
        """One more than the rank of the step's next variable to go; 0 if none is left."""
        if self.scopes[step].empty() or <size_t>self.scopes[step].back() < self.n_kept:
            return 0
        return self.scopes[step].back() + 1

    cdef int choose_steps(self) except -1:
        cdef vector[Scope] buckets = vector[Scope](self.ranked.size() + 1)
        cdef size_t i
        cdef int step
        for i in range(1, self.steps.size()):
            buckets[self.bucket_of(i)].push_back(i)
        for i in range(self.ranked.size(), self.n_kept, -1):
            step = self.combine_all(buckets[i], self.ranked[i - 1])
            buckets[self.bucket_of(step)].push_back(step)
        self.combine_all(buckets[0], -1)
        return 0
