/* Matrix products. A tile of TILE_ROWS by TILE_VECTORS sums stays in registers along the whole depth. */
#ifndef TRAJD_KERNELS_CPU_OPS_PRODUCT_H
#define TRAJD_KERNELS_CPU_OPS_PRODUCT_H

#include "kernels/cpu/ops/paired_product.h"
#include "kernels/cpu/ops/sparse_product.h"

enum { TILE_ROWS = 6, PANEL_COLUMNS = TILE_VECTORS * LANES };

/* out = start + a b, then ReLU on request. Strides count floats. */
typedef struct {
    const float *a, *b;
    ptrdiff_t a_row_stride, a_depth_stride, b_stride;
    int rows, depth;
    const float *start; /* NULL for zero */
    ptrdiff_t start_stride;
    bool relu;
    float *out;
    ptrdiff_t out_stride;
    const char *prefetch; /* the panel after `b`, or NULL */
} product_t;

INLINE void finish_tile(const product_t *p, int row, vec_t sum[TILE_ROWS][TILE_VECTORS], int rows,
                        int vectors) {
    const float *start = p->start;
    float *out = p->out + row * p->out_stride;
    ptrdiff_t start_stride = p->start_stride, out_stride = p->out_stride;
    if (start) {
        UNROLLED for (int r = 0; r < rows; r++) UNROLLED for (int v = 0; v < vectors; v++) sum[r][v] +=
            vec_load(start + (row + r) * start_stride + v * LANES);
    }
    if (p->relu) {
        UNROLLED for (int r = 0; r < rows; r++) UNROLLED for (int v = 0; v < vectors; v++) sum[r][v] =
            vec_relu(sum[r][v]);
    }
    UNROLLED for (int r = 0; r < rows; r++) UNROLLED for (int v = 0; v < vectors; v++)
        vec_store(out + r * out_stride + v * LANES, sum[r][v]);
}

INLINE void tile(const product_t *p, int row, int rows, int vectors) {
    vec_t sum[TILE_ROWS][TILE_VECTORS] = {0};
    const float *a = p->a + row * p->a_row_stride, *b = p->b;
    ptrdiff_t a_row_stride = p->a_row_stride, a_depth_stride = p->a_depth_stride, b_stride = p->b_stride;
    /* The weights do not fit in the caches, so each of a panel's first tiles prefetches a part of the next
     * panel. Without packed weights it is `a` that comes from afar, so a tile prefetches the next rows. */
    int parts = max_int(PANEL_COLUMNS * (int)sizeof(float) / CACHE_LINE, 1);
    const char *prefetch = p->prefetch ? p->prefetch + row / TILE_ROWS % parts * p->depth * CACHE_LINE
                                       : (const char *)(a + rows * a_row_stride);
    for (int k = p->depth; k > 0; k--, a += a_depth_stride, b += b_stride, prefetch += CACHE_LINE) {
        __builtin_prefetch(prefetch, 0, 2);
        vec_t weights[TILE_VECTORS];
        UNROLLED for (int v = 0; v < vectors; v++) weights[v] = vec_load(b + v * LANES);
        UNROLLED for (int r = 0; r < rows; r++) UNROLLED for (int v = 0; v < vectors; v++) sum[r][v] =
            vec_fma(vec_splat(a[r * a_row_stride]), weights[v], sum[r][v]);
    }
    finish_tile(p, row, sum, rows, vectors);
}

INLINE void panel_of(const product_t *p, int vectors) {
    int row = 0;
    for (; row + TILE_ROWS <= p->rows; row += TILE_ROWS)
        tile(p, row, TILE_ROWS, vectors);
    for (; row + 3 <= p->rows; row += 3)
        tile(p, row, 3, vectors);
    if (row + 2 == p->rows)
        tile(p, row, 2, vectors);
    else if (row < p->rows)
        tile(p, row, 1, vectors);
}

/* Multiplies one panel. `columns` is at most PANEL_COLUMNS, and a multiple of LANES. */
static void panel(const product_t *p, int columns) {
    UNROLLED for (int vectors = 1; vectors <= TILE_VECTORS; vectors++) if (columns == vectors * LANES)
        panel_of(p, vectors);
}

static void next_panel(product_t *p) {
    p->out += PANEL_COLUMNS;
    if (p->start)
        p->start += PANEL_COLUMNS;
}

/* Multiplies by a matrix `b` that is row-major, not packed. */
static void multiply_plain(product_t p, int columns) {
    for (; columns > 0; columns -= PANEL_COLUMNS, p.b += PANEL_COLUMNS, next_panel(&p))
        panel(&p, min_int(columns, PANEL_COLUMNS));
}

/* Multiplies p.a, [rows][in], by a packed matrix. */
static void multiply(k_worker *worker, const k_matrix *matrix, product_t p) {
    packed_product_t packed = {p.a, p.rows, p.start, p.start_stride, p.relu, p.out, p.out_stride};
    if (multiply_integers(worker, matrix, packed))
        return;
    if (matrix->follows_relu) {
        multiply_sparse(worker, matrix, &packed);
        return;
    }
    if (multiply_pairs(worker, matrix, packed))
        return;
    p.a_row_stride = p.depth = matrix->in;
    p.a_depth_stride = 1;
    p.b = matrix->data;
    for (int columns = matrix->out; columns > 0; columns -= PANEL_COLUMNS, next_panel(&p)) {
        p.b_stride = min_int(columns, PANEL_COLUMNS);
        const float *next = p.b + p.depth * p.b_stride;
        p.prefetch = (const char *)next;
        panel(&p, (int)p.b_stride);
        p.b = next;
    }
}

/* out = x matrix + bias */
static void linear(k_worker *worker, const k_matrix *matrix, const float *x, int rows, float *out,
                   int out_stride) {
    multiply(worker, matrix,
             (product_t){.a = x, .rows = rows, .start = matrix->bias, .out = out, .out_stride = out_stride});
}

/* out += x matrix */
static void linear_add(k_worker *worker, const k_matrix *matrix, const float *x, int rows, float *out,
                       int stride) {
    multiply(
        worker, matrix,
        (product_t){
            .a = x, .rows = rows, .start = out, .start_stride = stride, .out = out, .out_stride = stride});
}

#endif
