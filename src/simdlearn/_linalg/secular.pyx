"""The two pieces of LAPACK on which `divided.py` is built."""

from scipy.linalg.cython_lapack cimport dlaed4, dstedc

from simdlearn._core.runtime cimport Index, parallel_for, thread_count

import numpy as np

cdef struct Equation:
    int size
    double rho
    double* poles
    double* z
    double* roots
    double* gaps
    int* failures


cdef void root_task(void* context, Index i, int seat) noexcept nogil:
    cdef Equation* e = <Equation*>context
    cdef int number = i + 1
    dlaed4(&e.size, &number, e.poles, e.z, e.gaps + i * e.size, &e.rho, e.roots + i, e.failures + i)


def secular_roots(double[::1] poles, double[::1] z, double rho):
    """The eigenvalues of diag(poles) + rho z z', and poles[j] - roots[i] to full relative accuracy.

    The poles rise strictly, z has length 1, and rho is positive. With one or two poles, LAPACK
    gives the eigenvectors in place of the differences.
    """
    cdef int size = len(poles), n_threads = thread_count()
    cdef double[::1] roots = np.empty(size)
    cdef double[:, ::1] gaps = np.empty((size, size))
    cdef int[::1] failures = np.zeros(size, np.intc)
    cdef Equation e = Equation(size, rho, &poles[0], &z[0], &roots[0], &gaps[0, 0], &failures[0])
    with nogil:
        parallel_for(root_task, &e, size, n_threads)
    if np.any(failures):
        raise np.linalg.LinAlgError("The eigenvalues did not converge.")
    return np.asarray(roots), np.asarray(gaps)


def undivided_eigh(diagonal, beside):
    """The eigenvalues, ascending, and the eigenvectors, as rows, of a tridiagonal matrix."""
    cdef int size = len(diagonal), failed
    cdef int n_integers = 5 * size + 3, n_reals = size * (size + 4) + 1
    cdef double[::1] values = diagonal.copy(), below = np.append(beside, 0.0)
    cdef double[::1] reals = np.empty(n_reals)
    cdef int[::1] integers = np.empty(n_integers, np.intc)
    cdef double[:, ::1] vectors = np.empty((size, size))
    with nogil:
        dstedc("I", &size, &values[0], &below[0], &vectors[0, 0], &size, &reals[0], &n_reals,
               &integers[0], &n_integers, &failed)
    if failed:
        raise np.linalg.LinAlgError("The eigenvalues did not converge.")
    return np.asarray(values), np.asarray(vectors)
