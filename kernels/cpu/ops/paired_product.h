/* Float32 matrix products for processors whose adders are separate from their multipliers, as AMD's are. A
 * plain product leaves those adders idle. Winograd's identity (1968) trades a multiplication for them:
 *
 *     x0 w0 + x1 w1 = (x0 + w1) (x1 + w0) - x0 x1 - w0 w1
 *
 * The sum of x0 x1 is made once for each row, and that of w0 w1 once for each column, at load. Only some of
 * the terms are paired in this way, so that neither the adders nor the multipliers hold the other up.
 *
 * The identity is accurate only if x and w are of one size. So each row and column is first scaled, by a
 * power of two, to a mean square near 1. The error is then about that of a plain product, and a row's result
 * does not depend on the rows beside it. pack.h has the matrices' layout. */
#ifndef TRAJD_KERNELS_CPU_OPS_PAIRED_PRODUCT_H
#define TRAJD_KERNELS_CPU_OPS_PAIRED_PRODUCT_H

#include "kernels/cpu/ops/integer_product.h"

#if SET_HAS_PAIRS

enum { MOST_PAIRED_ROWS = 8, MOST_PAIRED_VECTORS = 4, SCALED_TOGETHER = 4 };

/* It is a constant wherever it is passed. */
typedef struct {
    int pairs, rows, vectors;
} paired_tiling_t;

/* One panel of a product whose rows have been scaled. */
typedef struct {
    packed_product_t product; /* `start` and `out` begin at the panel's first column */
    const float *a;           /* [tiles][depth / K_PAD][the tiling's rows][K_PAD] */
    const float *row_scales, *row_sums;
    const float *b;
    int depth;
} paired_panel_t;

typedef vec_t paired_sums_t[MOST_PAIRED_ROWS][MOST_PAIRED_VECTORS];
typedef float eight_t __attribute__((vector_size(8 * sizeof(float)), aligned(4), may_alias));

/* Copies `rows` rows from `first` on into their tile, scaled, and notes their scales and their sums of pairs.
 * Several rows go together because each is one long chain of dependent steps. */
INLINE void scale_rows(k_worker *worker, paired_tiling_t tiling, const float *x, int depth, int first,
                       int rows) {
    _Static_assert((int)LANES == (int)K_PAD, "a vector holds the terms that pair with each other");
    vec_t squares[SCALED_TOGETHER] = {0};
    eight_t pairs[SCALED_TOGETHER] = {0};
    x += first * depth;
    for (int k = 0; k < depth; k += K_PAD)
        UNROLLED for (int r = 0; r < rows; r++) {
            const float *terms = x + r * depth + k;
            squares[r] = vec_fma(vec_load(terms), vec_load(terms), squares[r]);
            pairs[r] += *(const eight_t *)terms * *(const eight_t *)(terms + tiling.pairs);
        }
    float inverses[SCALED_TOGETHER];
    UNROLLED for (int r = 0; r < rows; r++) {
        float mean_square = vec_reduce(squares[r], 1)[0] * (1.0F / (float)depth), sum = pairs[r][0];
        UNROLLED for (int k = 1; k < tiling.pairs; k++) sum += pairs[r][k];
        inverses[r] = cpu_inverse_root(mean_square);
        worker->row_scales[first + r] = mean_square == 0 ? 0 : 1 / inverses[r];
        worker->row_sums[first + r] = sum * inverses[r] * inverses[r];
    }
    int place = first % tiling.rows;
    float *to = worker->scaled + (first - place) * depth + place * K_PAD;
    for (int k = 0; k < depth; k += K_PAD, to += tiling.rows * K_PAD)
        UNROLLED for (int r = 0; r < rows; r++)
            vec_store(to + r * K_PAD, vec_load(x + r * depth + k) * inverses[r]);
}

INLINE void finish_paired_tile(const paired_panel_t *p, int row, paired_sums_t sum, int rows, int vectors) {
    const packed_product_t to = p->product;
    const float *row_scales = p->row_scales, *row_sums = p->row_sums, *column_scales = p->b;
    UNROLLED for (int r = 0; r < rows; r++) UNROLLED for (int v = 0; v < vectors; v++) sum[r][v] =
        vec_fma((sum[r][v] - row_sums[row + r]) * row_scales[row + r], vec_load(column_scales + v * LANES),
                vec_load(to.start + (row + r) * to.start_stride + v * LANES));
    if (to.relu) {
        UNROLLED for (int r = 0; r < rows; r++) UNROLLED for (int v = 0; v < vectors; v++) sum[r][v] =
            vec_relu(sum[r][v]);
    }
    UNROLLED for (int r = 0; r < rows; r++) UNROLLED for (int v = 0; v < vectors; v++)
        vec_store(to.out + (row + r) * to.out_stride + v * LANES, sum[r][v]);
}

/* Adds term k. */
INLINE void add_single(paired_sums_t sum, const float *a, const float *b, int k, int rows, int vectors) {
    vec_t w[MOST_PAIRED_VECTORS];
    UNROLLED for (int v = 0; v < vectors; v++) w[v] = vec_load(b + (k * vectors + v) * LANES);
    UNROLLED for (int r = 0; r < rows; r++) UNROLLED for (int v = 0; v < vectors; v++) sum[r][v] =
        vec_add_product(sum[r][v], vec_splat(a[r * K_PAD + k]), w[v]);
}

/* Adds terms k0 and k1. */
INLINE void add_pair(paired_sums_t sum, const float *a, const float *b, int k0, int k1, int rows,
                     int vectors) {
    vec_t w0[MOST_PAIRED_VECTORS], w1[MOST_PAIRED_VECTORS];
    UNROLLED for (int v = 0; v < vectors; v++) {
        w0[v] = vec_load(b + (k0 * vectors + v) * LANES);
        w1[v] = vec_load(b + (k1 * vectors + v) * LANES);
    }
    UNROLLED for (int r = 0; r < rows; r++) {
        vec_t x0 = vec_splat(a[r * K_PAD + k0]), x1 = vec_splat(a[r * K_PAD + k1]);
        UNROLLED for (int v = 0; v < vectors; v++) sum[r][v] = vec_add_pair(sum[r][v], x0, w1[v], x1, w0[v]);
    }
}

/* The weights do not fit in the caches, so the tiles prefetch the next panel, `lines` cache lines for each
 * pair. */
INLINE void paired_tile(const paired_panel_t *p, paired_tiling_t tiling, int row, int rows, int vectors,
                        const char **prefetch, int lines) {
    const float *a = p->a + row * p->depth, *b = p->b + CPU_PANEL_HEAD_ROWS * vectors * LANES;
    const char *ahead = *prefetch;
    int pairs = tiling.pairs, singles = K_PAD / pairs - 2; /* after each pair; one more term is left over */
    paired_sums_t sum;
    UNROLLED for (int r = 0; r < rows; r++) UNROLLED for (int v = 0; v < vectors; v++) sum[r][v] =
        vec_load(p->b + (vectors + v) * LANES);
    for (int left = p->depth; left > 0;
         left -= K_PAD, a += tiling.rows * K_PAD, b += K_PAD * vectors * LANES) {
        UNROLLED for (int k = 0; k < pairs; k++) {
            UNROLLED for (int line = 0; line < lines; line++, ahead += CACHE_LINE)
                __builtin_prefetch(ahead, 0, 2);
            add_pair(sum, a, b, k, k + pairs, rows, vectors);
            UNROLLED for (int i = 0; i < singles; i++)
                add_single(sum, a, b, 2 * pairs + k * singles + i, rows, vectors);
        }
        add_single(sum, a, b, K_PAD - 1, rows, vectors);
    }
    *prefetch = ahead;
    finish_paired_tile(p, row, sum, rows, vectors);
}

INLINE void paired_panel_of(const paired_panel_t *p, paired_tiling_t tiling, int vectors) {
    int rows = p->product.rows, row = 0;
    const char *prefetch = (const char *)(p->b + (CPU_PANEL_HEAD_ROWS + p->depth) * vectors * LANES);
    /* A narrow panel is a matrix's last, and too rare to be worth much code. */
    if (vectors < tiling.vectors) {
        for (; row + tiling.rows <= rows; row += tiling.rows)
            paired_tile(p, tiling, row, tiling.rows, vectors, &prefetch, 1);
        for (paired_panel_t rest = *p; row < rows; row++, rest.a += K_PAD - p->depth)
            paired_tile(&rest, tiling, row, 1, vectors, &prefetch, 1);
        return;
    }
    /* Few tiles must each prefetch more. The amounts are constants, since a loop there slows the tile. */
    int least_lines = vectors / 2, most_lines = 3 * least_lines;
    if (rows >= 48)
        for (; row + tiling.rows <= rows; row += tiling.rows)
            paired_tile(p, tiling, row, tiling.rows, vectors, &prefetch, least_lines);
    for (; row + tiling.rows <= rows; row += tiling.rows)
        paired_tile(p, tiling, row, tiling.rows, vectors, &prefetch, most_lines);
    UNROLLED for (int rest = 1; rest < tiling.rows; rest++) if (row + rest == rows)
        paired_tile(p, tiling, row, rest, vectors, &prefetch, most_lines);
}

INLINE void multiply_in_pairs(k_worker *worker, const k_matrix *matrix, const packed_product_t *product,
                              int pairs) {
    int columns = cpu_paired_columns(pairs), depth = matrix->in, row = 0;
    paired_tiling_t tiling = {pairs, 16 * LANES / columns, columns / LANES}; /* 16 sums stay in registers */
    for (; row + SCALED_TOGETHER <= product->rows; row += SCALED_TOGETHER)
        scale_rows(worker, tiling, product->x, depth, row, SCALED_TOGETHER);
    for (; row < product->rows; row++)
        scale_rows(worker, tiling, product->x, depth, row, 1);
    paired_panel_t p = {*product, worker->scaled, worker->row_scales, worker->row_sums, .depth = depth};
    for (int first = 0; first < matrix->out; first += columns) {
        p.product.start = product->start + first;
        p.product.out = product->out + first;
        p.b = (const float *)matrix->data + first * (CPU_PANEL_HEAD_ROWS + depth);
        UNROLLED for (int vectors = 1; vectors <= tiling.vectors; vectors++) {
            if (min_int(columns, matrix->out - first) == vectors * LANES)
                paired_panel_of(&p, tiling, vectors);
        }
    }
}

__attribute__((noinline)) static void multiply_in_few_pairs(k_worker *worker, const k_matrix *matrix,
                                                            const packed_product_t *product) {
    multiply_in_pairs(worker, matrix, product, CPU_FEW_PAIRS);
}

__attribute__((noinline)) static void multiply_in_many_pairs(k_worker *worker, const k_matrix *matrix,
                                                             const packed_product_t *product) {
    multiply_in_pairs(worker, matrix, product, CPU_MANY_PAIRS);
}

#endif

/* Returns false, having done nothing, if the matrix is not packed for pairs. `start` must not be NULL. */
INLINE bool multiply_pairs(k_worker *worker, const k_matrix *matrix, packed_product_t product) {
    int pairs = worker->packing.pairs;
#if SET_HAS_PAIRS
    if (pairs > 0)
        (pairs == CPU_FEW_PAIRS ? multiply_in_few_pairs : multiply_in_many_pairs)(worker, matrix, &product);
#endif
    (void)matrix, (void)product;
    return pairs > 0;
}

#endif
