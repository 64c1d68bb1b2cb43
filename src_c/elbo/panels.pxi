# Between draws, one a row, and the panels that the regression kernels take.

cdef bint are_mirrored(const double* draws, Py_ssize_t n_draws, Py_ssize_t dim) noexcept nogil:
    """Whether the draws are antithetic pairs about one centre, to within rounding."""
    cdef Py_ssize_t pair, j, n_apart = 0
    cdef const double* draw = draws
    cdef double size, first_size, gap
    for pair in range(n_draws // 2):
        for j in range(dim):
            size = fabs(draw[j]) + fabs(draw[dim + j])
            first_size = fabs(draws[j]) + fabs(draws[dim + j])
            gap = fabs((draw[j] + draw[dim + j]) - (draws[j] + draws[dim + j]))
            n_apart += not gap <= 4.5e-16 * (size + min(first_size, 1e3 * size))
        if n_apart:
            return False
        draw += 2 * dim
    return True


cdef inline Py_ssize_t lane_of(Py_ssize_t draw, bint mirrored) noexcept nogil:
    """A mirrored pair goes to the same lane of two neighbouring panels."""
    if not mirrored:
        return draw
    return draw - draw % (2 * PANEL) + draw % 2 * PANEL + draw % (2 * PANEL) // 2


cdef void check_slots(Py_ssize_t first, Py_ssize_t stop, Py_ssize_t n_columns) except *:
    if not 0 <= first <= stop <= n_columns + 2 or n_columns < 0:
        raise ValueError("a kernel was given slots outside its panels")


def pack_panels(
    cnp.ndarray points, Py_ssize_t n_columns, Py_ssize_t first, Py_ssize_t stop, bint may_mirror
):
    """Fill the slots from `first` to `stop` with the draws' leading coordinates.

    Returns the panels, and their centre if they mirror each other. Spare lanes hold zeros.
    """
    cdef Py_ssize_t n_draws, dim, draw, j, at
    n_draws, dim = (<object>points).shape
    check_slots(first, stop, n_columns)
    if not n_draws or dim < stop - first:
        raise ValueError("a kernel was given too few draws or coordinates")
    points = cnp.PyArray_GETCONTIGUOUS(points)
    cdef const double* draws = read_doubles(points, n_draws * dim)
    cdef bint mirrored = may_mirror and n_draws % 2 == 0 and are_mirrored(draws, n_draws, dim)
    cdef Py_ssize_t n_panels = lane_of(n_draws - 1, mirrored) // PANEL + 1
    result = np.zeros((n_panels, n_columns + 2, PANEL))
    cdef double* panels = write_doubles(result, 0)
    for draw in range(n_draws):
        at = panel_position(lane_of(draw, mirrored), n_columns) + first * PANEL
        for j in range(stop - first):
            panels[at + j * PANEL] = draws[draw * dim + j]
    return result, 0.5 * (result[0, :, 0] + result[1, :, 0]) if mirrored else None


def unpack_gradients(
    cnp.ndarray gradients, Py_ssize_t n_draws, Py_ssize_t first, Py_ssize_t stop, totals
):
    """Those slots of the panels, a row for each draw.

    Given the `totals` of mirrored panels, the coefficients' gradients get the right mean, and the
    right difference within each pair.
    """
    cdef Py_ssize_t n_lanes = len(gradients) * PANEL, n_columns = (<object>gradients).shape[1] - 2
    check_slots(first, stop, n_columns)
    cdef const double* panels = read_doubles(gradients, n_lanes * (n_columns + 2))
    cdef const double* total = optional_doubles(totals, n_columns)
    if n_draws > n_lanes or total and n_lanes % (2 * PANEL):
        raise ValueError("a kernel was given too few panels")
    result = np.empty((n_draws, stop - first))
    cdef double* row = write_doubles(result, 0)
    cdef Py_ssize_t draw, j, at, twin
    cdef double share = 1.0 / max(n_draws, 1)
    for draw in range(n_draws):
        at = panel_position(lane_of(draw, total != NULL), n_columns)
        twin = panel_position(lane_of(draw - draw % 2, True), n_columns)
        for j in range(first, stop):
            if total and 1 <= j <= n_columns:
                row[j - first] = total[j - 1] * share + (0.5 - draw % 2) * panels[twin + j * PANEL]
            else:
                row[j - first] = panels[at + j * PANEL]
        row += stop - first
    return result
