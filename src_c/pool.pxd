# Does one block of a job, and returns whether the job should go on.
ctypedef bint (*BlockFunction)(void* context, Py_ssize_t block) noexcept nogil

cdef int run_blocks(
    BlockFunction function, void* context, Py_ssize_t n_blocks, Py_ssize_t n_threads
) except -1
