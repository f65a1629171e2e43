from dissim._kernels.core cimport dissim_kernels


cdef const dissim_kernels *kernels_for(size_t itemsize) noexcept nogil
