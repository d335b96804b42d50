/* One attention layer, as k_attention defines it. */
#ifndef TRAJD_KERNELS_CPU_OPS_ATTEND_H
#define TRAJD_KERNELS_CPU_OPS_ATTEND_H

#include "kernels/cpu/ops/heads.h"
#include "kernels/cpu/ops/norm.h"

/* An edge's embedding r adds r W to its keys or values, where W is one of the layer's edge matrices. It is
 * cheaper to multiply the other way round: q . (r W) = r . (W q), and the sum of p (r W) = (the sum of p r)
 * W. W q and the sum of p r are "folded" tables, [width][rows * heads]. */
static head_table_t folded_table(k_worker *worker, const float *matrix, int rows, float *table) {
    const k_shape *shape = &worker->shape;
    for (int d = 0; d < shape->width; d++)
        worker->row_list[d] = matrix + d * shape->inner;
    return (head_table_t){.heads = shape->heads,
                          .inner = shape->inner,
                          .group = rows,
                          .rows = worker->row_list,
                          .count = shape->width,
                          .table = table,
                          .stride = cpu_score_stride(shape, shape->modes)};
}

/* Adds one receiver's attention to `a`, [group][inner], without the embeddings' values. Its columns of the
 * folded tables begin at `column`. It may spoil the later ones of folded_values. */
static void attend_receiver(k_worker *worker, const k_feature *edges, k_span span, const k_keys *keys,
                            int group, int column, const float *q, float *a) {
    const k_shape *shape = &worker->shape;
    int width = shape->width, inner = shape->inner, columns = round_up(group * shape->heads, LANES);
    head_table_t scores = {shape->heads,
                           inner,
                           group,
                           worker->row_list,
                           span.count,
                           worker->scores,
                           cpu_score_stride(shape, group),
                           inner,
                           worker->half_keys};
    for (int j = span.first; j < span.first + span.count; j++)
        worker->row_list[j - span.first] = key_at(
            keys->rows, (ptrdiff_t)(keys->per_edge ? j : edges[j].source) * keys->stride, scores.halves);
    const float *embedding = keys->embedding ? keys->embedding + (ptrdiff_t)span.first * width : NULL;
    ptrdiff_t stride = scores.stride, folded_stride = cpu_score_stride(shape, shape->modes);

    head_dots(scores, q, 3 * inner);
    if (embedding)
        multiply_plain((product_t){.a = embedding,
                                   .a_row_stride = width,
                                   .a_depth_stride = 1,
                                   .rows = span.count,
                                   .depth = width,
                                   .b = worker->folded_queries + column,
                                   .b_stride = folded_stride,
                                   .start = scores.table,
                                   .start_stride = stride,
                                   .out = scores.table,
                                   .out_stride = stride},
                       columns);
    if (span.count > 0) {
        head_softmax(scores);
        if (keys->per_edge) /* the next receiver's keys follow */
            scores.prefetch_offset = (ptrdiff_t)span.count * keys->stride;
        head_sums(scores, inner, a);
    }
    if (embedding)
        multiply_plain((product_t){.a = embedding,
                                   .a_row_stride = 1,
                                   .a_depth_stride = width,
                                   .rows = width,
                                   .depth = span.count,
                                   .b = scores.table,
                                   .b_stride = stride,
                                   .out = worker->folded_values + column,
                                   .out_stride = folded_stride},
                       columns);
}

/* Adds each receiver's attention to `a`. Receivers of one row share a reading of the edge matrices, as the
 * modes of one receiver do. */
static void attend_receivers(k_worker *worker, const k_attention *layer, const k_edges *edges,
                             const k_keys *keys, int group, const float *q, float *a) {
    int inner = worker->shape.inner, together = worker->shape.modes / group;
    for (int first = 0; first < edges->receivers; first += together) {
        int count = min_int(together, edges->receivers - first), rows = count * group;
        if (keys->embedding)
            head_dots(folded_table(worker, layer->edge_key, rows, worker->folded_queries), q, 3 * inner);
        for (int row = 0; row < rows; row += group)
            attend_receiver(worker, edges->features.items, edges->spans[first + row / group], keys, group,
                            row * worker->shape.heads, q + row * 3 * inner, a + row * inner);
        if (keys->embedding)
            head_sums(folded_table(worker, layer->edge_value, rows, worker->folded_values), 0, a);
        q += rows * 3 * inner, a += rows * inner;
    }
}

/* a += sigmoid(g) (s - a), where each row of `query` is q, s, g. */
static void blend(const float *query, int rows, int inner, float *a) {
    for (int row = 0; row < rows; row++, query += 3 * inner, a += inner)
        for (int c = 0; c < inner; c += LANES) {
            vec_t gate = vec_sigmoid(vec_load(query + 2 * inner + c)), attended = vec_load(a + c);
            vec_store(a + c, vec_fma(gate, vec_load(query + inner + c) - attended, attended));
        }
}

static void attend(k_worker *worker, const k_attention *layer, const k_edges *edges, const k_keys *keys,
                   int group, float *x) {
    const k_shape *shape = &worker->shape;
    int rows = edges->receivers * group, width = shape->width, inner = shape->inner;
    float *narrow = worker->narrow, *wide = worker->wide, *a = worker->attended;

    normalise(shape, x, rows, narrow);
    linear(worker, &layer->query, narrow, rows, wide, 3 * inner);
    memset(a, 0, (size_t)(rows * inner) * sizeof *a);
    attend_receivers(worker, layer, edges, keys, group, wide, a);
    linear_add(worker, &layer->gate, a, rows, wide + 2 * inner, 3 * inner);
    blend(wide, rows, inner, a);
    linear(worker, &layer->out, a, rows, narrow, width);
    norm_add(shape, &layer->out_norm, narrow, rows, x);

    normalise(shape, x, rows, narrow);
    multiply(worker, &layer->expand,
             (product_t){.a = narrow,
                         .rows = rows,
                         .start = layer->expand.bias,
                         .relu = true,
                         .out = wide,
                         .out_stride = 4 * width});
    linear(worker, &layer->contract, wide, rows, narrow, width);
    norm_add(shape, &layer->ff_norm, narrow, rows, x);
}

#endif
