"""The one pool of threads.

Waking a sleeping thread, or handing it the GIL, takes tens of microseconds: as long as a pass over
10,000 rows. So a helper stays alert for a moment after each job, and runs compiled blocks without
the GIL. The caller always works too, and never waits for a helper that has not begun.
"""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from cpython.pythread cimport (
    NOWAIT_LOCK, WAIT_LOCK, PyThread_acquire_lock, PyThread_allocate_lock, PyThread_release_lock,
    PyThread_start_new_thread, PyThread_type_lock,
)
from cpython.ref cimport Py_INCREF
from cpython.time cimport monotonic
from libcpp.atomic cimport atomic

import os

cdef extern from "<thread>" nogil:
    void give_way "std::this_thread::yield"()

cdef double ALERT_SECONDS = 2e-4
cdef double SIGNAL_SECONDS = 0.02   # between the caller's looks for Ctrl-C

cdef list idle = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=idle.clear)  # A child has none of its parent's threads.


cdef void wait_for(PyThread_type_lock signal) noexcept nogil:
    cdef double end = monotonic() + ALERT_SECONDS
    while not PyThread_acquire_lock(signal, NOWAIT_LOCK):
        if monotonic() > end:
            PyThread_acquire_lock(signal, WAIT_LOCK)
            return
        give_way()


@cython.final
cdef class Job:
    """Blocks, dealt in order to whichever thread is free."""

    cdef BlockFunction function
    cdef void* context
    cdef Py_ssize_t n_blocks
    cdef atomic[Py_ssize_t] n_dealt
    cdef list helpers

    cdef bint do_block(self) noexcept nogil:
        cdef Py_ssize_t block = self.n_dealt.fetch_add(1)
        if block < self.n_blocks and self.function(self.context, block):
            return True
        self.n_dealt.store(self.n_blocks)
        return False

    cdef int begin(self, Py_ssize_t n_helpers) except -1:
        cdef Helper helper
        for _ in range(n_helpers):
            try:
                helper = idle.pop() if idle else Helper().started()
            except RuntimeError:
                break   # No thread can start, as in an exit handler. The caller does the rest.
            self.helpers.append(helper)
            helper.job = <void*>self
            PyThread_release_lock(helper.begun)
        return 0

    cdef int end(self) except -1:
        """Deal no more blocks, and wait for those that are running."""
        cdef Helper helper
        self.n_dealt.store(self.n_blocks)
        for helper in self.helpers:
            if not PyThread_acquire_lock(helper.begun, NOWAIT_LOCK):
                with nogil:
                    wait_for(helper.ended)
        idle.extend(self.helpers)
        return 0


@cython.final
cdef class Helper:
    """A thread, and two locks that serve as signals: releasing one sends it."""

    cdef PyThread_type_lock begun, ended
    cdef void* job

    cdef Helper started(self):
        self.begun, self.ended = PyThread_allocate_lock(), PyThread_allocate_lock()
        if self.begun == NULL or self.ended == NULL:
            raise MemoryError
        PyThread_acquire_lock(self.begun, NOWAIT_LOCK)
        PyThread_acquire_lock(self.ended, NOWAIT_LOCK)
        # Not by `threading`, whose threads gevent turns into coroutines.
        if <int>PyThread_start_new_thread(serve, <void*>self) == -1:
            raise RuntimeError
        Py_INCREF(self)
        return self


cdef void serve(void* helper) noexcept nogil:
    while True:
        wait_for((<Helper>helper).begun)
        while (<Job>(<Helper>helper).job).do_block():
            pass
        PyThread_release_lock((<Helper>helper).ended)


cdef Job new_job(BlockFunction function, void* context, Py_ssize_t n_blocks):
    cdef Job job = Job.__new__(Job)
    job.function, job.context, job.n_blocks, job.helpers = function, context, n_blocks, []
    job.n_dealt.store(0)
    return job


cdef int run_blocks(
    BlockFunction function, void* context, Py_ssize_t n_blocks, Py_ssize_t n_threads
) except -1:
    """Run every block, or all up to one that says to stop. None is running when this ends."""
    cdef Job job = new_job(function, context, n_blocks)
    cdef double next_look
    cdef bint has_more = True
    try:
        job.begin(min(n_threads, n_blocks) - 1)
        while has_more:
            with nogil:
                next_look = monotonic() + SIGNAL_SECONDS
                while has_more and monotonic() < next_look:
                    has_more = job.do_block()
            PyErr_CheckSignals()
    finally:
        job.end()
    return 0


cdef bint call(void* work, Py_ssize_t _) noexcept nogil:
    with gil:
        (<object>work)()
    return True


def share(work, Py_ssize_t n_helpers):
    """Call `work()` here, and on up to `n_helpers` threads meanwhile, where it must not raise."""
    cdef Job job = new_job(call, <void*>work, n_helpers)
    try:
        job.begin(n_helpers)
        work()
    finally:
        job.end()
