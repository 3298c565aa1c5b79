"""Spreading a map's points onto a mesh, and reading a potential back at the points."""

from libc.math cimport INFINITY

from simdlearn._core.runtime cimport (
    Index, Isa, active_isa, ceil_div, parallel_for, thread_count
)

import numpy as np


cdef extern from "kernels/mesh.h" namespace "simdlearn" nogil:
    struct Mesh:
        float* nodes
        Index row_stride
        float origin[2]
        float inverse_spacing

    cppclass MeshKernels:
        void load(Isa)
        void spread(const Mesh&, const float*, Index)
        double gather(const Mesh&, const float*, Index, float, float*)

cdef enum:
    POINTS_PER_TASK = 4096
    # Each spreading task has a mesh of its own, which must be cleared and summed.
    MAX_COPIES = 16

cdef struct Transfer:
    Mesh mesh
    const float* points
    Index n, per_task, copy_size
    float factor
    float* gradient
    double* totals


cdef Transfer describe(const float[:, ::1] points, origin, float spacing):
    cdef Transfer transfer
    transfer.points, transfer.n, transfer.per_task = &points[0, 0], points.shape[0], POINTS_PER_TASK
    transfer.mesh.origin[0], transfer.mesh.origin[1] = origin
    transfer.mesh.inverse_spacing = 1 / spacing
    return transfer


cdef void bounds_task(void* context, Index task, int seat) noexcept nogil:
    cdef Transfer* t = <Transfer*>context
    cdef float x0 = INFINITY, y0 = INFINITY, x1 = -INFINITY, y1 = -INFINITY
    cdef Index i
    for i in range(task * t.per_task, min((task + 1) * t.per_task, t.n)):
        x0, x1 = min(x0, t.points[2 * i]), max(x1, t.points[2 * i])
        y0, y1 = min(y0, t.points[2 * i + 1]), max(y1, t.points[2 * i + 1])
    t.totals[4 * task], t.totals[4 * task + 1] = x0, y0
    t.totals[4 * task + 2], t.totals[4 * task + 3] = x1, y1


def bounds(const float[:, ::1] points):
    """The lowest and the highest corner of the points' box."""
    cdef Transfer transfer = describe(points, (0, 0), 1)
    cdef int n_threads = thread_count()
    corners = np.empty((ceil_div(transfer.n, transfer.per_task), 2, 2))
    cdef double[:, :, ::1] view = corners
    transfer.totals = &view[0, 0, 0]
    with nogil:
        parallel_for(bounds_task, &transfer, view.shape[0], n_threads)
    return corners[:, 0].min(axis=0), corners[:, 1].max(axis=0)


cdef void spread_task(void* context, Index task, int seat) noexcept nogil:
    cdef Transfer* t = <Transfer*>context
    cdef Mesh mesh = t.mesh
    cdef Index first = task * t.per_task
    cdef MeshKernels kernels
    kernels.load(active_isa())
    mesh.nodes += task * t.copy_size
    kernels.spread(mesh, t.points + 2 * first, min(t.per_task, t.n - first))


def spread(const float[:, ::1] points, origin, float spacing, shape):
    """The mass at each node. The mesh must reach four nodes past the last point."""
    cdef Transfer transfer = describe(points, origin, spacing)
    cdef int n_threads = thread_count()
    transfer.copy_size, transfer.mesh.row_stride = shape[0] * shape[1], shape[1]
    cdef Index n_copies = 1
    while 2 * n_copies <= min(2 * transfer.n // transfer.copy_size, <Index>MAX_COPIES):
        n_copies *= 2
    transfer.per_task = ceil_div(transfer.n, n_copies)
    copies = np.zeros((ceil_div(transfer.n, transfer.per_task), *shape), dtype=np.float32)
    cdef float[:, :, ::1] view = copies
    transfer.mesh.nodes = &view[0, 0, 0]
    with nogil:
        parallel_for(spread_task, &transfer, view.shape[0], n_threads)
    return copies.sum(axis=0)


cdef void gather_task(void* context, Index task, int seat) noexcept nogil:
    cdef Transfer* t = <Transfer*>context
    cdef Index first = task * t.per_task
    cdef MeshKernels kernels
    kernels.load(active_isa())
    t.totals[task] = kernels.gather(
        t.mesh, t.points + 2 * first, min(t.per_task, t.n - first), t.factor, t.gradient + 2 * first
    )


def gather(
    const float[:, ::1] points, origin, float spacing, float[:, ::1] potential, float factor,
    float[:, ::1] gradient,
):
    """Write `factor` times the potential's gradient at each point, and return its sum over them."""
    cdef Transfer transfer = describe(points, origin, spacing)
    cdef int n_threads = thread_count()
    cdef double[::1] totals = np.empty(ceil_div(transfer.n, transfer.per_task))
    transfer.mesh.nodes, transfer.mesh.row_stride = &potential[0, 0], potential.shape[1]
    transfer.factor, transfer.gradient, transfer.totals = factor, &gradient[0, 0], &totals[0]
    with nogil:
        parallel_for(gather_task, &transfer, totals.shape[0], n_threads)
    return float(np.sum(totals))
