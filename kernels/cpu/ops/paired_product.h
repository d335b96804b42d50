/* Float32 matrix products for processors whose adders are separate from their multipliers, as AMD's are. A
 * plain product leaves those adders idle. Winograd's identity (1968) trades a multiplication for them:
 *
 *     x0 w0 + x1 w1 = (x0 + w1) (x1 + w0) - x0 x1 - w0 w1
 *
 * The sum of x0 x1 is made once for each row, and that of w0 w1 once for each column, at load. Ten of every
 * sixteen terms are paired in this way, which gives the adders and the multipliers about equal work.
 *
 * The identity is accurate only if x and w are of one size. So each row and column is first scaled, by a
 * power of two, to a mean square near 1. The error is then about that of a plain product, and a row's result
 * does not depend on the rows beside it. pack.h has the matrices' layout. */
#ifndef TRAJD_KERNELS_CPU_OPS_PAIRED_PRODUCT_H
#define TRAJD_KERNELS_CPU_OPS_PAIRED_PRODUCT_H

#include "kernels/cpu/ops/integer_product.h"

enum { PAIRED_VECTORS = 2, PAIRED_PANEL = PAIRED_VECTORS * LANES, SCALED_TOGETHER = 4, CACHE_LINE = 64 };

#if SET_HAS_PAIRS

/* One panel of a product whose rows have been scaled. */
typedef struct {
    integer_product_t product; /* `start` and `out` begin at the panel's first column */
    const float *a;            /* [tiles][depth / K_PAD][PAIRED_TILE_ROWS][K_PAD] */
    const float *row_scales, *row_sums;
    const float *b;
    int depth;
} paired_panel_t;

typedef float eight_t __attribute__((vector_size(8 * sizeof(float)), aligned(4), may_alias));

/* Copies `rows` rows from `first` on into their tile, scaled, and notes their scales and their sums of pairs.
 * Several rows go together because each is one long chain of dependent steps. */
INLINE void scale_rows(k_worker *worker, const float *x, int depth, int first, int rows) {
    _Static_assert(CPU_PAIRS == 5, "the pairs are the first five lanes of `pairs`");
    vec_t squares[SCALED_TOGETHER] = {0};
    eight_t pairs[SCALED_TOGETHER] = {0};
    x += first * depth;
    for (int k = 0; k < depth; k += K_PAD)
        UNROLLED for (int r = 0; r < rows; r++) {
            const float *terms = x + r * depth + k;
            UNROLLED for (int c = 0; c < K_PAD; c += LANES) squares[r] =
                vec_fma(vec_load(terms + c), vec_load(terms + c), squares[r]);
            pairs[r] += *(const eight_t *)terms * *(const eight_t *)(terms + CPU_PAIRS);
        }
    float inverses[SCALED_TOGETHER];
    UNROLLED for (int r = 0; r < rows; r++) {
        float mean_square = vec_reduce(squares[r], 1)[0] * (1.0F / (float)depth);
        float sum = (pairs[r][0] + pairs[r][1]) + (pairs[r][2] + pairs[r][3]) + pairs[r][4];
        inverses[r] = cpu_inverse_root(mean_square);
        worker->row_scales[first + r] = mean_square == 0 ? 0 : 1 / inverses[r];
        worker->row_sums[first + r] = sum * inverses[r] * inverses[r];
    }
    int place = first % PAIRED_TILE_ROWS;
    float *to = worker->scaled + (first - place) * depth + place * K_PAD;
    for (int k = 0; k < depth; k += K_PAD, to += PAIRED_TILE_ROWS * K_PAD)
        UNROLLED for (int r = 0; r < rows; r++) UNROLLED for (int c = 0; c < K_PAD; c += LANES)
            vec_store(to + r * K_PAD + c, vec_load(x + r * depth + k + c) * inverses[r]);
}

INLINE void finish_paired_tile(const paired_panel_t *p, int row, vec_t sum[PAIRED_TILE_ROWS][PAIRED_VECTORS],
                               int rows, int vectors) {
    const integer_product_t to = p->product;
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
INLINE void add_single(vec_t sum[PAIRED_TILE_ROWS][PAIRED_VECTORS], const float *a, const float *b, int k,
                       int rows, int vectors) {
    vec_t w[PAIRED_VECTORS];
    UNROLLED for (int v = 0; v < vectors; v++) w[v] = vec_load(b + (k * vectors + v) * LANES);
    UNROLLED for (int r = 0; r < rows; r++) UNROLLED for (int v = 0; v < vectors; v++) sum[r][v] =
        vec_add_product(sum[r][v], vec_splat(a[r * K_PAD + k]), w[v]);
}

/* Adds terms k and k + CPU_PAIRS. */
INLINE void add_pair(vec_t sum[PAIRED_TILE_ROWS][PAIRED_VECTORS], const float *a, const float *b, int k,
                     int rows, int vectors) {
    vec_t w0[PAIRED_VECTORS], w1[PAIRED_VECTORS];
    UNROLLED for (int v = 0; v < vectors; v++) {
        w0[v] = vec_load(b + (k * vectors + v) * LANES);
        w1[v] = vec_load(b + ((k + CPU_PAIRS) * vectors + v) * LANES);
    }
    UNROLLED for (int r = 0; r < rows; r++) {
        vec_t x0 = vec_splat(a[r * K_PAD + k]), x1 = vec_splat(a[r * K_PAD + k + CPU_PAIRS]);
        UNROLLED for (int v = 0; v < vectors; v++) sum[r][v] = vec_add_pair(sum[r][v], x0, w1[v], x1, w0[v]);
    }
}

/* The weights do not fit in the caches, so the tiles prefetch the next panel, `lines` cache lines for each
 * pair. */
INLINE void paired_tile(const paired_panel_t *p, int row, int rows, int vectors, const char **prefetch,
                        int lines) {
    const float *a = p->a + row * p->depth, *b = p->b + CPU_PANEL_HEAD_ROWS * vectors * LANES;
    const char *ahead = *prefetch;
    vec_t sum[PAIRED_TILE_ROWS][PAIRED_VECTORS];
    UNROLLED for (int r = 0; r < rows; r++) UNROLLED for (int v = 0; v < vectors; v++) sum[r][v] =
        vec_load(p->b + (vectors + v) * LANES);
    for (int left = p->depth; left > 0;
         left -= K_PAD, a += PAIRED_TILE_ROWS * K_PAD, b += K_PAD * vectors * LANES) {
        UNROLLED for (int k = 0; k < CPU_PAIRS; k++) {
            UNROLLED for (int line = 0; line < lines; line++, ahead += CACHE_LINE)
                __builtin_prefetch(ahead, 0, 2);
            add_pair(sum, a, b, k, rows, vectors);
            add_single(sum, a, b, 2 * CPU_PAIRS + k, rows, vectors);
        }
        add_single(sum, a, b, K_PAD - 1, rows, vectors);
    }
    *prefetch = ahead;
    finish_paired_tile(p, row, sum, rows, vectors);
}

INLINE void paired_panel_of(const paired_panel_t *p, int vectors) {
    enum { MOST_LINES = LANES > 8 ? 3 : 2 };
    int rows = p->product.rows, row = 0;
    const char *prefetch = (const char *)(p->b + (CPU_PANEL_HEAD_ROWS + p->depth) * vectors * LANES);
    /* Few tiles must each prefetch more. The amounts are constants, since a loop there slows the tile. */
    if (rows >= 6 * PAIRED_TILE_ROWS)
        for (; row + PAIRED_TILE_ROWS <= rows; row += PAIRED_TILE_ROWS)
            paired_tile(p, row, PAIRED_TILE_ROWS, vectors, &prefetch, 1);
    for (; row + PAIRED_TILE_ROWS <= rows; row += PAIRED_TILE_ROWS)
        paired_tile(p, row, PAIRED_TILE_ROWS, vectors, &prefetch, MOST_LINES);
    UNROLLED for (int rest = 1; rest < PAIRED_TILE_ROWS; rest++) if (row + rest == rows)
        paired_tile(p, row, rest, vectors, &prefetch, MOST_LINES);
}

__attribute__((noinline)) static void multiply_in_pairs(k_worker *worker, const k_matrix *matrix,
                                                        const integer_product_t *product) {
    int depth = matrix->in, row = 0;
    for (; row + SCALED_TOGETHER <= product->rows; row += SCALED_TOGETHER)
        scale_rows(worker, product->x, depth, row, SCALED_TOGETHER);
    for (; row < product->rows; row++)
        scale_rows(worker, product->x, depth, row, 1);
    paired_panel_t p = {*product, worker->scaled, worker->row_scales, worker->row_sums, .depth = depth};
    for (int first = 0; first < matrix->out; first += PAIRED_PANEL) {
        p.product.start = product->start + first;
        p.product.out = product->out + first;
        p.b = (const float *)matrix->data + first * (CPU_PANEL_HEAD_ROWS + depth);
        if ((int)LANES < K_PAD || first + PAIRED_PANEL <= matrix->out)
            paired_panel_of(&p, PAIRED_VECTORS);
        else
            paired_panel_of(&p, 1);
    }
}

#endif

/* Returns false, having done nothing, if the matrix is not packed for pairs. `start` must not be NULL. */
INLINE bool multiply_pairs(k_worker *worker, const k_matrix *matrix, integer_product_t product) {
#if SET_HAS_PAIRS
    if (worker->packing.has_pairs)
        multiply_in_pairs(worker, matrix, &product);
#endif
    (void)matrix, (void)product;
    return worker->packing.has_pairs;
}

#endif
