"""Numbering class labels without sorting them."""

cimport numpy as cnp
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memset

from simdlearn._core.runtime cimport Index

import numpy as np

cnp.import_array()

ctypedef fused label_t:
    uint8_t
    int32_t
    int64_t
    double

cdef enum:
    # Labels must lie within this distance of the first.
    REACH = 256
    # Separate tallies, so that counting a run of one class does not wait on a single counter.
    TALLIES = 4


cdef tuple number_nearby(cnp.ndarray y, const label_t* values):
    cdef cnp.npy_intp n = y.shape[0], n_classes = 0
    cdef Index[2 * REACH][TALLIES] counts
    cdef int32_t[2 * REACH] numbers
    cdef Index i, slot
    if not -1e15 < values[0] < 1e15:
        return None
    cdef int64_t origin = max(<int64_t>values[0] - REACH, 0) if values[0] >= 0 else (
        <int64_t>values[0] - REACH
    )
    cdef cnp.ndarray result = cnp.PyArray_EMPTY(1, &n, cnp.NPY_INT32, False)
    cdef int32_t* labels = <int32_t*>cnp.PyArray_DATA(result)
    memset(counts, 0, sizeof(counts))
    for i in range(n):
        if not origin <= values[i] < origin + 2 * REACH or <int64_t>values[i] != values[i]:
            return None
        labels[i] = slot = <int64_t>values[i] - origin
        counts[slot][i & (TALLIES - 1)] += 1
    cdef bint renumber = False
    for slot in range(2 * REACH):
        counts[slot][0] += counts[slot][1] + counts[slot][2] + counts[slot][3]
        if counts[slot][0]:
            numbers[slot], n_classes = n_classes, n_classes + 1
            renumber |= numbers[slot] != slot
    cdef cnp.ndarray classes = cnp.PyArray_EMPTY(1, &n_classes, cnp.PyArray_TYPE(y), False)
    cdef cnp.ndarray totals = cnp.PyArray_EMPTY(1, &n_classes, cnp.NPY_DOUBLE, False)
    for slot in range(2 * REACH):
        if counts[slot][0]:
            (<label_t*>cnp.PyArray_DATA(classes))[numbers[slot]] = <label_t>(origin + slot)
            (<double*>cnp.PyArray_DATA(totals))[numbers[slot]] = counts[slot][0]
    for i in range(n if renumber else 0):
        labels[i] = numbers[labels[i]]
    return classes, result, totals


def number_whole_labels(cnp.ndarray y):
    """The classes, int32 labels and float counts of a 1-D, non-empty y of whole numbers that lie
    close together. None for any other."""
    cdef int kind = cnp.PyArray_TYPE(y)
    cdef void* data = cnp.PyArray_DATA(y)
    if cnp.PyArray_ISCARRAY_RO(y):
        if kind == cnp.NPY_BOOL or kind == cnp.NPY_UINT8:
            return number_nearby(y, <uint8_t*>data)
        if kind == cnp.NPY_INT32:
            return number_nearby(y, <int32_t*>data)
        if kind == cnp.NPY_INT64:
            return number_nearby(y, <int64_t*>data)
        if kind == cnp.NPY_DOUBLE:
            return number_nearby(y, <double*>data)
    if y.dtype.kind not in "biuf" or y.itemsize > 8:
        return None
    found = number_whole_labels(np.array(y, np.float64))
    return found and (found[0].astype(y.dtype), *found[1:])


def number_strings(cnp.ndarray y):
    """Distinct strings in order of appearance, and each row's place among them. None unless the
    1-D object array y holds only strings."""
    cdef dict places = {}
    result = np.empty(len(y), np.int32)
    cdef int32_t[::1] labels = result
    cdef Index i = 0
    for label in y.tolist():
        if not isinstance(label, str):
            return None
        place = places.get(label)
        if place is None:
            place = places[label] = len(places)
        labels[i] = place
        i += 1
    return list(places), result
