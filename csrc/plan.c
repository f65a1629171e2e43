/* Chooses how the tiles compute a matrix. Every method is accurate, because doubtful results go
 * to the pair kernel; a sample of pairs tells which method sends the fewest there. */
#include "batch.h"
#include "stored.h"
#include "tile.h"
#include "window.h"

/* Roundings besides those of the sum: centring, the norms' addition, the epilogue's formula,
 * and unit rows whose length is not exactly 1. */
#define OTHER_ROUNDINGS 12

#define CENTRE_ROWS 32
#define MOST_SAMPLES 512
#define PAIRS_PER_SAMPLE 1024
#define FEWEST_SAMPLES 16
#define SHORTEST_RUN 64

/* Up to this width, differences cost no more than a product and its check. */
#define NARROW 8

/* A fixed sequence, so that the same data always get the same plan. */
static int64_t draw(uint64_t *state, int64_t count) {
    *state = *state * 6364136223846793005u + 1442695040888963407u;
    return (int64_t)((*state >> 16) % (uint64_t)count);
}

/* The error of a tile's sum, as a share of the sum of its terms' magnitudes. A term passes
 * through the roundings of its own run, and then one for each run of its group and for each group.
 */
static double sum_error(const dissim_pairs *pairs, int64_t run) {
    int64_t width = pairs->a.width;
    int64_t in_group = smaller(width, GROUP_CHUNKS * CHUNK) / smaller(run, CHUNK / 2) + 1;
    int64_t groups = width / (GROUP_CHUNKS * CHUNK / (pairs->a.duals ? 4 : 2));
    double runs = (double)(in_group + (groups ? groups + CHUNK / run : 0));
    double roundings = fmax((double)smaller(run, width) + runs, pair_roundings(width));
    return (roundings + OTHER_ROUNDINGS) * ROUNDOFF *
           (pairs->measure == MEASURE_COMPLEX ? sqrt(2) : 1);
}

/* Whether a sum's error is small enough even where nothing cancels. */
static bool is_accurate(const dissim_pairs *pairs, int64_t run) {
    return 2 * sum_error(pairs, run) < TOLERANCE;
}

/* docs/accuracy.md derives these thresholds. */
static double doubt_for(dissim_form form, dissim_method method, double error) {
    if (is_similarity(form)) return 4 * error;
    double allowed = (form == FORM_ROOT ? 1.9 : 0.95) * TOLERANCE;
    return (method == METHOD_DIFFERENCE ? 1 : 2) * error / allowed;
}

static double doubt_of(const dissim_pairs *pairs, dissim_method method, int64_t run) {
    static const double when_turned[] = {
        [METHOD_PRODUCT] = 1, [METHOD_CENTRED] = 2, [METHOD_DIFFERENCE] = 3, [METHOD_PAIRWISE] = 1};
    double factor = pairs->measure == MEASURE_COMPLEX ? when_turned[method] : 1;
    return doubt_for(pairs->form, method, factor * sum_error(pairs, run));
}

/* A phase is only as good as the sum that it came from, whose error adds its square to a sine's. */
static double floor_of(const dissim_pairs *pairs) {
    if (pairs->measure != MEASURE_COMPLEX) return UNDERFLOW_GUARD;
    double error = 3 * pair_roundings(pairs->a.width) * ROUNDOFF;
    double least_sine = fmin(error * error / (8 * ROUNDOFF), error / sqrt(TOLERANCE));
    return least_sine * least_sine;
}

/* The sign, or for complex rows the phase, that brings row i nearest to the centre. */
static void sign_towards(const dissim_plan *plan, const dissim_rows *rows, int64_t i,
                         real sign[2]) {
    sign[0] = 1, sign[1] = 0;
    if (plan->pairs.measure == MEASURE_REAL) {
        sign[0] = dot(dual_of(rows, i), plan->centre, rows->width) < 0 ? -1 : 1;
    } else if (plan->pairs.measure == MEASURE_COMPLEX) {
        pair_operands x = {.a = row_of(rows, i), .b = plan->centre};
        pair_sums product = sum_terms(TERMS_COMPLEX, false, &x, rows->width);
        double size = sqrt(product.first * product.first + product.second * product.second);
        if (size > 1e-100)
            sign[0] = (real)(product.first / size), sign[1] = (real)(product.second / size);
    }
}

static double norm_about_centre(const dissim_plan *plan, const dissim_rows *rows, int64_t i,
                                const real sign[2]) {
    pair_operands x = {.a = plan->centre, .b = row_of(rows, i), .re = sign[0], .im = sign[1]};
    if (plan->pairs.measure == MEASURE_COMPLEX)
        return sum_terms(TERMS_TURNED, false, &x, rows->width).first;
    return sum_terms(TERMS_SIGNED, false, &x, rows->width).first;
}

/* A pair drawn at random, as a matrix of its own. Returns false if it has a row that is refused,
 * which the blocks will meet again. */
static bool draw_pair(const dissim_plan *plan, uint64_t *state, dissim_plan *pair) {
    const dissim_pairs *pairs = &plan->pairs;
    int64_t i = draw(state, pairs->a.count), j = draw(state, pairs->b.count);
    if (pairs->is_self && i == j) j = (i + 1) % pairs->b.count;
    return KERNEL(open_window)(plan, (dissim_block){i, i + 1, j, j + 1}, plan->spare, pair);
}

/* The mean of some rows of each side, directions turned to agree with those before them. */
static void find_centre(dissim_plan *plan, int count, uint64_t *state) {
    real *centre = plan->centre, sign[2];
    int64_t width = plan->pairs.a.width;
    memset(centre, 0, (size_t)width * sizeof(real));
    dissim_plan pair;
    for (int s = 0; s < count && (s % 2 || draw_pair(plan, state, &pair)); s++) {
        const dissim_rows *rows = s % 2 ? &pair.pairs.a : &pair.pairs.b;
        sign_towards(plan, rows, 0, sign);
        real re = sign[0] / (real)(s + 1), im = sign[1] / (real)(s + 1),
             kept = (real)s / (real)(s + 1);
        const real *row = rows->values;
        for (int64_t k = 0; k < width; k++) centre[k] = kept * centre[k] + re * row[k];
        if (im != 0)
            for (int64_t k = 0; k < width; k += 2)
                centre[k] -= im * row[k + 1], centre[k + 1] += im * row[k];
    }
}

/* A sampled pair's squared value, and what each tile method's error is proportional to. */
typedef struct {
    double value, scale[METHOD_PAIRWISE];
} sample;

static sample draw_sample(const dissim_plan *plan, uint64_t *state) {
    sample pair = {.scale = {[METHOD_PRODUCT] = 1}};
    dissim_plan drawn;
    if (!draw_pair(plan, state, &drawn)) return pair;
    const dissim_pairs *pairs = &drawn.pairs;
    real sign_a[2], sign_b[2];
    sign_towards(plan, &pairs->a, 0, sign_a), sign_towards(plan, &pairs->b, 0, sign_b);
    pair.scale[METHOD_CENTRED] = norm_about_centre(plan, &pairs->a, 0, sign_a) +
                                 norm_about_centre(plan, &pairs->b, 0, sign_b);
    if (pairs->measure == MEASURE_EXPECTED) {
        pair.value = squared_distance(pairs->a.values, pairs->b.values, pairs->a.width);
    } else {
        pair_angle angle = KERNEL(angle)(pairs, 0, 0);
        pair.value = angle.sine2;
        /* The turn from one row's sign to the other's, which rounding leaves not quite unit. */
        double re = (double)sign_a[0] * sign_b[0] + (double)sign_a[1] * sign_b[1];
        double im = (double)sign_a[0] * sign_b[1] - (double)sign_a[1] * sign_b[0];
        pair.scale[METHOD_DIFFERENCE] =
            2 - 2 * (re * angle.re - im * angle.im) / sqrt(re * re + im * im);
    }
    return pair;
}

static bool can_use(const dissim_plan *plan, dissim_method method, int64_t run) {
    const dissim_pairs *pairs = &plan->pairs;
    bool is_complex = pairs->measure == MEASURE_COMPLEX, is_cosine = is_similarity(pairs->form);
    if (!is_accurate(pairs, run)) return false;
    if (method == METHOD_PRODUCT) return pairs->measure != MEASURE_EXPECTED;
    if (is_complex) return !is_cosine && !pairs->a.duals && plan->is_stored;
    if (method == METHOD_DIFFERENCE) return !is_cosine;
    return !pairs->a.duals && (!is_cosine || 8 * sum_error(pairs, run) < TOLERANCE);
}

/* Cycles per pair, as roughly measured. */
static double cost_of(const dissim_plan *plan, dissim_method method, int64_t run,
                      const sample *samples, int count) {
    const dissim_pairs *pairs = &plan->pairs;
    const bool has_duals = pairs->a.duals != NULL;
    const int parts = parts_of(pairs->measure);
    if (!can_use(plan, method, run)) return INFINITY;
    double doubt = doubt_of(pairs, method, run), doubtful = 0;
    for (int s = 0; s < count; s++) {
        double scale = samples[s].scale[method];
        bool is_exact = method == METHOD_DIFFERENCE && scale == 0 && parts == 1;
        double floor = method == METHOD_PRODUCT ? 0 : plan->floor;
        doubtful += !is_exact && !(samples[s].value > doubt * scale + floor);
    }
    double vectors = (double)pairs->a.width / LANES * parts;
    double cost = vectors / 2 * (1 + 2.5 / (double)run);
    if (method == METHOD_CENTRED) cost = 1.02 * cost + 0.2;
    if (method == METHOD_DIFFERENCE) cost = (has_duals ? 2.5 : 1.35) * cost + 0.1;
    return cost + doubtful / count * (30 + (has_duals ? 6 : 3) * vectors);
}

static void choose_by_sampling(dissim_plan *plan, int count) {
    uint64_t state = 0;
    sample samples[MOST_SAMPLES];
    find_centre(plan, (int)smaller(CENTRE_ROWS, 2 * count), &state);
    for (int s = 0; s < count; s++) samples[s] = draw_sample(plan, &state);
    double least = INFINITY;
    for (int64_t run = CHUNK; run >= SHORTEST_RUN; run /= 2)
        for (int method = 0; method < METHOD_PAIRWISE; method++) {
            double cost = cost_of(plan, method, run, samples, count);
            if (cost < least) least = cost, plan->method = method, plan->run = run;
        }
    double vectors = (double)plan->pairs.a.width / LANES * parts_of(plan->pairs.measure);
    if (least < INFINITY) plan->slowdown = fmax(least / (vectors / 2 + 1), 1);
}

/* With too few pairs to sample well, a glance at some tells whether products will mostly fail. */
static void choose_at_a_glance(dissim_plan *plan, int count) {
    const dissim_pairs *pairs = &plan->pairs;
    const dissim_method other =
        can_use(plan, METHOD_DIFFERENCE, plan->run) ? METHOD_DIFFERENCE : METHOD_CENTRED;
    const double doubt = doubt_of(pairs, METHOD_PRODUCT, plan->run);
    if (!can_use(plan, other, plan->run)) return;
    uint64_t state = 0;
    dissim_plan pair;
    int doubtful = 0;
    for (int s = 0; s < count && draw_pair(plan, &state, &pair); s++)
        doubtful += KERNEL(angle)(&pair.pairs, 0, 0).sine2 <= doubt;
    if (doubtful * (other == METHOD_DIFFERENCE ? 6 : 2) < count) return;
    find_centre(plan, other == METHOD_CENTRED || pairs->measure == MEASURE_COMPLEX ? count : 1,
                &state);
    plan->method = other;
}

/* Cycles for the whole matrix, here and below, as fitted to timings with AVX2 and AVX-512. */
static double pairwise_cycles(const dissim_pairs *pairs) {
    const int64_t width = pairs->a.width, rows = pairs->a.count, cols = pairs->b.count;
    const bool is_grid = suits_grids(pairs, rows, cols);
    const bool is_mean = pairs->measure == MEASURE_EXPECTED;
    const bool is_real = pairs->measure != MEASURE_COMPLEX && !pairs->a.duals;
    /* The wider a vector, the more often its load straddles two cache lines. */
    const double loading = is_grid ? 1.1 : fmax(2.7 * LANES / LINE_REALS, 1);
    double each = is_mean ? 2 : is_real ? 4.5 : pairs->a.duals ? 40 : 12;
    if (!(is_real && has_few_terms(TERMS_CHORDS, width)))
        each += (double)round_up(width, LANES) / LANES * loading * (is_mean ? 1 : 1.5);
    if (width >= PAIR_VECS * LANES) each += 7;
    if (is_grid) return (double)round_up(rows, GRID) * (double)round_up(cols, GRID) * each;
    return (double)smaller(rows, cols) * ((double)larger(rows, cols) * each + 100);
}

static double tiled_cycles(const dissim_pairs *pairs) {
    const double vectors = (double)pairs->a.width / LANES;
    const double lines = (double)round_up(pairs->a.count * parts_of(pairs->measure), TILE_ROWS / 2);
    const double cols = (double)round_up(pairs->b.count, TILE_COLS);
    const double packing = lines * (30 + 3 * vectors) + cols * (4 + 4 * vectors);
    return lines * cols * (vectors / 2 + 5.0 / LANES) + packing + 500;
}

/* Whether packing, and the empty parts of tiles, would cost more than the pair kernel does. */
static bool is_too_thin(const dissim_plan *plan) {
    const dissim_pairs *pairs = &plan->pairs;
    const int64_t thinner = smaller(pairs->a.count, pairs->b.count);
    if (thinner <= 3 && (plan->is_stored || pairs->a.width >= 16 * thinner)) return true;
    /* A listed pair shares no loads, and takes about twice as long as one in a block. */
    return plan->is_stored && thinner <= 64 &&
           pairwise_cycles(pairs) * (1 - 2 * plan->verified) < tiled_cycles(pairs);
}

static void choose(dissim_plan *plan) {
    const dissim_pairs *pairs = &plan->pairs;
    int64_t width = pairs->a.width, thinner = smaller(pairs->a.count, pairs->b.count);
    bool is_expected = pairs->measure == MEASURE_EXPECTED;
    plan->method = is_expected ? METHOD_DIFFERENCE : METHOD_PRODUCT;
    plan->run = CHUNK;
    if (pairs->form == FORM_DOT && width > 0) return;
    while (plan->run > 2 * SHORTEST_RUN && !is_accurate(pairs, plan->run)) plan->run /= 2;
    if (width == 0 || thinner == 0 || is_too_thin(plan) || !is_accurate(pairs, plan->run)) {
        plan->method = METHOD_PAIRWISE;
        return;
    }
    if (is_expected && (width <= NARROW || thinner < 48)) return;
    double count = (double)pairs->a.count * (double)pairs->b.count;
    if (count >= FEWEST_SAMPLES * PAIRS_PER_SAMPLE &&
        (plan->is_stored || parts_of(pairs->measure) == 1)) {
        choose_by_sampling(plan, (int)fmin(count / PAIRS_PER_SAMPLE, MOST_SAMPLES));
        return;
    }
    while (plan->run > 2 * SHORTEST_RUN && plan->run * plan->run > 2 * width) plan->run /= 2;
    if (!is_expected && plan->is_stored && count >= 64)
        choose_at_a_glance(plan, (int)fmin(count / 128 + 2, 16));
}

/* Completes a plan whose pairs and centre are set. The caller then provides the surveys. */
void KERNEL(plan)(dissim_plan *plan) {
    if (has_sparse_side(&plan->pairs)) {
        plan->method = plan->postings ? METHOD_POSTINGS : METHOD_PAIRWISE;
        plan->doubt = doubt_for(plan->pairs.form, plan->method, 1); /* each pair scales it */
        return;
    }
    plan->floor = floor_of(&plan->pairs);
    choose(plan);
    plan->doubt = doubt_of(&plan->pairs, plan->method, plan->run);
    plan->error = sum_error(&plan->pairs, plan->run);
    plan->needs_norms = plan->method == METHOD_CENTRED;
    plan->needs_signs = plan->pairs.measure != MEASURE_EXPECTED &&
                        (plan->method == METHOD_CENTRED || plan->method == METHOD_DIFFERENCE);
}

void KERNEL(survey)(const dissim_plan *plan, const dissim_rows *rows, const dissim_survey *survey,
                    int64_t start, int64_t stop) {
    const int parts = parts_of(plan->pairs.measure);
    for (int64_t i = start; i < stop; i++) {
        real sign[2];
        sign_towards(plan, rows, i, sign);
        if (survey->signs)
            for (int part = 0; part < parts; part++)
                ((real *)survey->signs)[i * parts + part] = sign[part];
        if (survey->norms)
            ((real *)survey->norms)[i] = (real)norm_about_centre(plan, rows, i, sign);
    }
}
