# What a term needs of the sweep: the tile, the row sources, and the class to derive from.

cimport numpy as cnp
from libc.stdint cimport int32_t
from simd cimport LANES


cdef enum:
    TILE = 128      # rows in a tile
    STEP = 136      # doubles between a tile's lines; not a power of two, to spread cache sets


cdef struct Tile:
    Py_ssize_t first_row
    Py_ssize_t n_rows
    Py_ssize_t n_padded         # n_rows rounded up to two vectors; the extra rows weigh 0
    Py_ssize_t n_components
    # scores[component * STEP + row], with lines of zeros up to a whole vector of components.
    # Normalising turns them into weight x responsibility.
    double* scores
    double* row_constants       # the part of a row's score that no component changes
    double* weights
    Py_ssize_t* assignments     # under hard assignment, each row's component, or -1 to skip it


cdef struct Column:
    const char* data
    Py_ssize_t stride
    int type_number


cdef struct Entries:
    # Row r of a sparse tile has the entries from offsets[r] up to offsets[r + 1].
    Py_ssize_t offsets[TILE + 1]
    const int32_t* columns
    const double* values


cdef class Source:
    cdef readonly Py_ssize_t n_rows, n_columns
    cdef readonly bint is_sparse
    cdef list arrays


cdef class Dense(Source):
    cdef Column first_column
    cdef Py_ssize_t column_stride
    cdef Column* separate_columns
    cdef bint has_packed_rows

    cdef Column column(self, Py_ssize_t index) noexcept nogil
    cdef void load_columns(
        self, const Tile* tile, Py_ssize_t first, Py_ssize_t count, double* lines
    ) noexcept nogil
    cdef const double* load_rows(
        self, const Tile* tile, double* spare, Py_ssize_t* row_step
    ) noexcept nogil
    cdef const char* packed_row(self, Py_ssize_t row) noexcept nogil


cdef class Sparse(Source):
    cdef readonly Py_ssize_t n_entries
    cdef Py_ssize_t most_in_a_tile
    cdef Column offsets, columns, values

    cdef bint load_entries(self, const Tile* tile, double* spare, Entries* entries) noexcept nogil


cdef class Term:
    cdef readonly Py_ssize_t n_components

    cdef Py_ssize_t prepare(self, Source source, bint scoring) except -1
    cdef double cycles_per_row(self, Source source, bint scoring) noexcept
    cdef Py_ssize_t n_statistics(self, bint hard) noexcept
    cdef object unpack(self, cnp.ndarray statistics, bint hard)
    cdef bint score(self, Source source, Tile* tile, double* scratch) noexcept nogil
    cdef void accumulate(
        self, Source source, Tile* tile, double* scratch, double* statistics
    ) noexcept nogil
    cdef bint accumulate_assigned(
        self, Source source, Tile* tile, double* scratch, double* statistics
    ) noexcept nogil


cdef void transpose(
    const double* source, Py_ssize_t source_step, Py_ssize_t n_rows, Py_ssize_t n_columns,
    double* target, Py_ssize_t target_step,
) noexcept nogil
cdef cnp.ndarray aligned_doubles(Py_ssize_t size, bint zeroed)


cdef inline Py_ssize_t round_up(Py_ssize_t size, Py_ssize_t multiple) noexcept nogil:
    return (size + multiple - 1) // multiple * multiple


cdef inline Py_ssize_t whole_vectors(Py_ssize_t size) noexcept nogil:
    return round_up(size, LANES)
