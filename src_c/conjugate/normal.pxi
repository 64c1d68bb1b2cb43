# The normal-inverse-Wishart model: a mean, the rows that it is worth, and a scale matrix.

cdef enum:
    ROUGH_ROWS = 256
    TILE_CELLS = 4096
    WIDE = 48  # Past this many columns, BLAS multiplies a tile faster.


cdef cnp.ndarray as_doubles(rows):
    cdef int flags = cnp.NPY_ARRAY_ALIGNED | cnp.NPY_ARRAY_FORCECAST
    return cnp.PyArray_FROM_OTF(rows, cnp.NPY_FLOAT64, flags)


cdef void centre_columns(
    cnp.ndarray rows, const double* centre, double* tile, Py_ssize_t height, double* sums
) noexcept:
    """Write each column, less its centre, as a line of `height` padded with 0s, and add it up."""
    cdef Py_ssize_t n_rows = rows.shape[0], step = rows.strides[0], i, j
    cdef const char* column
    cdef double middle
    cdef vec total
    for j in range(rows.shape[1]):
        column, middle, total = rows.data + j * rows.strides[1], centre[j], splat(0)
        for i in range(n_rows):
            tile[i] = (<const double*>(column + i * step))[0] - middle
        for i in range(n_rows, height):
            tile[i] = 0
        for i from 0 <= i < height by LANES:
            total = total + load(tile + i)
        sums[j] += sum_lanes(total)
        tile += height


cdef void add_products(
    const double* tile, Py_ssize_t width, Py_ssize_t height, double* scatter
) noexcept:
    """Add to the lower triangle. `height` is an even number of vectors."""
    cdef Py_ssize_t i, j, k
    cdef const double* one
    cdef const double* other
    cdef vec even, odd
    for j in range(width):
        for k in range(j + 1):
            one, other, even, odd = tile + j * height, tile + k * height, splat(0), splat(0)
            for i from 0 <= i < height by 2 * LANES:
                even = fma(load(one + i), load(other + i), even)
                odd = fma(load(one + i + LANES), load(other + i + LANES), odd)
            scatter[j * width + k] += sum_lanes(even + odd)


cdef cnp.ndarray scatter_about(cnp.ndarray rows, const double* centre, double* sums):
    """The lower triangle of the rows' scatter about `centre`. It adds their offsets to `sums`."""
    cdef Py_ssize_t n_rows = rows.shape[0], width = rows.shape[1], start
    cdef Py_ssize_t n_tiles = 1 + n_rows // (1024 if width > WIDE else TILE_CELLS // width)
    cdef Py_ssize_t most = (n_rows + n_tiles - 1) // n_tiles
    cdef cnp.npy_intp[3] shape = [width, width, most + (-most & (2 * LANES - 1))]
    cdef cnp.ndarray scatter = cnp.PyArray_ZEROS(2, shape, cnp.NPY_FLOAT64, 0)
    cdef cnp.ndarray tile = cnp.PyArray_EMPTY(2, &shape[1], cnp.NPY_FLOAT64, 0)
    cdef double* cells = write_doubles(tile, 0)
    for start from 0 <= start < n_rows by shape[2]:
        PyErr_CheckSignals()
        centre_columns(as_doubles(rows[start : start + shape[2]]), centre, cells, shape[2], sums)
        if width > WIDE:
            with errstate(all="ignore"):
                scatter += tile @ tile.T
        else:
            add_products(cells, width, shape[2], write_doubles(scatter, 0))
    return scatter


def normal_update(
    cnp.ndarray mean not None, double worth, cnp.ndarray scale not None, cnp.ndarray rows not None,
    bint apart,
):
    """The posterior's mean and scale, the disagreement, and a bound on the cells' squares.

    The outer product of the disagreement, between the prior's mean and the rows', is part of the
    scale unless it is kept `apart`. The bound is not finite if a cell is not.
    """
    if rows.ndim != 2 or rows.shape[1] == 0:
        raise ValueError("a kernel was given an array of the wrong type, layout or size")
    cdef Py_ssize_t n_rows = rows.shape[0], width = rows.shape[1], i, j
    cdef const double* old_mean = read_doubles(mean, width)
    cdef const double* old_scale = read_doubles(scale, width * width)
    cdef cnp.ndarray new_mean = cnp.PyArray_ZEROS(1, &rows.shape[1], cnp.NPY_FLOAT64, 0)
    cdef cnp.ndarray disagreement = cnp.PyArray_ZEROS(1, &rows.shape[1], cnp.NPY_FLOAT64, 0)
    cdef double* centre = write_doubles(new_mean, width)
    cdef double* offset = write_doubles(disagreement, width)

    # Moments about a rough mean, of a few rows, keep their digits far from the origin.
    cdef cnp.ndarray few = as_doubles(rows[:: 1 + n_rows // ROUGH_ROWS])
    for j in range(width if n_rows else 0):
        for i in range(few.shape[0]):
            centre[j] += (<const double*>cnp.PyArray_GETPTR2(few, i, j))[0]
        centre[j] /= few.shape[0]
    cdef cnp.ndarray new_scale = scatter_about(rows, centre, offset)
    cdef double* scatter = write_doubles(new_scale, width * width)
    cdef double bound = 0, prior_share = worth / (worth + n_rows), shift, entry
    for j in range(width):
        bound += 2 * (scatter[j * width + j] + centre[j] * centre[j])
        offset[j] /= max(n_rows, 1)
        for i in range(j + 1):
            scatter[j * width + i] -= n_rows * offset[j] * offset[i]

    for j in range(width):
        centre[j] += offset[j]
        shift = centre[j] - old_mean[j]
        # Stepping from the heavier side keeps its digits when the lighter one is far away.
        if n_rows > worth:
            centre[j] -= prior_share * shift
        else:
            centre[j] = old_mean[j] + n_rows / (worth + n_rows) * shift
        offset[j] = sqrt(prior_share * n_rows) * shift
        for i in range(j + 1):
            entry = old_scale[j * width + i] + scatter[j * width + i]
            entry += 0 if apart else offset[j] * offset[i]
            scatter[j * width + i] = scatter[i * width + j] = entry
    cnp.PyArray_CLEARFLAGS(new_mean, cnp.NPY_ARRAY_WRITEABLE)
    cnp.PyArray_CLEARFLAGS(new_scale, cnp.NPY_ARRAY_WRITEABLE)
    return new_mean, new_scale, disagreement, bound


def is_clear_of_rounding(cnp.ndarray root not None, cnp.ndarray matrix not None, double least):
    """Whether each column has over `least` of its variance unexplained by the earlier ones."""
    cdef Py_ssize_t width = len(matrix), at
    cdef const double* pivots = read_doubles(root, width * width)
    cdef const double* variances = read_doubles(matrix, width * width)
    for at from 0 <= at < width * width by width + 1:
        if not pivots[at] * pivots[at] > least * variances[at]:
            return False
    return True


def log_determinant(cnp.ndarray root not None, cnp.ndarray vector not None):
    """Of L L' + v v', for a lower `root` L. By the determinant lemma, v cannot swamp L."""
    cdef Py_ssize_t width = len(vector), i, j
    cdef const double* line = read_doubles(root, width * width)
    cdef cnp.ndarray whitened = vector.copy()
    cdef double* solved = write_doubles(whitened, width)
    cdef double logs = 0, distance = 0
    for j in range(width):
        for i in range(j):
            solved[j] -= line[i] * solved[i]
        solved[j] /= line[j]
        distance += solved[j] * solved[j]
        logs += log(line[j])
        line += width
    return 2 * logs + log1p(distance)


def fill_triangles(cnp.ndarray squares not None, cnp.ndarray others not None):
    """Upper triangles, with the roots of (n, d) `squares` on the diagonal and `others` above it."""
    if squares.ndim != 2:
        raise ValueError("a kernel was given an array of the wrong type, layout or size")
    cdef Py_ssize_t width = squares.shape[1], n_lines = squares.shape[0] * width, line, j
    cdef const double* square = read_doubles(squares, n_lines)
    cdef const double* other = read_doubles(others, n_lines * (width - 1) // 2)
    cdef cnp.npy_intp[3] shape = [squares.shape[0], width, width]
    cdef cnp.ndarray triangles = cnp.PyArray_ZEROS(3, shape, cnp.NPY_FLOAT64, 0)
    cdef double* cells = write_doubles(triangles, n_lines * width)
    for line in range(n_lines):
        cells[line % width] = sqrt(max(square[line], DBL_MIN))
        for j in range(line % width + 1, width):
            cells[j] = other[0]
            other += 1
        cells += width
    return triangles
