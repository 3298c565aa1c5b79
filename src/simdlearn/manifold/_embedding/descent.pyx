"""The state of gradient descent on a map, and one step of it."""

from libc.math cimport sqrt

from simdlearn._core.runtime cimport (
    Index, Isa, active_isa, ceil_div, parallel_for, thread_count
)

import numpy as np


cdef extern from "kernels/descent.h" namespace "simdlearn" nogil:
    struct Step:
        const float* attraction
        const float* repulsion
        const float* mobility
        float* position
        float* velocity
        float* gain
        float pull, push, rate, momentum, max_move

    cppclass DescentKernels:
        void load(Isa)
        double advance(const Step&, Index, Index)

cdef enum:
    COORDINATES_PER_TASK = 4096


cdef class Descent:
    """Moves a layout's points down the gradient, each at `mobility` times the learning rate."""

    cdef Step step
    cdef DescentKernels kernels
    cdef object layout, state
    cdef Index size
    cdef double[::1] squares

    def __init__(self, layout, mobility):
        cdef float[:, ::1] points = layout.points
        cdef const float[:, ::1] attraction = layout.attraction, repulsion = layout.repulsion
        self.layout, self.size = layout, layout.points.size
        self.state = np.empty((3, *layout.points.shape), dtype=np.float32)
        self.state[2] = np.reshape(mobility, (-1, 1))
        cdef float[:, :, ::1] state = self.state
        self.step.attraction, self.step.repulsion = &attraction[0, 0], &repulsion[0, 0]
        self.step.position, self.step.mobility = &points[0, 0], &state[2, 0, 0]
        self.step.velocity, self.step.gain = &state[0, 0, 0], &state[1, 0, 0]
        self.squares = np.empty(ceil_div(self.size, COORDINATES_PER_TASK))
        self.kernels.load(active_isa())
        self.restart()

    def restart(self):
        """Forget the velocities and the gains."""
        self.state[0], self.state[1] = 0, 1

    def advance(self, float pull, float push, float rate, float momentum, float max_move):
        """Take a step along pull * attraction - push * repulsion, and return that vector's norm."""
        cdef int n_threads = thread_count()
        cdef double total = 0
        cdef Index task
        self.step.pull, self.step.push = pull, push
        self.step.rate, self.step.momentum, self.step.max_move = rate, momentum, max_move
        with nogil:
            parallel_for(advance_task, <void*>self, self.squares.shape[0], n_threads)
            for task in range(self.squares.shape[0]):
                total += self.squares[task]
        return sqrt(total)

    cdef void run(self, Index task) noexcept nogil:
        cdef Index first = task * COORDINATES_PER_TASK
        self.squares[task] = self.kernels.advance(
            self.step, first, min(first + COORDINATES_PER_TASK, self.size)
        )


cdef void advance_task(void* descent, Index task, int seat) noexcept nogil:
    (<Descent>descent).run(task)
