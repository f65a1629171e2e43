/* Puts sparse rows in order and at unit length, through the dense rows' normalisation. */
#include "arena.h"
#include "sparse_order.h"
#include "unit.h"

/* Short rows wait, padded with zeros to FEW reals, until so many can be scaled as one matrix. */
#define BATCH 32

INLINE void add_exactly(double *sum, double *excess, double term) {
    double next = *sum + term, taken = next - *sum;
    *excess += (*sum - (next - taken)) + (term - taken);
    *sum = next;
}

#if DISSIM_BITS == 64
/* The total less the stored columns' weights, in twice the precision. If even that cancels too
 * much, the other columns are added one by one. */
double KERNEL(weight_outside)(const dissim_pattern *pattern, int64_t features, const void *a,
                              int64_t a_count, const void *b, int64_t b_count) {
    stored_row x = {.columns = a, .is_wide = pattern->is_wide, .count = a_count};
    stored_row y = {.columns = b, .is_wide = pattern->is_wide, .count = b_count};
    const double *roots = pattern->roots;
    double sum = pattern->weight, excess = pattern->excess;
    for (int64_t p = 0, q = 0; p < a_count || q < b_count;) {
        int64_t in_x = column_or_end(&x, p), in_y = column_or_end(&y, q),
                column = smaller(in_x, in_y);
        add_exactly(&sum, &excess, -(roots[column] * roots[column]));
        p += in_x == column, q += in_y == column;
    }
    if (sum + excess > 0x1p-20 * pattern->weight) return sum + excess;
    sum = excess = 0;
    for (int64_t column = 0, p = 0, q = 0; column < features; column++) {
        bool in_x = column_or_end(&x, p) == column, in_y = column_or_end(&y, q) == column;
        if (!in_x && !in_y) add_exactly(&sum, &excess, roots[column] * roots[column]);
        p += in_x, q += in_y;
    }
    return sum + excess;
}
#endif

/* Sets the pattern's total weight. */
void KERNEL(weigh)(dissim_pattern *pattern, int64_t features) {
    pattern->weight = pattern->roots ? 0 : (double)features, pattern->excess = 0;
    for (int64_t column = 0; pattern->roots && column < features; column++)
        add_exactly(&pattern->weight, &pattern->excess,
                    pattern->roots[column] * pattern->roots[column]);
}

typedef struct {
    const dissim_sparse_intake *intake;
    placed *order;
    real *values; /* the rows that wait, and then the next one */
    double *roots, *averages, *result, *work;
    int64_t rows[BATCH], waiting;
} workspace;

static int64_t lay_out(workspace *w, const dissim_sparse_intake *intake, void *scratch) {
    arena memory = {scratch, 0};
    const int64_t room = (intake->given.longest + FEW) * intake->parts;
    w->intake = intake, w->waiting = 0;
    w->order = take(&memory, 2 * intake->given.longest, sizeof(placed));
    w->values = take(&memory, BATCH * FEW + room, sizeof(real));
    w->roots = take(&memory, room, sizeof(double));
    w->averages = take(&memory, 2 * room, sizeof(double));
    w->result = take(&memory, larger(BATCH * FEW, room), sizeof(double));
    w->work = take(&memory, room + UNIT_PADDING, sizeof(double));
    return bytes_of(memory);
}

int64_t KERNEL(sparse_ingest_bytes)(const dissim_sparse_intake *intake) {
    return lay_out(&(workspace){0}, intake, NULL);
}

INLINE size_t unit_size(const dissim_sparse_intake *intake) { return intake->gives_floats ? 4 : 8; }

INLINE char *unit_of(const dissim_sparse_intake *intake, int64_t i) {
    return (char *)intake->values + intake->unit.starts[i] * intake->parts * unit_size(intake);
}

/* Normalises up to BATCH dense rows, which stand for these. Returns the first refused, or -1. */
static int64_t normalize_as(const workspace *w, dissim_intake dense, const real *values,
                            const int64_t *rows, int64_t count, void *to) {
    union { float narrow[BATCH]; double wide[BATCH]; } marks = {.wide = {0}};
    dense.geometry.parts = w->intake->parts;
    dense.geometry.allows_undefined = w->intake->allows_undefined;
    const unit_job job = {&dense, values, DISSIM_BITS == 32, count, to, &marks, w->work};
    const int64_t refused = KERNEL_F64(normalize)(&job);
    for (int64_t at = 0; at < count; at++)
        w->intake->undefined[rows[at]] = (dense.gives_floats ? marks.narrow[at] : marks.wide[at]);
    return refused < 0 ? -1 : rows[refused];
}

static int64_t scale_waiting(workspace *w) {
    const dissim_sparse_intake *intake = w->intake;
    const dissim_intake dense = {.array.width = FEW, .gives_floats = intake->gives_floats};
    const int64_t refused = normalize_as(w, dense, w->values, w->rows, w->waiting, w->result);
    for (int64_t at = 0; at < w->waiting; at++)
        memcpy(unit_of(intake, w->rows[at]), (char *)w->result + at * FEW * unit_size(intake),
               intake->counts[w->rows[at]] * intake->parts * unit_size(intake));
    w->waiting = 0;
    return refused;
}

/* Centres or weights a row. All the columns that it does not store enter as one more, a zero with
 * their total weight. */
static int64_t transform(const workspace *w, int64_t i, const stored_row *row, real *values) {
    const dissim_sparse_intake *intake = w->intake;
    const dissim_pattern *pattern = &intake->unit;
    const int parts = intake->parts;
    const int64_t features = intake->features, reals = row->count * parts;
    /* Normalising expects no root above 1; a power of two brings them there without rounding. */
    const double scale = pattern->fills ? ldexp(1, -1 - ilogb(fmax(pattern->weight, 1)) / 2) : 1;
    double rest = pattern->fills ? (double)(features - row->count) : 0;
    if (rest > 0 && pattern->roots)
        rest = KERNEL_F64(weight_outside)(pattern, features, row->columns, row->count, NULL, 0);
    const int64_t width = reals + (rest > 0) * parts;
    for (int64_t k = 0; k < width; k++) {
        const bool is_rest = k >= reals, is_imaginary = k & (parts - 1);
        double root = is_rest ? sqrt(rest) : root_at(pattern, column_at(row, k >> (parts - 1)));
        double share = (is_rest ? rest : root * root) / pattern->weight;
        values[k] = is_rest ? 0 : row->values[k];
        w->roots[k] = root * scale;
        w->averages[k] = is_imaginary ? 0 : share;
        w->averages[width + k] = is_imaginary ? share : 0;
    }
    const dissim_intake dense = {
        .array.width = width,
        .geometry = {.averages = pattern->fills && width ? w->averages : NULL, .roots = w->roots},
    };
    const int64_t refused = normalize_as(w, dense, values, &i, 1, w->result);
    void *to = unit_of(intake, i);
    if (intake->gives_floats)
        for (int64_t k = 0; k < reals; k++) ((float *)to)[k] = (float)w->result[k] + 0.0f;
    else
        memcpy(to, w->result, (size_t)reals * sizeof(double));
    for (int part = 0; part < parts && pattern->fills; part++)
        ((double *)pattern->fills)[i * parts + part] =
            rest > 0 ? w->result[reals + part] / sqrt(rest) : 0;
    return refused;
}

/* Returns a row that is refused, or -1. */
INLINE int64_t take_row(workspace *w, int parts, bool is_wide, int64_t i) {
    const dissim_sparse_intake *intake = w->intake;
    const dissim_pattern *unit = &intake->unit;
    const int64_t first = unit->starts[i];
    const stored_row row = {
        .values = (const real *)intake->vectors + first * parts,
        .columns = (const char *)intake->given.columns + first * (is_wide ? 8 : 4),
        .is_wide = is_wide,
        .count = unit->starts[i + 1] - first,
    };
    const ordered_row to = {(char *)unit->columns + first * (unit->is_wide ? 8 : 4), unit->is_wide,
                            w->values + w->waiting * FEW, w->order};
    stored_row ordered = {.columns = to.columns, .is_wide = to.is_wide};
    memset(to.values, 0, FEW * sizeof(real));
    ordered.count = put_in_order(&row, parts, intake->features, &to, &ordered.values);
    if ((intake->counts[i] = ordered.count) < 0) return i;
    if (unit->fills || unit->roots) return transform(w, i, &ordered, to.values);
    if (ordered.count * parts <= FEW) {
        w->rows[w->waiting++] = i;
        return w->waiting == BATCH ? scale_waiting(w) : -1;
    }
    const dissim_intake dense = {.array.width = ordered.count * parts,
                                 .gives_floats = intake->gives_floats};
    return normalize_as(w, dense, ordered.values, &i, 1, unit_of(intake, i));
}

/* Takes in rows [start, stop). Returns the first that is refused, or -1. */
int64_t KERNEL(normalize_sparse)(const dissim_sparse_intake *intake, int64_t start, int64_t stop,
                                 void *scratch) {
    workspace w;
    lay_out(&w, intake, scratch);
    const bool is_wide = intake->given.is_wide;
    int64_t refused = -1;
    for (int64_t i = start; i < stop && refused < 0; i++)
        refused = intake->parts == 2 ? take_row(&w, 2, is_wide, i)
                  : is_wide          ? take_row(&w, 1, true, i)
                                     : take_row(&w, 1, false, i);
    const int64_t earlier = scale_waiting(&w);
    return earlier < 0 ? refused : earlier;
}
