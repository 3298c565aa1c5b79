"""One pass over a compressed sparse matrix's indices, before any kernel trusts them."""

from libc.stdint cimport int32_t, int64_t, uint64_t

ctypedef fused index_t:
    int32_t
    int64_t


def check_compressed(
    const index_t[::1] indptr, const index_t[::1] indices,
    Py_ssize_t n_major, Py_ssize_t n_minor, Py_ssize_t n_values,
):
    """Raise if an index points outside the matrix; return whether each line strictly increases."""
    cdef Py_ssize_t i, j, descents = 0
    cdef bint broken = indptr.shape[0] != n_major + 1 or indptr[0] != 0
    cdef index_t low = 0, high = 0
    if not broken:
        for i in range(n_major):
            broken |= indptr[i] > indptr[i + 1]
    if broken or indptr[n_major] > min(indices.shape[0], n_values):
        raise ValueError("The sparse matrix is corrupt: indptr does not fit its shape and data.")
    cdef Py_ssize_t n_stored = indptr[n_major]
    if n_stored == 0:
        return True
    with nogil:
        low = high = indices[0]
        for j in range(1, n_stored):
            low, high = min(low, indices[j]), max(high, indices[j])
            descents += indices[j] <= indices[j - 1]
        # A new line may start lower. Empty lines come in no pattern, so this does not branch.
        for i in range(1, n_major if n_stored > 1 else 0):
            j = min(max(<Py_ssize_t>indptr[i], 1), n_stored - 1)
            descents -= (j == indptr[i]) & (j < indptr[i + 1]) & (indices[j] <= indices[j - 1])
    if low < 0 or <uint64_t>high >= <uint64_t>n_minor:
        raise ValueError("The sparse matrix is corrupt: its indices point outside its shape.")
    return descents == 0
