# The loop of `fastprob.em`. It is compiled because a pass over a few trials takes a microsecond.

# A step this short is rounding.
cdef double STILL = 1e-15


def fit_coins(
    LinearTerm term not None, run_pass, Py_ssize_t first_statistic, Py_ssize_t max_iter,
    double eps, report,
):
    """Iterate on the thetas that `term` holds, in place, and say whether they converged.

    `run_pass()` sweeps with `term` and returns the totals, in which the term's statistics begin
    at `first_statistic`. `report(iteration, q)`, unless None, is called after each M-step.
    """
    cdef Py_ssize_t n_outcomes = term.n_columns, iteration, coin, outcome
    cdef double* thetas = write_doubles(term.coefficients, term.n_components * n_outcomes)
    cdef const double* counts
    cdef double q, total, count, theta, step, ratio
    cdef double last_q = INFINITY, last_step = 0
    cdef cnp.ndarray totals
    term.hold_tables()      # q reads them, even if the sweep does not.
    for iteration in range(1, max_iter + 1):
        PyErr_CheckSignals()
        totals = run_pass()
        counts = read_doubles(totals, first_statistic + term.n_statistics(False)) + first_statistic
        q = step = 0
        for coin in range(term.n_components):
            total = 0
            for outcome in range(n_outcomes):
                total += counts[outcome * term.step + coin]
            if total == 0:
                continue    # No trial speaks of a starved coin, so it stays as it is.
            for outcome in range(n_outcomes):
                count = counts[outcome * term.step + coin]
                q += count * term.tables.slopes[outcome * term.step + coin]
                theta = count / total
                step = max(step, fabs(theta - thetas[coin * n_outcomes + outcome]))
                thetas[coin * n_outcomes + outcome] = theta
        if report is not None:
            report(iteration, q)

        if fabs(q - last_q) < max(eps, 4 * STILL * fabs(q)) and eps > 0:
            if step <= STILL:
                return True
            # Steps that shrink by `ratio` have step * ratio / (1 - ratio) still to go.
            ratio = step / last_step
            if iteration >= 3 and ratio < 1 and step * ratio < eps * (1 - ratio):
                return True
        last_q, last_step = q, step
        term.check = False
        term.pack()
    return False
