# The clustering part of the C core's interface; csrc/cluster.h documents it.
from libc.stdint cimport int32_t, int64_t

from dissim._kernels.core cimport c_bool, dissim_pairs, dissim_plan, dissim_rows
from dissim._kernels.dispatch cimport kernels_for


cdef extern from "dissim.h" nogil:
    ctypedef enum dissim_terms:
        TALLY_ROWS, TALLY_SCATTER, TALLY_PRODUCTS

    ctypedef enum dissim_link:
        LINK_SINGLE, LINK_COMPLETE, LINK_AVERAGE, LINK_WEIGHTED, LINK_WARD

    ctypedef enum dissim_shortcut:
        SHORTCUT_NONE, SHORTCUT_SCREEN, SHORTCUT_TABLE

    ctypedef struct dissim_assignment:
        int64_t *labels
        double *margins
        const double *losses
        double relative, absolute
        int64_t batch
        dissim_shortcut shortcut
        void *prepared

    ctypedef struct dissim_round:
        dissim_link method
        int64_t count, unions, moves
        const int32_t *firsts
        const int32_t *seconds
        const int32_t *places
        const int32_t *sources "from"
        const int32_t *targets "to"
        const void *first_sizes
        const void *second_sizes
        const void *heights

    ctypedef struct dissim_folds:
        dissim_terms terms
        int64_t folds, size
        const double *rounders
        double scale, sign
        const double *weights
        const void *vectors
        double *sums
        int64_t first

    # The same table as core.dissim_kernels.
    ctypedef struct cluster_kernels "dissim_kernels":
        int64_t assign_bytes(const dissim_plan *, const dissim_assignment *) nogil
        int64_t prepare_centres(const dissim_pairs *, const dissim_assignment *) nogil
        int64_t assign(
            const dissim_plan *, const dissim_assignment *, int64_t, int64_t, int64_t *, int64_t *,
            void *
        ) nogil
        int64_t clear_winners(const dissim_assignment *, const void *, int64_t, int64_t) nogil
        c_bool cluster_line(
            const dissim_rows *, const int64_t *, int64_t, const double *, const void *, double *,
            void *, double *
        ) nogil
        void labelled_values(
            const dissim_pairs *, const int64_t *, int64_t, int64_t, int64_t, double *
        ) nogil
        void values_from(const dissim_pairs *, int64_t, const int32_t *, int, void *) nogil
        double total_gap(const void *, const double *, const double *, int64_t) nogil
        void narrow_gaps(const dissim_pairs *, const void *, double *, int64_t, int64_t) nogil
        void magnitudes(const void *, int64_t, double *, double *) nogil
        void tally(
            const dissim_folds *, const dissim_pairs *, const int64_t *, int64_t, const int64_t *,
            const int64_t *, double *
        ) nogil
        void average(const dissim_folds *, int64_t, int64_t, void *) nogil
        void add_multiple(void *, const void *, double, int64_t) nogil
        void leading_vector(const void *, int64_t, void *, void *) nogil
        void widen(const void *, int64_t, double *) nogil
        int64_t first_least(const void *, const void *, int64_t) nogil
        void merge_rows(
            const dissim_round *, int64_t, void *, const void *, const void *, void *
        ) nogil
        void update_row(const dissim_round *, int64_t, void *, double, void *) nogil
        void join_rows(
            dissim_link, const void *, const void *, const void *, int64_t, int64_t, int64_t, void *
        ) nogil


cdef inline const cluster_kernels *cluster_kernels_for(size_t itemsize) noexcept nogil:
    return <const cluster_kernels *>kernels_for(itemsize)
