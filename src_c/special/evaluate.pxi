# The entry point, and the sharing of its work between threads.
#
# The including module names the type `real`, its vectors, and these constants:
#   HEADROOM   Exponentials are carried 2^HEADROOM times too big, so only a result that is itself
#              subnormal is ever computed as one.
#   CUTOFF     exp of anything lower is 0, even as a subnormal.
#   LARGE      Nearly the square root of the largest number.
#   COARSE     Adding a log prior to a larger log-likelihood would round away too much of it.

cimport cython
cimport numpy as cnp
from libc.stdint cimport uint64_t
from libc.stdlib cimport free, malloc
from libcpp.atomic cimport atomic
from pool cimport run_blocks
from simd cimport prefetch

cdef extern from "<cmath>":
    const real INFINITE "INFINITY"
    const real UNDEFINED "NAN"

cdef extern from *:
    const bint X86_VECTORS "(XSIMD_WITH_SSE2 && simd::LANES <= 4)"  # SSE2 or AVX2

cdef extern from "numpy/arrayobject.h":
    cnp.ndarray PyArray_NewLikeArray(cnp.ndarray, cnp.NPY_ORDER, cnp.PyArray_Descr*, bint)
    cnp.PyArray_Descr* PyArray_DescrFromType(int)
    object PyArray_ToScalar(void*, cnp.ndarray)

cdef enum:  # Operations, as numbered in fastprob/special/_evaluate.py.
    LOGSUMEXP, SOFTMAX, LOG_SOFTMAX, NORMALISE

cdef enum:  # What the operand does to the input.
    NO_OPERAND, WEIGH, ADD, MULTIPLY

cdef enum:  # What a block may find, as bits.
    DOUBTFUL = 1
    OUT_OF_MEMORY = 2

cdef enum:
    BLOCK_BYTES = 65536
    # Threads that first touch the same huge page both clear it, so large blocks span several.
    LARGE_BLOCK_BYTES = 4194304
    FEW_BLOCKS = 8
    SHARED_BYTES = 393216   # Less does not repay waking a thread.

cnp.import_array()

cdef real LANE_NUMBERS[16]
LANE_NUMBERS[:] = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15]

include "../converting.pxi"
include "../copying.pxi"
include "plan.pxi"
include "tiles.pxi"
include "summaries.pxi"
include "results.pxi"


cdef inline Py_ssize_t summary_size(const Plan* plan) noexcept nogil:
    return 3 * whole_vectors(plan.across.piece)


cdef real* new_workspace(const Plan* plan, Tile* tile, real** summaries) noexcept nogil:
    """Room for a tile's copies, and a summary at each level of halving. The caller frees it."""
    cdef Py_ssize_t width = plan.across.piece, depth = plan.along.piece, levels = 1
    cdef Py_ssize_t copy_size = whole_vectors(
        max(width, LANES) * depth if plan.slices_in_lanes else max(depth, LANES) * width
    )
    cdef int array
    while (plan.along.n_pieces - 1) >> (levels - 1):
        levels += 1
    cdef real* memory = <real*>malloc(
        (N_ARRAYS * copy_size + levels * summary_size(plan)) * sizeof(real) + 64
    )
    if memory == NULL:
        return NULL
    summaries[0] = <real*>((<size_t>memory + 63) & ~<size_t>63)
    for array in range(N_ARRAYS):
        tile.copies[array] = summaries[0] + levels * summary_size(plan) + array * copy_size
    tile.operand_held[:] = [0, 0, 0]
    return memory


cdef int evaluate_groups(const Plan* plan, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    cdef Tile tile
    cdef real* summaries
    cdef real* workspace = new_workspace(plan, &tile, &summaries)
    if workspace == NULL:
        return OUT_OF_MEMORY
    cdef Summary summary = summary_at(summaries, whole_vectors(plan.across.piece))
    cdef Py_ssize_t group, n_tiles = plan.along.n_pieces
    cdef bint doubtful = False
    for group in range(start, stop):
        summarise(plan, &tile, group, 0, n_tiles, summaries, summaries + summary_size(plan))
        doubtful |= conclude(plan, summary, group)
        if plan.operation != LOGSUMEXP:
            normalise(plan, &tile, group, 0, n_tiles, summary)
    free(workspace)
    return DOUBTFUL if doubtful else 0


cdef inline Py_ssize_t share(Py_ssize_t count, Py_ssize_t index, Py_ssize_t of) noexcept nogil:
    """Where share number `index` starts, when `count` things are dealt evenly."""
    return count // of * index + min(index, count % of)


@cython.final
@cython.internal
cdef class Job:
    """A plan in blocks: ranges of groups or, if groups are few, parts of each group."""

    cdef Plan plan
    cdef atomic[int] findings
    cdef Py_ssize_t n_blocks, n_parts
    cdef real* summaries

    def __dealloc__(self):
        free(self.summaries)

    cdef int run(self, Py_ssize_t n_blocks, Py_ssize_t n_threads) except -1:
        cdef Py_ssize_t group, n_groups = self.plan.across.n_pieces
        self.findings.store(0)
        self.n_parts = min(pieces(n_blocks, n_groups), self.plan.along.n_pieces)
        if self.n_parts == 1:
            self.n_blocks = min(n_blocks, n_groups)
            run_blocks(evaluate_block, <void*>self, self.n_blocks, n_threads)
            return self.findings.load()

        self.n_blocks = n_groups * self.n_parts
        self.summaries = <real*>malloc(self.n_blocks * summary_size(&self.plan) * sizeof(real))
        if self.summaries == NULL:
            return OUT_OF_MEMORY
        run_blocks(summarise_part, <void*>self, self.n_blocks, n_threads)
        if self.findings.load():
            return OUT_OF_MEMORY
        for group in range(n_groups):
            self.merge_parts(group)
            if conclude(&self.plan, self.summary(group, 0), group):
                self.findings.store(DOUBTFUL)
        if self.plan.operation != LOGSUMEXP:
            run_blocks(normalise_part, <void*>self, self.n_blocks, n_threads)
        return self.findings.load()

    cdef bint note(self, int findings) noexcept nogil:
        self.findings.fetch_or(findings)
        return findings < OUT_OF_MEMORY

    cdef Summary summary(self, Py_ssize_t group, Py_ssize_t part) noexcept nogil:
        cdef Py_ssize_t size = summary_size(&self.plan)
        return summary_at(self.summaries + (group * self.n_parts + part) * size, size // 3)

    cdef void merge_parts(self, Py_ssize_t group) noexcept:
        cdef Py_ssize_t offsets[N_ARRAYS]
        offsets[INPUT] = offsets[OPERAND] = offsets[OUTPUT] = 0
        cdef Py_ssize_t part, gap = 1, width = locate(&self.plan.across, group, offsets)
        while gap < self.n_parts:
            part = 0
            while part + gap < self.n_parts:
                merge(self.summary(group, part), self.summary(group, part + gap), width)
                part += 2 * gap
            gap *= 2

    cdef int work_on_part(self, Py_ssize_t block, bint normalising) noexcept nogil:
        cdef Py_ssize_t group = block // self.n_parts, part = block % self.n_parts
        cdef Py_ssize_t start = share(self.plan.along.n_pieces, part, self.n_parts)
        cdef Py_ssize_t stop = share(self.plan.along.n_pieces, part + 1, self.n_parts)
        cdef Tile tile
        cdef real* spare
        cdef real* workspace = new_workspace(&self.plan, &tile, &spare)
        if workspace == NULL:
            return OUT_OF_MEMORY
        if normalising:
            normalise(&self.plan, &tile, group, start, stop, self.summary(group, 0))
        else:
            summarise(&self.plan, &tile, group, start, stop, self.summary(group, part).peak, spare)
        free(workspace)
        return 0


cdef bint evaluate_block(void* job, Py_ssize_t block) noexcept nogil:
    cdef Py_ssize_t n_groups = (<Job>job).plan.across.n_pieces, n_blocks = (<Job>job).n_blocks
    cdef Py_ssize_t start = share(n_groups, block, n_blocks)
    cdef Py_ssize_t stop = share(n_groups, block + 1, n_blocks)
    return (<Job>job).note(evaluate_groups(&(<Job>job).plan, start, stop))


cdef bint summarise_part(void* job, Py_ssize_t block) noexcept nogil:
    return (<Job>job).note((<Job>job).work_on_part(block, False))


cdef bint normalise_part(void* job, Py_ssize_t block) noexcept nogil:
    return (<Job>job).note((<Job>job).work_on_part(block, True))


cdef inline bint conforms(array, bint or_integers) noexcept:
    if not cnp.PyArray_CheckExact(array) or cnp.PyArray_SIZE(<cnp.ndarray>array) == 0:
        return False
    cdef int type_number = convertible_type(<cnp.ndarray>array)
    return type_number == REAL_TYPE or or_integers and cnp.PyTypeNum_ISINTEGER(type_number)


cdef bint broadcasts(cnp.ndarray operand, cnp.ndarray x) noexcept:
    cdef int axis
    for axis in range(operand.ndim):
        if operand.ndim > x.ndim or operand.shape[axis] not in (
            1, x.shape[axis + x.ndim - operand.ndim]
        ):
            return False
    return True


cdef inline Py_ssize_t step_of(cnp.ndarray array, int axis) noexcept:
    if axis < 0 or array.shape[axis] == 1:
        return 0
    return array.strides[axis] // cnp.PyArray_ITEMSIZE(array)


cdef uint64_t reduced_axes(axis, int n_axes, bint* valid) except? 0:
    """One bit for each axis named."""
    cdef uint64_t chosen = 0, bit
    valid[0] = axis is None
    if axis is None:
        return ~chosen
    for number in axis if type(axis) is tuple else (axis,):
        if type(number) is not int or not -n_axes <= number < n_axes:
            return 0
        bit = <uint64_t>1 << (<int>number + n_axes) % n_axes
        if chosen & bit:
            return 0
        chosen |= bit
    valid[0] = True
    return chosen


cdef cnp.ndarray new_reduction(cnp.ndarray x, uint64_t reduced, bint keepdims):
    cdef cnp.npy_intp shape[MAX_AXES]
    cdef int axis, n_axes = 0
    for axis in range(x.ndim):
        if keepdims or not reduced >> axis & 1:
            shape[n_axes] = 1 if reduced >> axis & 1 else x.shape[axis]
            n_axes += 1
    return cnp.PyArray_EMPTY(n_axes, shape, REAL_TYPE, False)


cdef void describe_axes(
    Plan* plan, cnp.ndarray x, cnp.ndarray operand, cnp.ndarray output, uint64_t reduced
) noexcept:
    cdef Axis described
    cdef int axis, output_axis = 0
    plan.along.n_axes = plan.across.n_axes = 0
    for axis in range(x.ndim):
        described.size = x.shape[axis]
        described.step[INPUT] = step_of(x, axis)
        described.step[OPERAND] = step_of(operand, axis - x.ndim + operand.ndim)
        described.step[OUTPUT] = 0
        if output.ndim == x.ndim or not reduced >> axis & 1:
            described.step[OUTPUT] = step_of(output, output_axis)
            output_axis += 1
        if described.size > 1:
            add_axis(&plan.along if reduced >> axis & 1 else &plan.across, &described)


def evaluate(
    int operation, x, axis, thread_count, int combination=NO_OPERAND, operand=None,
    bint keepdims=False, bint signed_=False,
):
    """Return (result, sign, doubtful), or None if the arguments need converting or are wrong."""
    if not conforms(x, REAL_TYPE == cnp.NPY_FLOAT64):
        return None
    if combination == NO_OPERAND:
        operand = x
    elif not (conforms(operand, False) and broadcasts(operand, x)):
        return None
    cdef bint valid
    cdef uint64_t reduced = reduced_axes(axis, (<cnp.ndarray>x).ndim, &valid)
    if not valid or (<cnp.ndarray>x).ndim == 0:
        return None

    cdef cnp.ndarray output, sign = None
    if operation == LOGSUMEXP:
        output = new_reduction(x, reduced, keepdims)
        if signed_:
            sign = new_reduction(x, reduced, keepdims)
    else:
        output = PyArray_NewLikeArray(x, cnp.NPY_KEEPORDER, PyArray_DescrFromType(REAL_TYPE), False)

    cdef Plan plan
    plan.operation, plan.combination = operation, combination
    plan.input = <const real*>cnp.PyArray_DATA(x)
    plan.input_type, plan.item_size = convertible_type(x), cnp.PyArray_ITEMSIZE(x)
    plan.operand = <const real*>cnp.PyArray_DATA(operand)
    plan.output = <real*>cnp.PyArray_DATA(output)
    plan.sign = <real*>(NULL if sign is None else cnp.PyArray_DATA(sign))
    describe_axes(&plan, x, operand, output, reduced)
    choose_tiles(&plan)

    cdef Py_ssize_t n_bytes = cnp.PyArray_SIZE(x) * sizeof(real)
    cdef Job job
    cdef int findings
    if n_bytes <= TILE_BYTES:
        findings = evaluate_groups(&plan, 0, plan.across.n_pieces)
    elif n_bytes < SHARED_BYTES:
        with nogil:
            findings = evaluate_groups(&plan, 0, plan.across.n_pieces)
    else:
        job = Job()
        job.plan = plan
        findings = job.run(
            max(min(n_bytes // BLOCK_BYTES, FEW_BLOCKS), n_bytes // LARGE_BLOCK_BYTES) & ~1,
            thread_count(),
        )
    if findings >= OUT_OF_MEMORY:
        raise MemoryError
    return scalar_or_array(output), None if sign is None else scalar_or_array(sign), findings > 0


cdef inline scalar_or_array(cnp.ndarray array):
    return array if array.ndim else PyArray_ToScalar(cnp.PyArray_DATA(array), array)
