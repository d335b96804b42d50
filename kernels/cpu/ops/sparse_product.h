/* Float32 matrix products that skip the zeros which a ReLU has left in their rows.
 *
 * Each row has its zeros in other places, so rows cannot share a load of the weights as a tile's do. Every
 * multiply-add has a load of its own, which is as fast only from the nearest cache. So all the rows go
 * through one small block of the weights before the next. pack.h has the matrices' layout. */
#ifndef TRAJD_KERNELS_CPU_OPS_SPARSE_PRODUCT_H
#define TRAJD_KERNELS_CPU_OPS_SPARSE_PRODUCT_H

#include "kernels/cpu/ops/integer_product.h"

/* A block is at most 32 kB, and a row's terms in it are the bits of one word. */
enum { SPARSE_VECTORS = 8, SPARSE_PANEL = SPARSE_VECTORS * LANES, SPARSE_DEPTH = 64 };

typedef struct {
    packed_product_t product; /* `x`, `start` and `out` begin at the block */
    ptrdiff_t x_stride;
    const uint64_t *terms; /* [rows]: where x is not zero */
    const float *b;
    int depth;
} sparse_block_t;

INLINE uint64_t nonzero_terms(const float *x, int depth) {
    uint64_t terms = 0;
    for (int k = 0; k < depth; k += LANES)
        terms |= (uint64_t)vec_nonzero_lanes(vec_load(x + k)) << k;
    return terms;
}

INLINE void sparse_block_of(const sparse_block_t *block, int vectors) {
    const packed_product_t p = block->product;
    const float *b = block->b;
    /* Each row prefetches its share of the next block. */
    const char *ahead = (const char *)(b + block->depth * vectors * LANES);
    int lines = divide_up(SPARSE_DEPTH * SPARSE_PANEL * (int)sizeof(float) / CACHE_LINE, max_int(p.rows, 8));
    for (int row = 0; row < p.rows; row++) {
        for (int line = 0; line < lines; line++, ahead += CACHE_LINE)
            __builtin_prefetch(ahead, 0, 2);
        const float *x = p.x + row * block->x_stride;
        vec_t sum[SPARSE_VECTORS];
        UNROLLED for (int v = 0; v < vectors; v++) sum[v] =
            vec_load(p.start + row * p.start_stride + v * LANES);
        for (uint64_t terms = block->terms[row]; terms; terms &= terms - 1) {
            ptrdiff_t k = __builtin_ctzll(terms);
            UNROLLED for (int v = 0; v < vectors; v++) sum[v] =
                vec_fma(vec_splat(x[k]), vec_load(b + (k * vectors + v) * LANES), sum[v]);
        }
        UNROLLED for (int v = 0; v < vectors; v++)
            vec_store(p.out + row * p.out_stride + v * LANES, p.relu ? vec_relu(sum[v]) : sum[v]);
    }
}

/* `start` must not be NULL. */
__attribute__((noinline)) static void multiply_sparse(k_worker *worker, const k_matrix *matrix,
                                                      const packed_product_t *product) {
    int in = matrix->in, rows = product->rows;
    for (int row = 0; row < rows; row++)
        for (int k = 0; k < in; k += SPARSE_DEPTH)
            worker->nonzero_terms[k / SPARSE_DEPTH * rows + row] =
                nonzero_terms(product->x + row * in + k, min_int(SPARSE_DEPTH, in - k));
    sparse_block_t block = {.product = *product, .x_stride = in, .b = matrix->data};
    for (int first = 0; first < matrix->out; first += SPARSE_PANEL) {
        int columns = min_int(SPARSE_PANEL, matrix->out - first);
        for (int k = 0; k < in; k += SPARSE_DEPTH, block.b += block.depth * columns) {
            block.depth = min_int(SPARSE_DEPTH, in - k);
            block.terms = worker->nonzero_terms + k / SPARSE_DEPTH * rows;
            block.product.x = product->x + k;
            block.product.start = (k == 0 ? product->start : product->out) + first;
            block.product.start_stride = k == 0 ? product->start_stride : product->out_stride;
            block.product.relu = product->relu && k + block.depth == in;
            block.product.out = product->out + first;
            UNROLLED for (int vectors = K_PAD / LANES; vectors <= SPARSE_VECTORS; vectors += K_PAD / LANES) {
                if (columns == vectors * LANES)
                    sparse_block_of(&block, vectors);
            }
        }
    }
}

#endif
