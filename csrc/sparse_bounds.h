/* A query part of the way through its columns, and the bounds that pick its candidates.
 * docs/sparse.md proves them. */
#pragma once

#include "sparse_floor.h"

#define ALL_LANES ((1u << LANES) - 1)

typedef struct {
    dissim_collector *c;
    const dissim_postings *index;
    int parts;
    bool ignores_sign;
    double slack;         /* of the pair kernel */
    double verify_cycles; /* of a typical pair */

    int64_t i, count, added; /* the query, its terms, and how many are in the sums */
    term *terms, *unsorted;
    double *tails, *cycles; /* of the terms from each on: their length, and cost per base row */
    double size, error, floor;

    /* A row that has been offered has NaN as its sum, which passes no test. */
    product_sums sums;
    entry *candidates, *best;
    float *magnitudes; /* of the query's values, by the low bits of their columns */
    int64_t mask;
    bool has_magnitudes;
} searcher;

INLINE int64_t span_of(const searcher *s) { return s->sums.right - s->sums.left; }

/* The tier that holds all of the query's terms from t on. */
INLINE int tier_from(const searcher *s, int64_t t) {
    return t < s->count ? tier_of(s->terms[t].column.level) : 0;
}

/* The lengths of the rows' tails, from the left of the span. */
INLINE const float *row_tails(const searcher *s) {
    return s->index->tails + tier_from(s, s->added) * s->index->count + s->sums.left;
}

INLINE real score_at(const searcher *s, int64_t at) {
    real re = s->sums.re[at];
    if (s->parts == 2) return real_sqrt(re * re + s->sums.im[at] * s->sums.im[at]);
    return s->ignores_sign ? (real)fabs(re) : re;
}

INLINE vec bounds_at(const product_sums *sums, int parts, bool ignores_sign, bool has_tail,
                     vec tail, const float *tails, int64_t at) {
    vec scores = scores_at(sums, parts, ignores_sign, at);
    return has_tail ? v_fma(tail, v_load_floats(tails + at), scores) : scores;
}

/* From `at` on, the first vector of rows in which a score plus `tail` times the row's passes the
 * cut; those lanes are set. Returns the span or more if there is none. */
INLINE int64_t next_above_as(const searcher *s, int parts, bool ignores_sign, bool has_tail,
                             real tail, real cut, int64_t at, uint32_t *lanes) {
    const product_sums sums = s->sums;
    const float *tails = row_tails(s);
    const vec length = v_set(tail), limit = v_set(cut);
    const int64_t span = span_of(s);
    for (; at + 4 * LANES <= span; at += 4 * LANES) {
        uint32_t below = ALL_LANES;
        UNROLL for (int v = 0; v < 4; v++)
            below &= v_not_above(
                bounds_at(&sums, parts, ignores_sign, has_tail, length, tails, at + v * LANES),
                limit);
        if (below != ALL_LANES) break;
    }
    for (; at < span; at += LANES) {
        uint32_t below =
            v_not_above(bounds_at(&sums, parts, ignores_sign, has_tail, length, tails, at), limit);
        if (below == ALL_LANES) continue;
        *lanes = ~below & (span - at < LANES ? (1u << (span - at)) - 1 : ALL_LANES);
        break;
    }
    return at;
}

INLINE int64_t next_above(const searcher *s, bool has_tail, real tail, real cut, int64_t at,
                          uint32_t *lanes) {
    if (s->parts == 2) return next_above_as(s, 2, true, has_tail, tail, cut, at, lanes);
    return s->ignores_sign ? next_above_as(s, 1, true, has_tail, tail, cut, at, lanes)
                           : next_above_as(s, 1, false, has_tail, tail, cut, at, lanes);
}

/* Lists the rows whose bound passes the floor; returns how many, or just over `most`. */
static int64_t gather(searcher *s, int64_t most) {
    const real tail = (real)s->tails[s->added], cut = (real)s->floor;
    int64_t found = 0;
    if (s->sums.touched_room >= 0 && tail * s->index->largest_tails[tier_from(s, s->added)] < cut) {
        const float *tails = row_tails(s);
        for (int64_t t = 0; t < s->sums.touched_count; t++) {
            int32_t at = s->sums.touched[t];
            real score = score_at(s, at);
            s->candidates[found] = (entry){score, at};
            found += score + tail * tails[at] > cut;
        }
        s->c->tally.bounded += s->sums.touched_count;
        return found;
    }
    s->sums.touched_room = -1; /* any row may now be offered, and so marked */
    uint32_t lanes = 0;
    for (int64_t at = 0;
         found <= most && (at = next_above(s, true, tail, cut, at, &lanes)) < span_of(s);
         at += LANES)
        for (; lanes; lanes &= lanes - 1) {
            int32_t place = (int32_t)at + lowest_bit(lanes);
            s->candidates[found++] = (entry){score_at(s, place), place};
        }
    s->c->tally.bounded += span_of(s);
    return found;
}

INLINE double magnitude_at(const dissim_pattern *pattern, const stored_row *row, const real *values,
                           int parts, int64_t at) {
    int64_t column = column_at(row, at);
    double re = shifted(pattern, row, values[at * parts], column, 0);
    if (parts == 1) return fabs(re);
    double im = shifted(pattern, row, values[at * 2 + 1], column, 1);
    return sqrt(re * re + im * im);
}

static void set_magnitudes(searcher *s, bool is_set) {
    const dissim_rows *a = &s->c->pairs.a;
    const stored_row row = stored_of(a, s->parts, s->i);
    for (int64_t at = 0; at < row.count; at++) {
        float *place = s->magnitudes + (column_at(&row, at) & s->mask);
        float magnitude =
            (float)magnitude_at(&a->pattern, &row, row.values, s->parts, at) * (1 + 0x1p-22f) +
            FLT_MIN;
        *place = !is_set ? 0 : magnitude > *place ? magnitude : *place;
    }
    s->has_magnitudes = is_set;
}

/* A bound on the whole cosine with row j that needs no merge, and is tight for positive values. */
static double product_of_magnitudes(searcher *s, int64_t j) {
    const dissim_rows *a = &s->c->pairs.a, *b = &s->c->pairs.b;
    if (!s->has_magnitudes) set_magnitudes(s, true);
    const stored_row row = stored_of(b, s->parts, j);
    double sum = 0;
    s->c->tally.projected++;
    if (s->parts == 1 && !b->pattern.fills && !row.is_wide) {
        for (int64_t at = 0; at < row.count; at++)
            sum +=
                s->magnitudes[((const int32_t *)row.columns)[at] & s->mask] * fabs(row.duals[at]);
        return sum;
    }
    for (int64_t at = 0; at < row.count; at++)
        sum += s->magnitudes[column_at(&row, at) & s->mask] *
               magnitude_at(&b->pattern, &row, row.duals, s->parts, at);
    const stored_row query = stored_of(a, s->parts, s->i);
    return sum + (fabs(query.fill[0]) + fabs(query.fill[1])) *
                     (fabs(row.fill[0]) + fabs(row.fill[1])) * b->pattern.weight;
}
