# The C core's interface; csrc/dissim.h documents it.
from libc.stdint cimport int8_t, int32_t, int64_t

cdef extern from "dissim.h" nogil:
    ctypedef bint c_bool "bool"

    ctypedef enum dissim_measure:
        MEASURE_EXPECTED, MEASURE_REAL, MEASURE_COMPLEX

    ctypedef enum dissim_form:
        FORM_SQUARED, FORM_ROOT, FORM_COS, FORM_ABSCOS, FORM_COS2, FORM_DOT

    ctypedef enum dissim_method:
        METHOD_PRODUCT, METHOD_CENTRED, METHOD_DIFFERENCE, METHOD_PAIRWISE

    ctypedef enum dissim_layout:
        SINK_MATRIX, SINK_MIRRORED, SINK_CONDENSED, SINK_ARGMIN, SINK_SHORTLIST, SINK_SUMS

    ctypedef struct dissim_pattern:
        const int64_t *starts
        const void *columns
        c_bool is_wide
        int64_t longest
        const double *fills
        const double *roots

    ctypedef struct dissim_sparse_intake:
        int64_t features
        int parts
        dissim_pattern given, unit
        const void *vectors
        void *values
        c_bool gives_floats, allows_undefined
        int64_t *counts
        c_bool *undefined

    enum: DISSIM_TIERS, DISSIM_TURNED_BATCH

    ctypedef struct dissim_column:
        int32_t count, level

    ctypedef struct dissim_postings:
        int64_t count, slots, run_count
        const int64_t *names
        const int64_t *directory
        int shift, run_level
        dissim_column *columns
        int32_t *rows
        void *values
        void *runs
        void *sizes
        float *tails
        double largest_size
        double[DISSIM_TIERS] largest_tails
        double[DISSIM_TIERS] typical_tails

    enum: UNIT_PADDING

    ctypedef struct dissim_array:
        const void *values
        int64_t count, width, row_step, feature_step
        c_bool has_pairs

    ctypedef struct dissim_geometry:
        int parts
        const double *averages
        const double *roots
        c_bool allows_undefined

    ctypedef struct dissim_intake:
        dissim_array array
        dissim_geometry geometry
        c_bool gives_floats

    ctypedef struct dissim_spread:
        dissim_array array
        c_bool is_squared
        double factor

    ctypedef struct dissim_rows:
        const void *values
        const void *duals
        const void *traces
        int64_t count, width
        dissim_pattern pattern

    ctypedef struct dissim_pairs:
        dissim_rows a, b
        dissim_measure measure
        dissim_form form
        c_bool is_self

    ctypedef struct dissim_survey:
        void *norms
        void *signs

    ctypedef struct dissim_plan:
        dissim_pairs pairs
        dissim_method method
        c_bool needs_norms, needs_signs
        void *centre
        dissim_survey a, b
        const dissim_postings *postings
        c_bool indexes_a, has_panels, is_stored, streams_a
        double slowdown, verified
        const dissim_intake *stream
        void *spare

    ctypedef struct dissim_sink:
        dissim_layout layout
        void *out
        int64_t first_row, stride

    enum: DISSIM_COLUMN_PADDING

    ctypedef struct dissim_shortlist:
        const void *row_shares
        const void *column_shares
        const int64_t *excluded
        int64_t length
        void *values
        int64_t *rows
        void *limits

    ctypedef struct dissim_sums:
        const int64_t *sizes
        const int64_t *own
        double *running
        double *within
        double *between

    ctypedef struct dissim_block:
        int64_t top, bottom, left, right

    ctypedef struct dissim_limits:
        int64_t tile_rows, tile_cols, block_rows, block_cols

    enum: DISSIM_LEAF, DISSIM_TREE_WIDTH, DISSIM_PANEL

    ctypedef enum dissim_goal:
        GOAL_NEAREST, GOAL_PAIRS, GOAL_FILL, GOAL_ENOUGH, GOAL_LINK

    ctypedef struct dissim_tally:
        int64_t bounded, projected, verified, accepted

    ctypedef struct dissim_collector:
        dissim_pairs pairs
        dissim_goal goal
        c_bool both_ways, is_wide, owns_counts
        const int32_t *own
        double limit
        int64_t k, kept_count, capacity
        void *keys
        void *indices
        int64_t *counts
        int32_t *parents
        int32_t *tags
        int64_t *bests
        void *kept
        dissim_tally tally

    ctypedef struct dissim_tree:
        int64_t count, width
        const int32_t *ids
        void *points
        void *boxes

    ctypedef struct dissim_frame:
        dissim_measure measure
        int64_t width, rank
        const void *centre
        c_bool aligns
        double scale, least_trace
        const float *basis

    ctypedef struct dissim_codes:
        int8_t *codes
        float *steps
        float *errors

    ctypedef struct dissim_sketch:
        c_bool is_query
        dissim_codes full, projected
        float *norms
        float *offsets

    ctypedef struct dissim_kernels:
        double reach(const dissim_collector *, int64_t) nogil
        int64_t sift_bytes(const dissim_plan *, int64_t, int64_t) nogil
        c_bool sift(dissim_collector *, const dissim_plan *, dissim_block, void *) nogil
        void absorb(dissim_collector *, const dissim_collector *) nogil
        void sort_rows(const dissim_collector *, const int64_t *, int64_t, int64_t, void *) nogil
        int64_t split(const dissim_rows *, c_bool, void *, int64_t, c_bool) nogil
        void enclose(const dissim_rows *, const dissim_tree *, int64_t, int64_t) nogil
        int64_t descend(
            dissim_collector *, const dissim_tree *, const int32_t *, int64_t, int64_t, int64_t
        ) nogil
        void embed(const dissim_frame *, const dissim_rows *, c_bool, int64_t, float *) nogil
        int64_t code_bytes(int64_t, int64_t) nogil
        int64_t sketch_scratch_bytes(const dissim_frame *, int64_t) nogil
        void sketch(
            const dissim_frame *, const dissim_rows *, const dissim_sketch *, int64_t, int64_t,
            void *
        ) nogil
        void orthonormalize(void *, int64_t, int64_t) nogil
        int64_t scan_scratch_bytes(const dissim_frame *, int64_t) nogil
        void scan(
            dissim_collector *, const dissim_frame *, const dissim_sketch *,
            const dissim_sketch *, dissim_block, void *
        ) nogil
        int64_t take(const dissim_intake *, int64_t, int64_t, void *, void *, double *) nogil
        int64_t spread_bytes(const dissim_array *) nogil
        c_bool add_spreads(const dissim_spread *, int64_t, int64_t, void *, c_bool, void *) nogil
        int64_t window_bytes(const dissim_plan *, int64_t) nogil
        c_bool fill_streamed(const dissim_plan *, const dissim_sink *, dissim_block, void *) nogil
        c_bool pair_streamed(const dissim_plan *, int64_t, int64_t, void *, void *) nogil
        double panel_cycles(const dissim_pairs *) nogil
        int64_t probe_bytes(dissim_collector *, const dissim_postings *) nogil
        int64_t turned_bytes(const dissim_pairs *) nogil
        int64_t probe(
            dissim_collector *, const dissim_postings *, int64_t, int64_t, double, void *
        ) nogil
        void probe_turned(dissim_collector *, const dissim_postings *, dissim_block, void *) nogil
        int64_t first_broken_row(dissim_pattern *, int64_t, int64_t, int64_t, c_bool) nogil
        void weigh(dissim_pattern *, int64_t) nogil
        int64_t sparse_ingest_bytes(const dissim_sparse_intake *) nogil
        int64_t normalize_sparse(const dissim_sparse_intake *, int64_t, int64_t, void *) nogil
        void count_postings(
            const dissim_postings *, const dissim_rows *, int, int64_t, int64_t, int32_t *
        ) nogil
        void lay_out_postings(dissim_postings *, int32_t *, int64_t, int64_t *) nogil
        void fill_postings(
            const dissim_postings *, const dissim_rows *, int, int64_t, int64_t, int32_t *
        ) nogil
        void paired(const dissim_pairs *, int64_t, int64_t, void *) nogil
        void plan(dissim_plan *) nogil
        void survey(
            const dissim_plan *, const dissim_rows *, const dissim_survey *, int64_t, int64_t
        ) nogil
        dissim_limits limits(const dissim_plan *) nogil
        int64_t scratch_bytes(const dissim_plan *, int64_t, int64_t) nogil
        void fill(const dissim_plan *, const dissim_sink *, dissim_block, void *) nogil

    ctypedef struct dissim_isa:
        const char *name
        const dissim_kernels *f32
        const dissim_kernels *f64

    enum: DISSIM_MAX_ISAS
    int dissim_usable_isas(dissim_isa *)
    int64_t dissim_condensed_offset(int64_t, int64_t, int64_t)
