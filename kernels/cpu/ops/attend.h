/* One attention layer, as k_attention defines it. */
#ifndef TRAJD_KERNELS_CPU_OPS_ATTEND_H
#define TRAJD_KERNELS_CPU_OPS_ATTEND_H

#include "kernels/cpu/ops/heads.h"
#include "kernels/cpu/ops/norm.h"

/* Returns a table like `scores`, whose rows are those of one of the layer's edge matrices. */
static head_table_t over_matrix(k_worker *worker, head_table_t scores, const float *matrix) {
    const float **rows = worker->row_list + scores.count;
    scores.count = worker->shape.width;
    for (int d = 0; d < scores.count; d++)
        rows[d] = matrix + d * scores.inner;
    scores.rows = rows;
    scores.prefetch_offset = 0;
    scores.halves = false;
    scores.table = worker->folded;
    return scores;
}

/* Adds one receiver's attention to `a`, [group][inner]. */
static void attend_receiver(k_worker *worker, const k_attention *layer, const k_feature *edges, k_span span,
                            const k_keys *keys, int group, const float *q, float *a) {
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
    ptrdiff_t stride = scores.stride;

    head_dots(scores, q, 3 * inner);
    if (embedding) { /* q . (r W) = r . (W q) */
        head_dots(over_matrix(worker, scores, layer->edge_key), q, 3 * inner);
        multiply_plain((product_t){.a = embedding,
                                   .a_row_stride = width,
                                   .a_depth_stride = 1,
                                   .rows = span.count,
                                   .depth = width,
                                   .b = worker->folded,
                                   .b_stride = stride,
                                   .start = scores.table,
                                   .start_stride = stride,
                                   .out = scores.table,
                                   .out_stride = stride},
                       columns);
    }
    head_softmax(scores);
    head_sums(scores, inner, a);
    if (embedding) { /* the sum of p (r W) = (the sum of p r) W */
        multiply_plain((product_t){.a = embedding,
                                   .a_row_stride = 1,
                                   .a_depth_stride = width,
                                   .rows = width,
                                   .depth = span.count,
                                   .b = scores.table,
                                   .b_stride = stride,
                                   .out = worker->folded,
                                   .out_stride = stride},
                       columns);
        head_sums(over_matrix(worker, scores, layer->edge_value), 0, a);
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
    for (int i = 0; i < edges->receivers; i++)
        if (edges->spans[i].count > 0)
            attend_receiver(worker, layer, edges->features.items, edges->spans[i], keys, group,
                            wide + i * group * 3 * inner, a + i * group * inner);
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
