from simdlearn._core.runtime cimport Index


cdef class Product:
    cdef void clear(self) noexcept nogil
    cdef void add(self, Index i, double amount) noexcept nogil
    cdef double entry(self, Index i) noexcept nogil
    cdef double diagonal(self, Index i) noexcept nogil
