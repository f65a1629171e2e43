/* Chooses how the tiles compute a matrix. Every method is accurate, because doubtful results go
 * to the pair kernel; a sample of pairs tells which method sends the fewest there. */
#include "pair.h"
#include "tile.h"

#define TOLERANCE (DISSIM_BITS == 64 ? 1e-11 : 1e-4)

/* Roundings besides those of the sum: centring, the norms' addition, the epilogue's formula,
 * and unit rows whose length is not exactly 1. */
#define OTHER_ROUNDINGS 12

#define CENTRE_ROWS 32
#define MOST_SAMPLES 512
#define PAIRS_PER_SAMPLE 1024
#define FEWEST_SAMPLES 16

/* Up to this width, differences cost no more than a product and its check. */
#define NARROW 8

/* A fixed sequence, so that the same data always get the same plan. */
static int64_t draw(uint64_t *state, int64_t count) {
    *state = *state * 6364136223846793005u + 1442695040888963407u;
    return (int64_t)((*state >> 16) % (uint64_t)count);
}

/* A sum of runs passes through run + width / run roundings, fewest near the square root. */
static int64_t run_length(int64_t width) {
    int64_t run = DISSIM_BITS == 64 ? CHUNK : 64;
    while (run < CHUNK && 2 * run * run < width) run *= 2;
    return run;
}

/* The error of a tile's sum, as a share of the sum of its terms' magnitudes. */
static double sum_error(const dissim_plan *plan) {
    int64_t width = plan->pairs.a.width;
    double tiles = (double)(smaller(plan->run, width) + width / plan->run);
    return (fmax(tiles, pair_roundings(width) - 8) + OTHER_ROUNDINGS) * ROUNDOFF;
}

/* docs/accuracy.md derives these thresholds. */
static double doubt_of(const dissim_plan *plan, dissim_method method) {
    const dissim_pairs *pairs = &plan->pairs;
    double error = sum_error(plan) * (pairs->measure == MEASURE_COMPLEX ? sqrt(2) : 1);
    if (is_similarity(pairs->form)) return 4 * error;
    double allowed = (pairs->form == FORM_ROOT ? 1.9 : 0.95) * TOLERANCE;
    return (method == METHOD_DIFFERENCE ? 1 : 2) * error / allowed;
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

/* The share of sampled pairs that each tile method would doubt. */
static void sample_doubts(const dissim_plan *plan, int64_t samples, uint64_t *state,
                          double share[METHOD_PAIRWISE]) {
    const dissim_pairs *pairs = &plan->pairs;
    for (int64_t s = 0; s < samples; s++) {
        int64_t i = draw(state, pairs->a.count), j = draw(state, pairs->b.count);
        if (pairs->is_self && i == j) continue;
        real sign_a = sign_towards(plan, &pairs->a, i), sign_b = sign_towards(plan, &pairs->b, j);
        double value, scale[METHOD_PAIRWISE] = {1, 0, 0};
        scale[METHOD_CENTRED] = norm_about_centre(plan, &pairs->a, i, sign_a) +
                                norm_about_centre(plan, &pairs->b, j, sign_b);
        if (pairs->measure == MEASURE_EXPECTED) {
            value = squared_distance(row_of(&pairs->a, i), row_of(&pairs->b, j), pairs->a.width);
        } else {
            pair_angle angle = KERNEL(angle)(pairs, i, j);
            value = angle.sine2;
            scale[METHOD_DIFFERENCE] = 2 - 2 * sign_a * sign_b * angle.re;
        }
        for (int method = 0; method < METHOD_PAIRWISE; method++) {
            bool is_exact = method == METHOD_DIFFERENCE && scale[method] == 0;
            if (!is_exact && !(value > doubt_of(plan, method) * scale[method]))
                share[method] += 1 / (double)samples;
        }
    }
}

static dissim_method cheapest_by_sampling(dissim_plan *plan, int64_t samples) {
    const dissim_pairs *pairs = &plan->pairs;
    uint64_t state = 0;
    double share[METHOD_PAIRWISE] = {0, 0, 0};
    find_centre(plan, &state);
    sample_doubts(plan, samples, &state, share);

    /* Measured cycles per pair, roughly. */
    double vectors = (double)pairs->a.width / LANES, product = vectors / 2;
    double repair = 60 + (pairs->a.duals ? 6 : 3) * vectors;
    double cost[METHOD_PAIRWISE] = {product, 1.03 * product + 0.2,
                                    (pairs->a.duals ? 2.5 : 1.35) * product + 0.1};
    if (pairs->measure == MEASURE_EXPECTED) cost[METHOD_PRODUCT] = INFINITY;
    if (pairs->a.duals) cost[METHOD_CENTRED] = INFINITY;
    dissim_method best = METHOD_DIFFERENCE;
    for (int method = 0; method < METHOD_PAIRWISE; method++)
        if (cost[method] + share[method] * repair < cost[best] + share[best] * repair) best = method;
    return best;
}

static dissim_method choose_method(dissim_plan *plan) {
    const dissim_pairs *pairs = &plan->pairs;
    int64_t width = pairs->a.width, thinner = smaller(pairs->a.count, pairs->b.count);
    if (pairs->form == FORM_DOT) return METHOD_PRODUCT;
    if (2 * sum_error(plan) > TOLERANCE) return METHOD_PAIRWISE;
    if (thinner == 0 || (thinner <= 3 && width >= 16 * thinner)) return METHOD_PAIRWISE;
    if (is_similarity(pairs->form) || pairs->measure == MEASURE_COMPLEX) return METHOD_PRODUCT;

    bool is_expected = pairs->measure == MEASURE_EXPECTED;
    if (is_expected && (width <= NARROW || thinner < 48)) return METHOD_DIFFERENCE;
    double affordable = (double)pairs->a.count * (double)pairs->b.count / PAIRS_PER_SAMPLE;
    if (affordable < FEWEST_SAMPLES) return is_expected ? METHOD_DIFFERENCE : METHOD_PRODUCT;
    return cheapest_by_sampling(plan, (int64_t)fmin(affordable, MOST_SAMPLES));
}

/* Completes a plan whose pairs and centre are set. The caller then provides the surveys. */
void KERNEL(plan)(dissim_plan *plan) {
    plan->run = run_length(plan->pairs.a.width);
    plan->method = choose_method(plan);
    plan->doubt = doubt_of(plan, plan->method);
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
