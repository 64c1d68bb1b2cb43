# Copying and transposing. The including module names the type `real` and its transposes.

cdef inline void copy_strided(
    const real* source, Py_ssize_t source_line, Py_ssize_t source_step,
    real* target, Py_ssize_t target_line, Py_ssize_t target_step,
    Py_ssize_t n_lines, Py_ssize_t length,
) noexcept nogil:
    cdef Py_ssize_t line, i
    for line in range(n_lines):
        for i in range(length):
            target[line * target_line + i * target_step] = source[
                line * source_line + i * source_step
            ]


cdef inline void transpose_blocks(
    const real* source, Py_ssize_t source_step, Py_ssize_t n_rows, Py_ssize_t n_columns,
    real* target, Py_ssize_t target_step, Py_ssize_t height,
) noexcept nogil:
    """In blocks of `height` x 4, of which the last on each side overlaps the one before."""
    cdef Py_ssize_t row, column, i, j
    for row from 0 <= row < n_rows by height:
        i = min(row, n_rows - height)
        for column in range(0, n_columns, 4):
            j = min(column, n_columns - 4)
            if height == 8:
                transpose_8x4(
                    source + i * source_step + j, source_step, target + j * target_step + i,
                    target_step,
                )
            else:
                transpose_4x4(
                    source + i * source_step + j, source_step, target + j * target_step + i,
                    target_step,
                )


cdef void transpose(
    const real* source, Py_ssize_t source_step, Py_ssize_t n_rows, Py_ssize_t n_columns,
    real* target, Py_ssize_t target_step,
) noexcept nogil:
    """target[column * target_step + row] = source[row * source_step + column]."""
    # With constant steps, the compiler turns up to three interleaved lines into shuffles.
    if n_columns == source_step == 1 or n_rows == target_step == 1:
        copy_strided(source, 0, 1, target, 0, 1, 1, n_rows * n_columns)
    elif n_columns == source_step == 2:
        copy_strided(source, 2, 1, target, 1, target_step, n_rows, 2)
    elif n_columns == source_step == 3:
        copy_strided(source, 3, 1, target, 1, target_step, n_rows, 3)
    elif n_rows == target_step == 2:
        copy_strided(source, 1, source_step, target, 2, 1, n_columns, 2)
    elif n_rows == target_step == 3:
        copy_strided(source, 1, source_step, target, 3, 1, n_columns, 3)
    elif n_rows < 4:
        copy_strided(source, source_step, 1, target, 1, target_step, n_rows, n_columns)
    elif n_columns < 4:
        copy_strided(source, 1, source_step, target, target_step, 1, n_columns, n_rows)
    elif n_rows >= 8 and sizeof(vec) == 8 * sizeof(real):
        transpose_blocks(source, source_step, n_rows, n_columns, target, target_step, 8)
    else:
        transpose_blocks(source, source_step, n_rows, n_columns, target, target_step, 4)
