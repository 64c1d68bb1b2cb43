# Broadcast operands as grids of (observations, models), read a run of cells at a time.

cdef enum:
    RUN = 512


cdef struct Grid:
    const char* data
    Py_ssize_t down, across     # in bytes; 0 where it is broadcast
    int type_number


cdef inline Grid line_of(const double* values) noexcept nogil:
    """A value for each model, the same for every observation."""
    return Grid(<const char*>values, 0, sizeof(double), cnp.NPY_FLOAT64)


cdef inline Grid moved(Grid grid, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
    grid.data += row * grid.down + column * grid.across
    return grid


cdef inline Grid transposed(Grid grid) noexcept nogil:
    return Grid(grid.data, grid.across, grid.down, grid.type_number)


cdef cnp.ndarray as_cells(values):
    """A number or a real array, in a type that `read_run` takes; otherwise None."""
    if type(values) is float or (type(values) is int and -(1 << 62) < values < 1 << 62):
        return cnp.PyArray_FROM_OTF(values, cnp.NPY_FLOAT64, 0)
    if not cnp.PyArray_CheckExact(values):
        return None
    cdef int type_number = cnp.PyArray_TYPE(values)
    if type_number > cnp.NPY_DOUBLE:
        return None
    if type_number != cnp.NPY_FLOAT32 and type_number != cnp.NPY_INT64:
        type_number = cnp.NPY_FLOAT64
    return cnp.PyArray_FROM_OTF(values, type_number, cnp.NPY_ARRAY_ALIGNED)


cdef bint describe(
    cnp.ndarray cells, int n_axes, Py_ssize_t width, Py_ssize_t* n_rows, Grid* grid
) noexcept:
    """Whether `cells` broadcasts to `n_rows`, which it may raise from 1, and `width` models.

    The models have `n_axes` axes, and the cells may have one more.
    """
    if cells is None or n_axes > 1 or cells.ndim > n_axes + 1:
        return False
    grid[0] = Grid(<const char*>cnp.PyArray_DATA(cells), 0, 0, cnp.PyArray_TYPE(cells))
    if n_axes and cells.ndim and cells.shape[cells.ndim - 1] != 1:
        if cells.shape[cells.ndim - 1] != width:
            return False
        grid.across = cnp.PyArray_STRIDE(cells, cells.ndim - 1)
    if cells.ndim > n_axes and cells.shape[0] != 1:
        if n_rows[0] != 1 and n_rows[0] != cells.shape[0]:
            return False
        n_rows[0], grid.down = cells.shape[0], cnp.PyArray_STRIDE(cells, 0)
    return True


cdef const double* read_run(Grid grid, Py_ssize_t count, double* spare) noexcept nogil:
    """Up to RUN cells along a row, as doubles, with zeros up to a whole vector."""
    if grid.type_number == cnp.NPY_FLOAT64 and grid.across == sizeof(double) and count % LANES == 0:
        return <const double*>grid.data
    store(spare + (count - 1) // LANES * LANES, splat(0.0))
    convert_run(grid.data, grid.type_number, grid.across, count, spare)
    return spare
