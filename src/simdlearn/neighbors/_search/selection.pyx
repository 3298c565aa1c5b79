"""Picking the nearest rows, and ranking given ones, from a block of distances."""

from libc.math cimport INFINITY, nextafterf
from libc.stdint cimport int64_t

from simdlearn._core.runtime cimport active_isa, parallel_for, thread_count

import numpy as np

cdef struct Block:
    const float* distances
    Index stride, n, k
    int32_t* labels
    float* nearest
    float* scratch
    int64_t* ranks


cdef void start_shortlist(Shortlist* shortlist, float* memory, Index k) noexcept nogil:
    """`memory` holds twice the shortlist's capacity."""
    shortlist.distance, shortlist.label = memory, <int32_t*>(memory + shortlist_capacity(k))
    shortlist.k, shortlist.count, shortlist.limit = <int32_t>k, 0, INFINITY


cdef void finish_shortlist(
    SelectionKernels* kernels, Shortlist* shortlist, int32_t filler, int32_t* labels,
    float* distances,
) noexcept nogil:
    """Write out k entries. Those that are missing get the label `filler`, infinitely far."""
    cdef Index j
    kernels.trim(shortlist[0])
    for j in range(shortlist.count):
        labels[j], distances[j] = shortlist.label[j], shortlist.distance[j]
    for j in range(shortlist.count, shortlist.k):
        labels[j], distances[j] = filler, INFINITY


cdef Block describe(const float[:, :] distances, const int32_t[:, ::1] labels):
    cdef Block block
    block.distances, block.stride = &distances[0, 0], distances.strides[0] // sizeof(float)
    block.n, block.k, block.labels = distances.shape[1], labels.shape[1], <int32_t*>&labels[0, 0]
    return block


cdef void select_task(void* context, Index row, int seat) noexcept nogil:
    cdef Block* block = <Block*>context
    cdef SelectionKernels kernels
    cdef Shortlist shortlist
    cdef Index k = block.k
    kernels.load(active_isa())
    start_shortlist(&shortlist, block.scratch + 2 * shortlist_capacity(k) * seat, k)
    kernels.offer(shortlist, block.distances + row * block.stride, block.n, 0)
    finish_shortlist(&kernels, &shortlist, -1, block.labels + row * k, block.nearest + row * k)


def select(const float[:, :] distances, int32_t[:, ::1] labels, float[:, ::1] nearest):
    """Fill in the places and values of each contiguous row's smallest finite distances, or -1."""
    cdef Block block = describe(distances, labels)
    cdef int n_threads = thread_count()
    cdef float[::1] scratch = np.empty(2 * shortlist_capacity(block.k) * n_threads, np.float32)
    block.nearest, block.scratch = &nearest[0, 0], &scratch[0]
    with nogil:
        parallel_for(select_task, &block, distances.shape[0], n_threads)


cdef void rank_task(void* context, Index row, int seat) noexcept nogil:
    cdef Block* block = <Block*>context
    cdef const float* distances = block.distances + row * block.stride
    cdef SelectionKernels kernels
    cdef Index entry, j
    kernels.load(active_isa())
    for entry in range(row * block.k, (row + 1) * block.k):
        j = block.labels[entry]
        block.ranks[entry] = (
            1
            + kernels.count_below(distances, j, nextafterf(distances[j], INFINITY))
            + kernels.count_below(distances + j, block.n - j, distances[j])
        )


def rank(const float[:, :] distances, const int32_t[:, ::1] labels):
    """Where each label would stand, from 1, if its row of distances were sorted stably."""
    cdef Block block = describe(distances, labels)
    cdef int n_threads = thread_count()
    ranks = np.empty((labels.shape[0], labels.shape[1]), dtype=np.int64)
    cdef int64_t[:, ::1] view = ranks
    block.ranks = &view[0, 0]
    with nogil:
        parallel_for(rank_task, &block, distances.shape[0], n_threads)
    return ranks
