"""Placing new points in a map that stays as it is.

Each point, alone, settles under the forces that held the fitted ones. It minimises
exaggeration * sum_j -p_j log w(y, y_j) + (n / Z) sum_l w(y, y_l), with the map's own Z.
"""

from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int32_t

from simdlearn._core.runtime cimport Index, ceil_div, parallel_for
from simdlearn.manifold._forces.pairs cimport Layout, Map
from simdlearn.manifold._forces.quadtree cimport QuadTree, Walks

import numpy as np

cdef enum:
    POINTS_PER_TASK = 32
    MAX_STEPS = 60

cdef float ANGLE = 0.6
# In map units; the weight's own width is about 1.
cdef float SETTLED_MOVE = 2e-3
# A point that is torn between clusters ends no further from a neighbour than this share of the
# map's width: alone in empty space, it would pass for a new kind of row.
cdef float MAX_GAP = 0.04


cdef class Placer:
    cdef Layout layout
    cdef QuadTree tree
    # Divides the repulsion. If zero, each point's own sum of weights does.
    cdef float crowding
    cdef float max_gap

    def __init__(self, embedding, double dof, double exaggeration):
        """An exaggeration of zero gives the answers of release 0.1.0, which stored none."""
        self.max_gap = MAX_GAP * np.ptp(embedding, axis=0).max() if exaggeration else INFINITY
        self.layout = Layout(embedding, dof)
        self.tree = None
        if self.layout.dims <= 3:  # beyond that there is no tree, and attraction alone decides
            self.tree = QuadTree(self.layout, ANGLE)
            self.crowding = exaggeration * self.tree.repel() / len(embedding)

    def place(self, const int32_t[:, ::1] labels, const float[:, ::1] p):
        """Positions for rows with these neighbours and p(j|i)."""
        cdef _Batch batch = _Batch()
        batch.walks = Walks(self.layout.map.n)
        cdef int n_threads = batch.walks.lists.shape[0]
        batch.map, batch.tree, batch.labels, batch.p = self.layout.map, self.tree, labels, p
        batch.crowding, batch.max_gap = self.crowding, self.max_gap
        batch.out = out = np.zeros((labels.shape[0], batch.map.stride), dtype=np.float32)
        batch.scratch = np.empty((n_threads, 2 * batch.map.stride), dtype=np.float32)
        with nogil:
            parallel_for(
                place_task, <void*>batch, ceil_div(labels.shape[0], POINTS_PER_TASK), n_threads
            )
        return np.ascontiguousarray(out[:, :self.layout.dims])


cdef class _Batch:
    cdef Map map
    cdef QuadTree tree
    cdef Walks walks
    cdef float crowding, max_gap
    cdef const int32_t[:, ::1] labels
    cdef const float[:, ::1] p
    cdef float[:, ::1] out, scratch

    cdef inline const float* neighbor(self, Index row, Index j) noexcept nogil:
        return self.map.points + <Index>self.labels[row, j] * self.map.stride

    cdef float pull(self, Index row, const float* y, float* force) noexcept nogil:
        """Write the attraction on y, and return the sum of p / u."""
        cdef Index j, d
        cdef float u, stiffness = 0
        cdef const float* other
        for d in range(self.map.dims):
            force[d] = 0
        for j in range(self.labels.shape[1]):
            other, u = self.neighbor(row, j), self.map.dof
            for d in range(self.map.dims):
                u += (other[d] - y[d]) * (other[d] - y[d])
            u = self.p[row, j] / u
            stiffness += u
            for d in range(self.map.dims):
                force[d] += u * (other[d] - y[d])
        return stiffness

    cdef void place(self, Index row, int seat) noexcept nogil:
        cdef float* y = &self.out[row, 0]
        cdef float* force = &self.scratch[seat, 0]
        cdef float* earlier = force + self.map.stride
        cdef Index j, d, best = 0
        cdef float stiffness, longest, agreement, damping = 1, most = -1
        # Neighbours may lie in several clusters, so start on the one with most affinity around it.
        for j in range(self.labels.shape[1]):
            stiffness = self.pull(row, self.neighbor(row, j), force)
            if stiffness > most:
                most, best = stiffness, j
        for d in range(self.map.dims):
            y[d], earlier[d] = self.neighbor(row, best)[d], 0

        cdef float field[4]
        cdef float point[3]
        cdef const float* target[3]
        for d in range(3):
            target[d] = &point[d]
        for _ in range(MAX_STEPS):
            if self.tree is not None:
                for d in range(3):
                    point[d], field[d] = y[d] if d < self.map.dims else 0, 0
                field[3] = 1e-30
                self.tree.add_field(point, point, target, 1, field, self.walks, seat)
            # Dividing by the stiffness minimises a quadratic bound on the attraction's cost.
            stiffness, longest, agreement = self.pull(row, y, force), 0, 0
            for d in range(self.map.dims):
                force[d] += 0 if self.tree is None else field[d] / (self.crowding or field[3])
                force[d] /= stiffness
                longest = max(longest, abs(force[d]))
                agreement += force[d] * earlier[d]
                earlier[d] = force[d]
            # In a sparse map, repulsion is as stiff as attraction, and full steps would bounce.
            damping *= 0.5 if agreement < 0 else 1
            for d in range(self.map.dims):
                y[d] += damping * force[d] / max(longest, 1)
            if damping * min(longest, 1) < SETTLED_MOVE:
                break
        self.draw_in(row, y)

    cdef void draw_in(self, Index row, float* y) noexcept nogil:
        cdef Index j, d
        cdef const float* nearest = y
        cdef float square, least = INFINITY
        for j in range(self.labels.shape[1]):
            square = 0
            for d in range(self.map.dims):
                square += (self.neighbor(row, j)[d] - y[d]) * (self.neighbor(row, j)[d] - y[d])
            if square < least and self.p[row, j] > 0:
                least, nearest = square, self.neighbor(row, j)
        if sqrt(least) > self.max_gap:
            for d in range(self.map.dims):
                y[d] = nearest[d] + (y[d] - nearest[d]) * self.max_gap / sqrt(least)


cdef void place_task(void* batch, Index task, int seat) noexcept nogil:
    cdef Index row, n = (<_Batch>batch).labels.shape[0]
    for row in range(task * POINTS_PER_TASK, min((task + 1) * POINTS_PER_TASK, n)):
        (<_Batch>batch).place(row, seat)
