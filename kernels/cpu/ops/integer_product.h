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
} packed_product_t;

/* One panel of a product whose rows have been quantised. A word is 32 bits: two or four integers along the
 * depth. */
typedef struct {
    packed_product_t product; /* its `start` and `out` begin at the panel's first column */
    const float *a, *b;       /* [rows][words], and the packed panel */
    int words;
    const float *row_scales;
    const int32_t *row_pairs; /* sum_short_pairs of each row, or NULL to multiply without pairs */
} integer_panel_t;

#if SET_HAS_BYTES

/* ---- Quantising ---- */

/* Rows are quantised this many at a time, because each is one long chain of dependent steps. */
enum { QUANTISED_TOGETHER = 4 };

/* Magnitudes order as their bits do, with NaN above all. So a NaN reaches the row's scale, and its result. */
INLINE float row_scale(ivec_t magnitudes, vec_t squares, int bits) {
    int32_t largest_bits = ivec_largest(magnitudes);
    float largest;
    memcpy(&largest, &largest_bits, sizeof largest);
    float by_largest = (largest + 1e-30F) * (bits == 8 ? 1.0F / INT8_MAX : 1 / CPU_ROW_LARGEST);
    if (bits == 8)
        return by_largest;
    float by_length = sqrtf(vec_reduce(squares, 1)[0]) * (1 / CPU_ROW_LENGTH);
    return by_length > by_largest ? by_length : by_largest;
}

INLINE void measure_rows(const float *x, int rows, int depth, int bits, float *scales) {
    ivec_t magnitudes[QUANTISED_TOGETHER] = {0};
    vec_t squares[QUANTISED_TOGETHER] = {0};
    for (int i = 0; i < depth; i += LANES)
        UNROLLED for (int r = 0; r < rows; r++) {
            vec_t terms = vec_load(x + r * depth + i);
            magnitudes[r] = ivec_max(magnitudes[r], (ivec_t)terms & INT32_MAX);
            squares[r] = vec_fma(terms, terms, squares[r]);
        }
    UNROLLED for (int r = 0; r < rows; r++) scales[r] = row_scale(magnitudes[r], squares[r], bits);
}

INLINE void round_rows(const float *x, int rows, int depth, int bits, const float *scales, char *to) {
    vec_t inverses[QUANTISED_TOGETHER];
    UNROLLED for (int r = 0; r < rows; r++) inverses[r] = vec_splat(1 / scales[r]);
    for (int i = 0; i < depth; i += K_PAD)
        UNROLLED for (int r = 0; r < rows; r++) {
#if SET_HAS_SHORTS
            (bits == 8 ? store_bytes : store_shorts)(to + (r * depth + i) * (bits / 8), x + r * depth + i,
                                                     inverses[r]);
#else
            store_bytes(to + (r * depth + i) * (bits / 8), x + r * depth + i, inverses[r]);
#endif
        }
}

/* The scales come first, in a loop of their own, so that the rounding does not wait for them. */
INLINE void quantise_rows(k_worker *worker, const float *x, int rows, int depth, int bits) {
    float *scales = worker->row_scales;
    char *to = worker->quantised;
    int whole = rows - rows % QUANTISED_TOGETHER;
    for (int row = 0; row < whole; row += QUANTISED_TOGETHER)
        measure_rows(x + row * depth, QUANTISED_TOGETHER, depth, bits, scales + row);
    for (int row = whole; row < rows; row++)
        measure_rows(x + row * depth, 1, depth, bits, scales + row);
    for (int row = 0; row < whole; row += QUANTISED_TOGETHER)
        round_rows(x + row * depth, QUANTISED_TOGETHER, depth, bits, scales + row,
                   to + row * depth * (bits / 8));
    for (int row = whole; row < rows; row++)
        round_rows(x + row * depth, 1, depth, bits, scales + row, to + row * depth * (bits / 8));
}

/* ---- Multiplying ---- */

INLINE void finish_integer_tile(const integer_panel_t *p, int row, vec_t sum[INTEGER_TILE_ROWS][TILE_VECTORS],
                                int rows, int vectors) {
    static const float zeros[INTEGER_PANEL];
    const packed_product_t product = p->product;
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

/* ---- Multiplying in pairs ----
 *
 * Where the adders are separate from the multipliers, the first two of every four words are multiplied as
 *
 *     x0 w0 + x1 w1 = (x0 + w1) (x1 + w0) - x0 x1 - w0 w1
 *
 * which saves a quarter of the multiplications. The sums may wrap on the way, and end as the same integers.
 * With few rows, reading the weights takes the time, and nothing is gained. */

enum { SHORT_PAIR_TILE_ROWS = 4, SHORT_PAIR_MIN_ROWS = 8 };

#if SET_HAS_PAIRS
INLINE void short_pair_tile(const integer_panel_t *p, int row, int rows, int vectors, const char **prefetch,
                            ptrdiff_t prefetch_bytes) {
    vec_t sum[INTEGER_TILE_ROWS][TILE_VECTORS];
    UNROLLED for (int r = 0; r < rows; r++) UNROLLED for (int v = 0; v < vectors; v++) sum[r][v] =
        (vec_t)((uvec_t)vec_load(p->b + (vectors + v) * LANES) - (uint32_t)p->row_pairs[row + r]);
    ptrdiff_t words = p->words;
    const float *a = p->a + row * words, *b = p->b + CPU_PANEL_HEAD_ROWS * vectors * LANES;
    const char *ahead = *prefetch;
    for (const float *end = a + words; a < end; a += 4, b += 4 * vectors * LANES) {
        UNROLLED for (int i = 0; i < 4; i++, ahead += prefetch_bytes) __builtin_prefetch(ahead, 0, 2);
        UNROLLED for (int r = 0; r < rows; r++) UNROLLED for (int v = 0; v < vectors; v++) sum[r][v] =
            vec_dot_short_pair(sum[r][v], a + r * words, vec_load(b + v * LANES),
                               vec_load(b + (vectors + v) * LANES));
        UNROLLED for (int i = 2; i < 4; i++) UNROLLED for (int r = 0; r < rows; r++)
            UNROLLED for (int v = 0; v < vectors; v++) sum[r][v] =
                vec_dot_shorts(sum[r][v], a + r * words + i, vec_load(b + (i * vectors + v) * LANES));
    }
    *prefetch = ahead;
    finish_integer_tile(p, row, sum, rows, vectors);
}

__attribute__((noinline)) static void short_pair_panel(const integer_panel_t *p) {
    int rows = p->product.rows, row = 0;
    const char *prefetch = (const char *)(p->b + (CPU_PANEL_HEAD_ROWS + p->words) * INTEGER_PANEL);
    ptrdiff_t share = divide_up(INTEGER_PANEL * (int)sizeof(float), rows / SHORT_PAIR_TILE_ROWS);
    for (; row + SHORT_PAIR_TILE_ROWS <= rows; row += SHORT_PAIR_TILE_ROWS)
        short_pair_tile(p, row, SHORT_PAIR_TILE_ROWS, TILE_VECTORS, &prefetch, share);
    UNROLLED for (int rest = 1; rest < SHORT_PAIR_TILE_ROWS; rest++) if (row + rest == rows)
        short_pair_tile(p, row, rest, TILE_VECTORS, &prefetch, 0);
}
#endif

/* ---- A whole product ---- */

INLINE void multiply_in(k_worker *worker, const k_matrix *matrix, const packed_product_t *product, int bits) {
    quantise_rows(worker, product->x, product->rows, matrix->in, bits);
    integer_panel_t p = {.product = *product,
                         .a = worker->quantised,
                         .words = matrix->in * bits / 32,
                         .row_scales = worker->row_scales};
#if SET_HAS_PAIRS
    if (bits == 16 && worker->packing.pairs > 0 && product->rows >= SHORT_PAIR_MIN_ROWS &&
        matrix->out >= INTEGER_PANEL) {
        for (int row = 0; row < product->rows; row++)
            worker->row_pairs[row] = sum_short_pairs(p.a + row * p.words, p.words);
        p.row_pairs = worker->row_pairs;
    }
#endif
    for (int first = 0; first < matrix->out; first += INTEGER_PANEL) {
        p.product.start = product->start ? product->start + first : NULL;
        p.product.out = product->out + first;
        p.b = (const float *)matrix->data + first * cpu_column_words(matrix, &worker->packing, bits);
        int columns = min_int(INTEGER_PANEL, matrix->out - first);
#if SET_HAS_PAIRS
        if (p.row_pairs && columns == INTEGER_PANEL) {
            short_pair_panel(&p);
            continue;
        }
#endif
        UNROLLED for (int vectors = K_PAD / LANES; vectors <= TILE_VECTORS; vectors += K_PAD / LANES) {
            if (columns == vectors * LANES)
                integer_panel_of(&p, vectors, bits);
        }
    }
}

__attribute__((noinline)) static void multiply_bytes(k_worker *worker, const k_matrix *matrix,
                                                     const packed_product_t *product) {
    multiply_in(worker, matrix, product, 8);
}

__attribute__((noinline)) static void multiply_shorts(k_worker *worker, const k_matrix *matrix,
                                                      const packed_product_t *product) {
    if (SET_HAS_SHORTS)
        multiply_in(worker, matrix, product, 16);
}

#endif

/* Returns false, having done nothing, if the matrix is packed as floats. */
INLINE bool multiply_integers(k_worker *worker, const k_matrix *matrix, packed_product_t product) {
    int bits = worker->owner->product_bits[matrix->precision];
#if SET_HAS_BYTES
    if (bits < 32)
        (bits == 8 ? multiply_bytes : multiply_shorts)(worker, matrix, &product);
#endif
    (void)product;
    return bits < 32;
}

#endif
