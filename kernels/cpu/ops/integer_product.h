/* Matrix products of 8-bit and 16-bit integers. Each row of x gets a scale of its own and the sums are exact,
 * so a row's result does not depend on the rows beside it. pack.h has the matrices' layout. */
#ifndef TRAJD_KERNELS_CPU_OPS_INTEGER_PRODUCT_H
#define TRAJD_KERNELS_CPU_OPS_INTEGER_PRODUCT_H

#include "kernels/cpu/ops/activations.h"

enum { INTEGER_PANEL = TILE_VECTORS * LANES, INTEGER_TILE_ROWS = 6 };

/* out = start + x matrix, then ReLU on request. Strides count floats. */
typedef struct {
    const float *x; /* [rows][in] */
    int rows;
    const float *start; /* NULL for zero */
    ptrdiff_t start_stride;
    bool relu;
    float *out;
    ptrdiff_t out_stride;
} integer_product_t;

/* One panel of a product whose rows have been quantised. A word is 32 bits: two or four integers along the
 * depth. */
typedef struct {
    integer_product_t product; /* its `start` and `out` begin at the panel's first column */
    const float *a, *b;        /* [rows][words], and the packed panel */
    int words;
    const float *row_scales;
} integer_panel_t;

#if SET_HAS_BYTES

/* ---- Quantising ---- */

/* Two sums are kept, because one would wait for itself. */
INLINE float row_length(const float *x, int depth) {
    vec_t even = {0}, odd = {0};
    int i = 0;
    for (; i + 2 * LANES <= depth; i += 2 * LANES) {
        even = vec_fma(vec_load(x + i), vec_load(x + i), even);
        odd = vec_fma(vec_load(x + i + LANES), vec_load(x + i + LANES), odd);
    }
    if (i < depth)
        even = vec_fma(vec_load(x + i), vec_load(x + i), even);
    return sqrtf(vec_reduce(even + odd, 1)[0] + 1e-30F);
}

/* Magnitudes order as their bits do, with NaN above all. So a NaN reaches the row's scale, and its result. */
INLINE float row_magnitude(const float *x, int depth) {
    ivec_t largest = {0};
    for (int i = 0; i < depth; i += LANES)
        largest = ivec_max(largest, (ivec_t)vec_load(x + i) & INT32_MAX);
    int32_t bits = ivec_largest(largest);
    float magnitude;
    memcpy(&magnitude, &bits, sizeof magnitude);
    return magnitude + 1e-30F;
}

/* The scales come first, in a loop of their own, so that the processor overlaps the rows' reductions. */
INLINE void quantise_rows(k_worker *worker, const float *x, int rows, int depth, int bits) {
    float *scales = worker->row_scales;
    char *to = worker->quantised;
    for (int row = 0; row < rows; row++)
        scales[row] = bits == 8 ? row_magnitude(x + row * depth, depth) * (1.0F / INT8_MAX)
                                : row_length(x + row * depth, depth) * (1 / CPU_ROW_LENGTH);
    for (int row = 0; row < rows; row++) {
        vec_t inverse = vec_splat(1 / scales[row]);
        for (int i = 0; i < depth; i += K_PAD, x += K_PAD, to += K_PAD * bits / 8)
#if SET_HAS_SHORTS
            (bits == 8 ? store_bytes : store_shorts)(to, x, inverse);
#else
            store_bytes(to, x, inverse);
#endif
    }
}

/* ---- Multiplying ---- */

INLINE void finish_integer_tile(const integer_panel_t *p, int row, vec_t sum[INTEGER_TILE_ROWS][TILE_VECTORS],
                                int rows, int vectors) {
    static const float zeros[INTEGER_PANEL];
    const integer_product_t product = p->product;
    const float *start = product.start ? product.start + row * product.start_stride : zeros;
    ptrdiff_t start_stride = product.start ? product.start_stride : 0;
    float *out = product.out + row * product.out_stride;
    UNROLLED for (int r = 0; r < rows; r++, start += start_stride) {
        UNROLLED for (int v = 0; v < vectors; v++) sum[r][v] =
            vec_fma(__builtin_convertvector((ivec_t)sum[r][v], vec_t) * p->row_scales[row + r],
                    vec_load(p->b + v * LANES), vec_load(start + v * LANES));
    }
    if (product.relu) {
        UNROLLED for (int r = 0; r < rows; r++) UNROLLED for (int v = 0; v < vectors; v++) sum[r][v] =
            vec_relu(sum[r][v]);
    }
    UNROLLED for (int r = 0; r < rows; r++, out += product.out_stride) {
        UNROLLED for (int v = 0; v < vectors; v++) vec_store(out + v * LANES, sum[r][v]);
    }
}

INLINE vec_t add_dots(vec_t sum, const float *a, const vec_t b[BYTE_WORDS], int bits) {
#if SET_HAS_SHORTS
    if (bits == 16)
        return vec_dot_shorts(sum, a, b[0]);
#endif
    (void)bits;
    return vec_dot_bytes(sum, a, b);
}

/* The weights do not fit in the caches. So while it works, a tile prefetches its share of the next panel:
 * `prefetch_bytes` for each word of the depth. */
INLINE void integer_tile(const integer_panel_t *p, int row, int rows, int vectors, int bits,
                         const char **prefetch, ptrdiff_t prefetch_bytes) {
    int step = bits == 8 ? BYTE_WORDS : 1;
    vec_t sum[INTEGER_TILE_ROWS][TILE_VECTORS] = {0};
    if (bits == 8) {
        UNROLLED for (int r = 0; r < rows; r++) UNROLLED for (int v = 0; v < vectors; v++) sum[r][v] =
            vec_load(p->b + (vectors + v) * LANES);
    }
    ptrdiff_t words = p->words;
    const float *a = p->a + row * words, *b = p->b + CPU_PANEL_HEAD_ROWS * vectors * LANES;
    const char *ahead = *prefetch;
    for (const float *end = a + words; a < end; a += step, b += step * vectors * LANES) {
        __builtin_prefetch(ahead, 0, 2);
        if (LANES > 8)
            __builtin_prefetch(ahead + 64, 0, 2);
        ahead += step * prefetch_bytes;
        vec_t weights[TILE_VECTORS][BYTE_WORDS];
        UNROLLED for (int i = 0; i < step; i++) UNROLLED for (int v = 0; v < vectors; v++) weights[v][i] =
            vec_load(b + (i * vectors + v) * LANES);
        UNROLLED for (int r = 0; r < rows; r++) UNROLLED for (int v = 0; v < vectors; v++) sum[r][v] =
            add_dots(sum[r][v], a + r * words, weights[v], bits);
    }
    *prefetch = ahead;
    finish_integer_tile(p, row, sum, rows, vectors);
}

INLINE void integer_panel_of(const integer_panel_t *p, int vectors, int bits) {
    int tile_rows = bits == 8 ? BYTE_TILE_ROWS : INTEGER_TILE_ROWS, rows = p->product.rows, row = 0;
    const char *prefetch = (const char *)(p->b + (CPU_PANEL_HEAD_ROWS + p->words) * vectors * LANES);
    ptrdiff_t share = divide_up(INTEGER_PANEL * (int)sizeof(float), max_int(divide_up(rows, tile_rows), 2));
    for (; row + tile_rows <= rows; row += tile_rows)
        integer_tile(p, row, tile_rows, vectors, bits, &prefetch, share);
    for (; tile_rows > 3 && row + 3 <= rows; row += 3)
        integer_tile(p, row, 3, vectors, bits, &prefetch, share);
    for (; row < rows; row++)
        integer_tile(p, row, 1, vectors, bits, &prefetch, share);
}

INLINE void multiply_in(k_worker *worker, const k_matrix *matrix, const integer_product_t *product,
                        int bits) {
    quantise_rows(worker, product->x, product->rows, matrix->in, bits);
    integer_panel_t p = {.product = *product,
                         .a = worker->quantised,
                         .words = matrix->in * bits / 32,
                         .row_scales = worker->row_scales};
    for (int first = 0; first < matrix->out; first += INTEGER_PANEL) {
        p.product.start = product->start ? product->start + first : NULL;
        p.product.out = product->out + first;
        p.b = (const float *)matrix->data + first * cpu_column_words(matrix, &worker->packing, bits);
        int columns = min_int(INTEGER_PANEL, matrix->out - first);
        UNROLLED for (int vectors = K_PAD / LANES; vectors <= TILE_VECTORS; vectors += K_PAD / LANES) {
            if (columns == vectors * LANES)
                integer_panel_of(&p, vectors, bits);
        }
    }
}

__attribute__((noinline)) static void multiply_bytes(k_worker *worker, const k_matrix *matrix,
                                                     const integer_product_t *product) {
    multiply_in(worker, matrix, product, 8);
}

__attribute__((noinline)) static void multiply_shorts(k_worker *worker, const k_matrix *matrix,
                                                      const integer_product_t *product) {
    if (SET_HAS_SHORTS)
        multiply_in(worker, matrix, product, 16);
}

#endif

/* Returns false, having done nothing, if the matrix is packed as floats. */
INLINE bool multiply_integers(k_worker *worker, const k_matrix *matrix, integer_product_t product) {
    int bits = worker->owner->product_bits[matrix->precision];
#if SET_HAS_BYTES
    if (bits < 32)
        (bits == 8 ? multiply_bytes : multiply_shorts)(worker, matrix, &product);
#endif
    (void)product;
    return bits < 32;
}

#endif
