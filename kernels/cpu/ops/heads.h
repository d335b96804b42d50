/* The scores, softmax and weighted sums of multi-head attention, for the group of rows of one receiver.
 *
 * Heads are interleaved, so each lane of a vector always belongs to the same head. The dot products of all
 * heads are then one run of multiply-adds, with at most one reduction across lanes at its end. */
#ifndef TRAJD_KERNELS_CPU_OPS_HEADS_H
#define TRAJD_KERNELS_CPU_OPS_HEADS_H

#include "kernels/cpu/ops/keys.h"
#include "kernels/cpu/ops/product.h"

typedef struct {
    int heads, inner, group;
    const float *const *rows; /* [count], each `inner` long */
    int count;
    float *table; /* [count][stride]; column g * heads + h belongs to row g of the group and head h */
    int stride;
    ptrdiff_t prefetch_offset; /* what lies this many numbers after each row is prefetched */
    bool halves;               /* the rows are float16 */
} head_table_t;

/* Calls `function(t, ...)`. Every branch does the same, but makes the rows' type and the usual number of
 * heads constants, so that the compiler can specialise it. */
#define SPECIALISED(function, t, ...)                           \
    do {                                                        \
        if ((t).heads == 8 && (t).halves)                       \
            function(with_constants(t, 8, true), __VA_ARGS__);  \
        else if ((t).heads == 8)                                \
            function(with_constants(t, 8, false), __VA_ARGS__); \
        else                                                    \
            function(t, __VA_ARGS__);                           \
    } while (0)

INLINE head_table_t with_constants(head_table_t t, int heads, bool halves) {
    t.heads = heads;
    t.halves = halves;
    return t;
}

/* Computes one tile of scores: `group` queries from `first` on, by `count` rows from `j` on. */
INLINE void head_dots_of(head_table_t t, const float *q, int q_stride, int first, int group, int j,
                         int count) {
    int period = max_int(t.heads, LANES);
    for (int phase = 0; phase < period; phase += LANES) {
        vec_t sum[TILE_ROWS][TILE_VECTORS] = {0};
        for (int c = phase; c < t.inner; c += period) {
            vec_t key[TILE_VECTORS];
            UNROLLED for (int i = 0; i < count; i++) {
                key[i] = key_load(t.rows[j + i], c, t.halves);
                __builtin_prefetch(key_at(t.rows[j + i], t.prefetch_offset + c, t.halves), 0, 2);
            }
            UNROLLED for (int g = 0; g < group; g++) {
                vec_t query = vec_load(q + (first + g) * q_stride + c);
                UNROLLED for (int i = 0; i < count; i++) sum[g][i] = vec_fma(query, key[i], sum[g][i]);
            }
        }
        /* With fewer heads than lanes, a store spills into the next columns. Those are overwritten later. */
        UNROLLED for (int i = 0; i < count; i++) UNROLLED for (int g = 0; g < group; g++) vec_store(
            t.table + (j + i) * t.stride + (first + g) * t.heads + phase, vec_reduce(sum[g][i], t.heads));
    }
}

/* The keys come from far caches, so each tile prefetches those of the tile after the next. */
INLINE void head_dots_down(head_table_t t, const float *q, int q_stride, int first, int group) {
    int j = 0;
    for (; j + TILE_VECTORS <= t.count; j += TILE_VECTORS) {
        for (int i = j + 2 * TILE_VECTORS; i < min_int(j + 3 * TILE_VECTORS, t.count); i++)
            for (const float *line = t.rows[i]; line < key_at(t.rows[i], t.inner, t.halves); line += K_PAD)
                __builtin_prefetch(line);
        head_dots_of(t, q, q_stride, first, group, j, TILE_VECTORS);
    }
    for (; j < t.count; j++)
        head_dots_of(t, q, q_stride, first, group, j, 1);
}

INLINE void head_dots_with(head_table_t t, const float *q, int q_stride) {
    int first = 0;
    for (; first + TILE_ROWS <= t.group; first += TILE_ROWS)
        head_dots_down(t, q, q_stride, first, TILE_ROWS);
    for (; first + 2 <= t.group; first += 2)
        head_dots_down(t, q, q_stride, first, 2);
    if (first < t.group)
        head_dots_down(t, q, q_stride, first, 1);
}

/* table[j][g, h] = the dot product, over head h, of q[g] and rows[j] */
static void head_dots(head_table_t t, const float *q, int q_stride) {
    SPECIALISED(head_dots_with, t, q, q_stride);
}

INLINE void head_sums_of(head_table_t t, int offset, int column, int first, int group, int vectors,
                         float *out) {
    int period = max_int(t.heads, LANES);
    vec_t sum[TILE_ROWS][TILE_VECTORS] = {0};
    const float *weights = t.table + first * t.heads + column % period;
    for (int j = 0; j < t.count; j++, weights += t.stride) {
        vec_t value[TILE_VECTORS];
        UNROLLED for (int v = 0; v < vectors; v++) {
            value[v] = key_load(t.rows[j], offset + column + v * period, t.halves);
            __builtin_prefetch(key_at(t.rows[j], t.prefetch_offset + column + v * period, t.halves), 0, 2);
        }
        UNROLLED for (int g = 0; g < group; g++) {
            vec_t weight = vec_repeat(weights + g * t.heads, t.heads);
            UNROLLED for (int v = 0; v < vectors; v++) sum[g][v] = vec_fma(weight, value[v], sum[g][v]);
        }
    }
    UNROLLED for (int g = 0; g < group; g++) UNROLLED for (int v = 0; v < vectors; v++) {
        float *to = out + (first + g) * t.inner + column + v * period;
        vec_store(to, vec_load(to) + sum[g][v]);
    }
}

INLINE void head_sums_across(head_table_t t, int offset, int first, int group, float *out) {
    int period = max_int(t.heads, LANES);
    for (int phase = 0; phase < period; phase += LANES) {
        int column = phase;
        for (; column + (TILE_VECTORS - 1) * period < t.inner; column += TILE_VECTORS * period)
            head_sums_of(t, offset, column, first, group, TILE_VECTORS, out);
        for (; column < t.inner; column += period)
            head_sums_of(t, offset, column, first, group, 1, out);
    }
}

INLINE void head_sums_with(head_table_t t, int offset, float *out) {
    int first = 0;
    for (; first + TILE_ROWS <= t.group; first += TILE_ROWS)
        head_sums_across(t, offset, first, TILE_ROWS, out);
    for (; first + 2 <= t.group; first += 2)
        head_sums_across(t, offset, first, 2, out);
    if (first < t.group)
        head_sums_across(t, offset, first, 1, out);
}

/* Over head h, out[g] += the sum of table[j][g, h] * (rows[j] + offset). `out` is [group][inner]. */
static void head_sums(head_table_t t, int offset, float *out) {
    SPECIALISED(head_sums_with, t, offset, out);
}

/* Takes the softmax of each of the table's columns, in place. */
static void head_softmax(head_table_t t) {
    for (float *column = t.table; column < t.table + t.group * t.heads; column += LANES) {
        float *end = column + t.count * t.stride;
        vec_t max_score = vec_load(column), total = {0};
        for (float *score = column; score < end; score += t.stride)
            max_score = vec_max(max_score, vec_load(score));
        for (float *score = column; score < end; score += t.stride) {
            vec_t weight = vec_exp(vec_load(score) - max_score);
            total += weight;
            vec_store(score, weight);
        }
        vec_t inverse_total = 1 / total;
        for (float *score = column; score < end; score += t.stride)
            vec_store(score, vec_load(score) * inverse_total);
    }
}

#endif
