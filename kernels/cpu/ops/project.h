/* The operations that are mostly matrix products: project, project_edges and mlp. */
#ifndef TRAJD_KERNELS_CPU_OPS_PROJECT_H
#define TRAJD_KERNELS_CPU_OPS_PROJECT_H

#include "kernels/cpu/ops/keys.h"
#include "kernels/cpu/ops/norm.h"
#include "kernels/cpu/ops/product.h"

/* Some of a packed matrix's columns. `first` is a multiple of PANEL_COLUMNS. */
static k_matrix columns_of(const k_worker *worker, const k_matrix *matrix, int first, int count) {
    int words = cpu_column_words(matrix, &worker->packing, worker->owner->product_bits[matrix->precision]);
    return (k_matrix){(float *)matrix->data + first * words,
                      matrix->bias + first,
                      matrix->in,
                      count,
                      matrix->precision,
                      false};
}

/* The result goes through the scratch a few panels at a time, so that it fits however wide the matrix is. */
static int columns_at_once(const k_worker *worker) {
    return 4 * worker->shape.width / PANEL_COLUMNS * PANEL_COLUMNS;
}

static void project(k_worker *worker, const k_matrix *matrix, const float *x, int rows, const int32_t *slots,
                    float *out, int out_stride) {
    bool halves = worker->half_keys;
    normalise(&worker->shape, x, rows, worker->narrow);
    if (!slots && !halves) {
        linear(worker, matrix, worker->narrow, rows, out, out_stride);
        return;
    }
    for (int first = 0; first < matrix->out; first += columns_at_once(worker)) {
        k_matrix part =
            columns_of(worker, matrix, first, min_int(columns_at_once(worker), matrix->out - first));
        const float *result = worker->wide;
        linear(worker, &part, worker->narrow, rows, worker->wide, part.out);
        for (int row = 0; row < rows; row++, result += part.out) {
            ptrdiff_t slot = slots ? slots[row] : row;
            for (int c = 0; slot >= 0 && c < part.out; c += LANES)
                key_store(out, slot * out_stride + first + c, vec_load(result + c), halves);
        }
    }
}

/* out[j] = edge_part[j] + the row of edge j's source. Both are [count][columns]. */
INLINE void add_sources(const float *edge_part, const k_feature *edges, int count, int columns,
                        const k_keys *sources, float *out, bool halves) {
    for (ptrdiff_t j = 0; j < count; j++) {
        const float *source = key_at(sources->rows, (ptrdiff_t)edges[j].source * sources->stride, halves);
        for (int c = 0; c < columns; c += LANES)
            key_store(out, j * columns + c,
                      vec_load(edge_part + j * columns + c) + key_load(source, c, halves), halves);
    }
}

/* The blocks are small, so that a product is still in a near cache when the sources are added. */
enum { EDGE_BLOCK_ROWS = 48 };

static void project_edges(k_worker *worker, const k_matrix *matrix, k_features edges, const k_keys *sources,
                          float *out) {
    int count = edges.count ? *edges.count : edges.capacity, columns = matrix->out;
    for (ptrdiff_t first = 0; first < count; first += EDGE_BLOCK_ROWS) {
        int rows = min_int(EDGE_BLOCK_ROWS, count - (int)first);
        linear(worker, matrix, sources->embedding + first * matrix->in, rows, worker->wide, columns);
        if (worker->half_keys)
            add_sources(worker->wide, edges.items + first, rows, columns, sources, out + first * columns / 2,
                        true);
        else
            add_sources(worker->wide, edges.items + first, rows, columns, sources, out + first * columns,
                        false);
    }
}

static void mlp(k_worker *worker, const k_mlp *layers, const float *x, int rows, float *out, int out_stride) {
    linear(worker, &layers->first, x, rows, worker->narrow, worker->shape.width);
    norm_relu(&worker->shape, &layers->norm, worker->narrow, rows);
    linear(worker, &layers->second, worker->narrow, rows, out, out_stride);
}

#endif
