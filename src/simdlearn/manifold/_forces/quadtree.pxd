from libc.stdint cimport int32_t

from simdlearn._core.runtime cimport Index
from simdlearn.manifold._forces.pairs cimport Layout

cdef enum:
    # Larger leaves mean fewer cells to test, and more single points to sum.
    LEAF_SIZE = 16
    # Larger groups mean fewer walks, and longer lists of sources.
    GROUP_SIZE = 96

# What a walk reads.
cdef struct Cell:
    float centre[3]  # of mass
    float opening  # the cell is opened within this squared distance
    float mass, softening
    int32_t first  # child, or for a leaf, point
    int32_t n_children

# What building and refitting read.
cdef struct Extent:
    float low[3]
    float high[3]
    float spread  # the mean squared distance of the points from their centre
    int32_t start, count

# Scratch memory for walks, a row a seat.
cdef class Walks:
    cdef int32_t[:, :, ::1] lists
    cdef float[:, ::1] sources

cdef class QuadTree:
    cdef Layout layout
    cdef float angle
    cdef object memory
    cdef Cell* cells
    cdef Extent* extents
    cdef Index n_cells, n_groups, n_upper, age
    cdef int32_t[::1] order, spare_order, groups, upper
    cdef unsigned char[::1] quadrants
    cdef float[:, ::1] axes
    cdef Walks walks
    cdef double[::1] totals

    cdef void build(self) noexcept nogil
    cdef void split(self, Index cell) noexcept nogil
    cdef void refit(self, Index cell, bint descend) noexcept nogil
    cdef void refit_groups(self, Index task) noexcept nogil
    cdef void repel_groups(self, Index task, int seat) noexcept nogil
    cdef float weight_alone(self, Index place, int seat) noexcept nogil
    cdef void add_field(
        self, const float* low, const float* high, const float** targets, Index n_targets,
        float* field, Walks walks, int seat, bint alone=*,
    ) noexcept nogil
