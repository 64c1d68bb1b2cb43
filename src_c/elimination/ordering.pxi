# Greedy search for an elimination order (Kjaerulff 1990): always take the cheapest variable, and
# join its neighbours.

ctypedef vector[int] Scope

cdef double MAX_TABLE = 2.0 ** 40

cdef enum:
    MAX_DEGREE = 40  # More neighbours than this make a table above MAX_TABLE.

cdef enum Heuristic:
    FEWEST_NEW_EDGES
    LIGHTEST_NEW_EDGES
    SMALLEST_TABLE
    SWEEP  # from one end to the other, which suits grids and unrolled time series
    N_HEURISTICS


cdef inline bint contains(Scope& ascending, int member) noexcept:
    cdef size_t half, n = ascending.size()
    cdef const int* first = ascending.data()
    while n > 1:
        half = n // 2
        first += half if first[half] <= member else 0
        n -= half
    return n == 1 and first[0] == member


cdef int join(vector[Scope]& neighbours, int a, int b) except -1:
    """Add an edge, and return whether it is new."""
    if contains(neighbours[a], b):
        return False
    neighbours[a].insert(lower_bound(neighbours[a].begin(), neighbours[a].end(), b), b)
    neighbours[b].insert(lower_bound(neighbours[b].begin(), neighbours[b].end(), a), a)
    return True


@cython.final
cdef class OrderSearch:
    """Tries orders on one graph, and keeps the one whose tables are smallest in total."""

    cdef const Py_ssize_t* n_states
    cdef vector[Scope] graph, neighbours
    cdef vector[char] eliminable
    cdef Scope best_order, sweep_positions
    cdef double best_work, effort
    cdef uint64_t noise

    cdef double cost(self, int variable, int attempt) noexcept:
        cdef Scope* around = &self.neighbours[variable]
        cdef int heuristic = attempt % N_HEURISTICS, a, b
        cdef size_t i, j, degree = around.size()
        cdef double size = self.n_states[variable], fill = 0
        if degree > MAX_DEGREE:
            return 1e300
        for i in range(degree):
            a = around[0][i]
            size *= self.n_states[a]
            for j in range(0 if heuristic == SMALLEST_TABLE else i):
                b = around[0][j]
                if not contains(self.neighbours[a], b):
                    fill += (
                        self.n_states[a] * self.n_states[b] if heuristic == LIGHTEST_NEW_EDGES
                        else 1
                    )
        self.effort += 10 + degree * degree / 2
        if heuristic == SWEEP and fill:
            return 1 + self.sweep_positions[variable]
        fill = size if heuristic == SMALLEST_TABLE else fill + size / (size + 1e3)
        if attempt >= N_HEURISTICS:
            # Later attempts differ by a fixed stream of noise, so that plans are reproducible.
            self.noise = self.noise * 6364136223846793005ULL + 1442695040888963407ULL
            fill *= 1 + (self.noise >> 54) / 1024.0
        return fill

    cdef int spread_from(self, int start, Scope& reached, Scope& positions) except -1:
        """List the start's component breadth first, and number it from 1 in `positions`."""
        cdef size_t i = 0
        cdef int other
        reached.assign(1, start)
        positions[start] = 1
        while i < reached.size():
            for other in self.graph[reached[i]]:
                if not positions[other]:
                    reached.push_back(other)
                    positions[other] = reached.size()
            i += 1
        return 0

    cdef int number_for_sweep(self) except -1:
        """A breadth-first search ends at one end of a component, and a second starts there."""
        cdef Scope reached, first_positions = Scope(self.graph.size())
        cdef size_t variable
        self.sweep_positions.resize(self.graph.size())
        for variable in range(self.graph.size()):
            if not first_positions[variable]:
                self.spread_from(variable, reached, first_positions)
                self.spread_from(reached.back(), reached, self.sweep_positions)
        return 0

    cdef int eliminate(self, int variable, Scope& changed) except -1:
        """Join the variable's neighbours, and list every variable whose cost may have changed."""
        cdef Scope around
        cdef Scope* others
        cdef size_t i, j, k
        cdef int a, b
        around.swap(self.neighbours[variable])
        changed.assign(around.begin(), around.end())
        for i in range(around.size()):
            others = &self.neighbours[around[i]]
            others.erase(lower_bound(others.begin(), others.end(), variable))
        for i in range(around.size()):
            for j in range(i):
                a, b = around[i], around[j]
                if not join(self.neighbours, a, b):
                    continue
                if self.neighbours[a].size() > self.neighbours[b].size():
                    a, b = b, a
                for k in range(self.neighbours[a].size()):
                    if contains(self.neighbours[b], self.neighbours[a][k]):
                        changed.push_back(self.neighbours[a][k])
                self.effort += self.neighbours[a].size()
        return 0

    cdef int try_order(self, int attempt) except -1:
        cdef size_t i, n = self.graph.size()
        cdef priority_queue[pair[double, int]] cheapest
        cdef vector[double] costs = vector[double](n)
        cdef vector[size_t] costed_at = vector[size_t](n)
        cdef vector[char] waiting = self.eliminable
        cdef Scope order, changed
        cdef double size, cost, work = 0
        cdef int variable
        self.neighbours = self.graph
        for i in range(n):
            changed.push_back(i)
        while True:
            for variable in changed:
                if waiting[variable] and costed_at[variable] <= order.size():
                    costed_at[variable] = order.size() + 1
                    cost = self.cost(variable, attempt)
                    if cost != costs[variable]:
                        costs[variable] = cost
                        cheapest.push(pair[double, int](-cost, variable))
            while not cheapest.empty() and (
                not waiting[cheapest.top().second]
                or costs[cheapest.top().second] != -cheapest.top().first
            ):
                cheapest.pop()
            if cheapest.empty():
                self.best_order, self.best_work = order, work
                return 0
            variable = cheapest.top().second
            size = self.n_states[variable]
            for i in range(self.neighbours[variable].size()):
                size *= self.n_states[self.neighbours[variable][i]]
            work += size
            if size > MAX_TABLE or work >= self.best_work:
                return 0
            waiting[variable] = False
            order.push_back(variable)
            self.eliminate(variable, changed)

    cdef int search(self, double n_rows) except -1:
        """Try orders until that has cost a fair share of running the best. Say if one was found."""
        cdef int attempt
        self.best_work = INFINITY
        for attempt in range(200):
            if attempt == SWEEP:
                self.number_for_sweep()
            self.try_order(attempt)
            PyErr_CheckSignals()
            if 20 * self.effort > self.best_work * n_rows:
                break
            if attempt + 1 >= N_HEURISTICS and (self.effort > 2e7 or self.best_work == INFINITY):
                break
        return self.best_work < INFINITY
