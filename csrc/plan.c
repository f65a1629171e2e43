/* Chooses how the tiles compute a matrix. Every method is accurate, because doubtful results go
 * to the pair kernel; a sample of pairs tells which method sends the fewest there. */
#include "pair.h"
#include "stored.h"
#include "tile.h"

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
 * through the roundings of its own run, and then one for each run. */
static double sum_error(const dissim_pairs *pairs, int64_t run) {
    int64_t width = pairs->a.width;
    double runs = (double)(width / smaller(run, CHUNK / 2) + 1);
    double roundings = fmax((double)smaller(run, width) + runs, pair_roundings(width));
    return (roundings + OTHER_ROUNDINGS) * ROUNDOFF * (pairs->measure == MEASURE_COMPLEX ? sqrt(2) : 1);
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
    return doubt_for(pairs->form, method, sum_error(pairs, run));
}

static real sign_towards(const dissim_plan *plan, const dissim_rows *rows, int64_t i) {
    if (plan->pairs.measure == MEASURE_EXPECTED) return 1;
    return dot(dual_of(rows, i), plan->centre, rows->width) < 0 ? -1 : 1;
}

static double norm_about_centre(const dissim_plan *plan, const dissim_rows *rows, int64_t i,
                                real sign) {
    pair_operands x = {.a = row_of(rows, i), .b = plan->centre};
    if (plan->pairs.measure == MEASURE_EXPECTED) return squared_distance(x.a, x.b, rows->width);
    pair_sums chords = sum_terms(TERMS_CHORDS, false, &x, rows->width);
    return sign > 0 ? chords.first : chords.second;
}

/* The mean of some rows of each side, directions turned to agree with those before them. */
static void find_centre(dissim_plan *plan, uint64_t *state) {
    real *centre = plan->centre;
    int64_t width = plan->pairs.a.width;
    memset(centre, 0, (size_t)width * sizeof(real));
    for (int s = 0; s < CENTRE_ROWS; s++) {
        const dissim_rows *rows = s % 2 ? &plan->pairs.a : &plan->pairs.b;
        int64_t i = draw(state, rows->count);
        real weight = sign_towards(plan, rows, i) / (real)(s + 1), kept = (real)s / (real)(s + 1);
        const real *row = row_of(rows, i);
        for (int64_t k = 0; k < width; k++) centre[k] = kept * centre[k] + weight * row[k];
    }
}

/* A sampled pair's squared value, and what each tile method's error is proportional to. */
typedef struct {
    double value, scale[METHOD_PAIRWISE];
} sample;

static sample draw_sample(const dissim_plan *plan, uint64_t *state) {
    const dissim_pairs *pairs = &plan->pairs;
    int64_t i = draw(state, pairs->a.count), j = draw(state, pairs->b.count);
    if (pairs->is_self && i == j) j = (i + 1) % pairs->b.count;
    real sign_a = sign_towards(plan, &pairs->a, i), sign_b = sign_towards(plan, &pairs->b, j);
    sample pair = {.scale = {[METHOD_PRODUCT] = 1}};
    pair.scale[METHOD_CENTRED] = norm_about_centre(plan, &pairs->a, i, sign_a) +
                                 norm_about_centre(plan, &pairs->b, j, sign_b);
    if (pairs->measure == MEASURE_EXPECTED) {
        pair.value = squared_distance(row_of(&pairs->a, i), row_of(&pairs->b, j), pairs->a.width);
    } else {
        pair_angle angle = KERNEL(angle)(pairs, i, j);
        pair.value = angle.sine2;
        pair.scale[METHOD_DIFFERENCE] = 2 - 2 * sign_a * sign_b * angle.re;
    }
    return pair;
}

/* Cycles per pair, as roughly measured. */
static double cost_of(const dissim_pairs *pairs, dissim_method method, int64_t run,
                      const sample *samples, int count) {
    bool has_duals = pairs->a.duals != NULL;
    if (!is_accurate(pairs, run) || (method == METHOD_CENTRED && has_duals) ||
        (method == METHOD_PRODUCT && pairs->measure == MEASURE_EXPECTED))
        return INFINITY;
    double doubt = doubt_of(pairs, method, run), doubtful = 0;
    for (int s = 0; s < count; s++) {
        double scale = samples[s].scale[method];
        bool is_exact = method == METHOD_DIFFERENCE && scale == 0;
        doubtful += !is_exact && !(samples[s].value > doubt * scale);
    }
    double vectors = (double)pairs->a.width / LANES;
    double cost = vectors / 2 * (1 + 2.5 / (double)run);
    if (method == METHOD_CENTRED) cost = 1.02 * cost + 0.2;
    if (method == METHOD_DIFFERENCE) cost = (has_duals ? 2.5 : 1.35) * cost + 0.1;
    return cost + doubtful / count * (60 + (has_duals ? 6 : 3) * vectors);
}

static void choose_by_sampling(dissim_plan *plan, int count) {
    uint64_t state = 0;
    sample samples[MOST_SAMPLES];
    find_centre(plan, &state);
    for (int s = 0; s < count; s++) samples[s] = draw_sample(plan, &state);
    double least = INFINITY;
    for (int64_t run = CHUNK; run >= SHORTEST_RUN; run /= 2)
        for (int method = 0; method < METHOD_PAIRWISE; method++) {
            double cost = cost_of(&plan->pairs, method, run, samples, count);
            if (cost < least) least = cost, plan->method = method, plan->run = run;
        }
}

static void choose(dissim_plan *plan) {
    const dissim_pairs *pairs = &plan->pairs;
    int64_t width = pairs->a.width, thinner = smaller(pairs->a.count, pairs->b.count);
    bool is_expected = pairs->measure == MEASURE_EXPECTED;
    plan->method = is_expected ? METHOD_DIFFERENCE : METHOD_PRODUCT;
    plan->run = CHUNK;
    if (pairs->form == FORM_DOT && width > 0) return;
    if (width == 0 || thinner == 0 || (thinner <= 3 && width >= 16 * thinner) ||
        !is_accurate(pairs, CHUNK)) {
        plan->method = METHOD_PAIRWISE;
        return;
    }
    if (is_similarity(pairs->form) || (is_expected && (width <= NARROW || thinner < 48))) return;
    double affordable = (double)pairs->a.count * (double)pairs->b.count / PAIRS_PER_SAMPLE;
    if (affordable >= FEWEST_SAMPLES && pairs->measure != MEASURE_COMPLEX)
        choose_by_sampling(plan, (int)fmin(affordable, MOST_SAMPLES));
    else
        while (plan->run > 2 * SHORTEST_RUN && plan->run * plan->run > 2 * width) plan->run /= 2;
}

/* Completes a plan whose pairs and centre are set. The caller then provides the surveys. */
void KERNEL(plan)(dissim_plan *plan) {
    if (has_sparse_side(&plan->pairs)) {
        plan->method = plan->postings ? METHOD_POSTINGS : METHOD_PAIRWISE;
        plan->doubt = doubt_for(plan->pairs.form, plan->method, 1); /* each pair scales it */
        return;
    }
    choose(plan);
    plan->doubt = doubt_of(&plan->pairs, plan->method, plan->run);
    plan->needs_norms = plan->method == METHOD_CENTRED;
    plan->needs_signs = plan->pairs.measure == MEASURE_REAL &&
                        (plan->method == METHOD_CENTRED || plan->method == METHOD_DIFFERENCE);
}

void KERNEL(survey)(const dissim_plan *plan, const dissim_rows *rows, const dissim_survey *survey,
                    int64_t start, int64_t stop) {
    for (int64_t i = start; i < stop; i++) {
        real sign = sign_towards(plan, rows, i);
        if (survey->signs) ((real *)survey->signs)[i] = sign;
        if (survey->norms) ((real *)survey->norms)[i] = (real)norm_about_centre(plan, rows, i, sign);
    }
}
