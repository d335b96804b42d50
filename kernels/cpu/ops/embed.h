/* Fourier embeddings. Where a feature's values lie inside the tables, the sum of its branches is a weighted
 * sum of a few stored rows. */
#ifndef TRAJD_KERNELS_CPU_OPS_EMBED_H
#define TRAJD_KERNELS_CPU_OPS_EMBED_H

#include "kernels/cpu/ops/norm.h"
#include "kernels/cpu/ops/product.h"

/* Where a value falls in a branch's table. */
typedef struct {
    int interval;
    float t;
    k_span kinks; /* a negative count means that the table does not cover the value */
} table_position_t;

INLINE table_position_t locate(const k_branch *branch, float value) {
    double s = (value - branch->start) * branch->scale;
    if (!(s >= 0 && s < branch->intervals))
        return (table_position_t){.kinks.count = -1};
    int interval = (int)s;
    k_span split = branch->kink_spans[interval];
    if (split.count < -1) {
        s = (s - interval) * -split.count;
        interval = split.first + (int)s;
        s += split.first;
    }
    return (table_position_t){interval, (float)(2 * (s - interval) - 1), branch->kink_spans[interval]};
}

/* The weighted rows that add up to one feature's sum. */
typedef struct {
    const float **rows;
    float *weights;
    int count;
    /* The rows of narrow tables, with a weight for each word and one for its low bits. */
    struct {
        const float *words;
        float weight, low_weight;
    } packed[2 * K_MAX_VALUES];
    int packed_count;
} terms_t;

INLINE const float *cubics_at(const k_branch *branch, table_position_t position, int width) {
    return branch->cubics + position.interval * k_cubic_floats(branch, width);
}

INLINE void list_terms(const k_branch *branch, table_position_t position, int width, terms_t *terms) {
    const float t = position.t, powers[4] = {1, t, t * t, t * t * t};
    const float *cubics = cubics_at(branch, position, width), *units = cubics + 2 * width;
    const float **rows = terms->rows;
    float *weights = terms->weights;
    int count = terms->count;
    if (branch->is_narrow) {
        UNROLLED for (int n = 0; n < 2; n++) {
            terms->packed[terms->packed_count].words = cubics + n * width;
            terms->packed[terms->packed_count].weight = powers[n] * units[n];
            terms->packed[terms->packed_count++].low_weight = powers[3 - n] * units[3 - n];
        }
    } else {
        UNROLLED for (int n = 0; n < 4; n++) {
            rows[count] = cubics + n * width;
            weights[count++] = powers[n];
        }
    }
    const float *second = branch->second;
    for (const k_kink *kink = branch->kinks + position.kinks.first, *end = kink + position.kinks.count;
         kink < end; kink++) {
        float active =
            (kink->cubic[3] * t + kink->cubic[2]) * (t * t) + (kink->cubic[1] * t + kink->cubic[0]);
        rows[count] = second + kink->unit * width;
        weights[count] = active;
        count += active > 0;
    }
    terms->count = count;
}

INLINE void sum_terms_of(const terms_t *terms, int column, int vectors, float *out) {
    vec_t sum[8] = {0};
    for (int i = 0; i < terms->packed_count; i++)
        UNROLLED for (int v = 0; v < vectors; v++) {
            uvec_t word = (uvec_t)vec_load(terms->packed[i].words + column + v * LANES);
            sum[v] = vec_fma(vec_splat(terms->packed[i].weight), __builtin_convertvector((ivec_t)word, vec_t),
                             sum[v]);
            sum[v] = vec_fma(vec_splat(terms->packed[i].low_weight),
                             __builtin_convertvector((ivec_t)(word << K_CUBIC_SHIFT), vec_t), sum[v]);
        }
    for (int i = 0; i < terms->count; i++)
        UNROLLED for (int v = 0; v < vectors; v++) sum[v] =
            vec_fma(vec_splat(terms->weights[i]), vec_load(terms->rows[i] + column + v * LANES), sum[v]);
    UNROLLED for (int v = 0; v < vectors; v++) vec_store(out + column + v * LANES, sum[v]);
}

INLINE void sum_terms(const terms_t *terms, int width, float *out) {
    int column = 0;
    for (; column + 8 * LANES <= width; column += 8 * LANES)
        sum_terms_of(terms, column, 8, out);
    for (; column < width; column += K_PAD)
        sum_terms_of(terms, column, K_PAD / LANES, out);
}

/* The tables do not fit in the nearer caches, so a feature's rows are fetched this many features ahead. */
enum { TABLE_LOOKAHEAD = 2 };

INLINE void prefetch_cubics(const k_embedding *embedding, const table_position_t *positions, int width) {
    for (int i = 0; i < embedding->values; i++) {
        const k_branch *branch = &embedding->branches[i];
        const float *cubics = cubics_at(branch, positions[i], width);
        for (int c = 0; c < k_cubic_floats(branch, width); c += K_PAD)
            __builtin_prefetch(cubics + c);
    }
}

/* Computes one branch without its table, and adds it to the listed rows of `out`. */
static void add_directly(k_worker *worker, const k_branch *branch, const float *values, const int *listed,
                         int count, float *out) {
    int bands = worker->shape.bands, depth = 2 * bands + 1, width = worker->shape.width;
    for (int i = 0; i < count; i++) {
        float *sinusoids = worker->sinusoids + i * depth;
        for (int band = 0; band < bands; band++) {
            double periods = (double)values[i] * branch->frequency[band];
            sincosf((float)(2 * GEOMETRY_PI * (periods - rint(periods))), &sinusoids[bands + band],
                    &sinusoids[band]);
        }
        sinusoids[2 * bands] = values[i];
    }
    float *hidden = worker->wider, *result = hidden + CPU_BLOCK_ROWS * width;
    product_t p = {.a_depth_stride = 1, .b_stride = width, .rows = count, .out_stride = width};
    product_t first = p, second = p;
    first.a = worker->sinusoids, first.a_row_stride = first.depth = depth;
    first.b = branch->first, first.start = branch->first_bias, first.out = hidden;
    second.a = hidden, second.a_row_stride = second.depth = width;
    second.b = branch->second, second.out = result;
    multiply_plain(first, width);
    norm_relu(&worker->shape, &branch->norm, hidden, count);
    multiply_plain(second, width);
    for (int i = 0; i < count; i++)
        for (float *sum = out + listed[i] * width, *end = sum + width; sum < end;
             sum += LANES, result += LANES)
            vec_store(sum, vec_load(sum) + vec_load(result));
}

/* Computes an embedding up to its last matrix, for at most CPU_BLOCK_ROWS features that lie `stride`
 * apart. A rough one leaves the kinks out, which costs about as much accuracy as rounding to 8 bits. */
static void embed_block(k_worker *worker, const k_embedding *embedding, const k_feature *features, int stride,
                        int rows, bool is_rough, float *out) {
    int width = worker->shape.width, values = embedding->values;
    table_position_t positions[CPU_BLOCK_ROWS][K_MAX_VALUES];
    for (int row = 0; row < rows; row++)
        for (int i = 0; i < values; i++) {
            positions[row][i] = locate(&embedding->branches[i], features[row * stride].value[i]);
            k_span *kinks = &positions[row][i].kinks;
            if (is_rough)
                kinks->count = min_int(kinks->count, 0);
            else
                __builtin_prefetch(embedding->branches[i].kinks + kinks->first);
        }

    terms_t terms = {.rows = worker->term_rows, .weights = worker->term_weights};
    for (int row = 0; row < rows; row++) {
        if (row + TABLE_LOOKAHEAD < rows)
            prefetch_cubics(embedding, positions[row + TABLE_LOOKAHEAD], width);
        terms.rows[0] = embedding->offsets + features[row * stride].category * width;
        terms.weights[0] = 1;
        terms.count = 1, terms.packed_count = 0;
        for (int i = 0; i < values; i++)
            if (positions[row][i].kinks.count >= 0)
                list_terms(&embedding->branches[i], positions[row][i], width, &terms);
        sum_terms(&terms, width, out + row * width);
    }

    for (int i = 0; i < values; i++) {
        int listed[CPU_BLOCK_ROWS], count = 0;
        float outside[CPU_BLOCK_ROWS];
        for (int row = 0; row < rows; row++)
            if (positions[row][i].kinks.count < 0) {
                outside[count] = features[row * stride].value[i];
                listed[count++] = row;
            }
        if (count > 0)
            add_directly(worker, &embedding->branches[i], outside, listed, count, out);
    }
    norm_relu(&worker->shape, &embedding->norm, out, rows);
}

static void embed(k_worker *worker, const k_embedding *embedding, k_features features, bool normalised,
                  float *out) {
    int count = features.count ? *features.count : features.capacity, width = worker->shape.width;
    for (ptrdiff_t first = 0; first < count; first += CPU_BLOCK_ROWS) {
        int rows = min_int(CPU_BLOCK_ROWS, count - (int)first);
        float *block = out + first * width;
        embed_block(worker, embedding, features.items + first, 1, rows, false, worker->narrow);
        linear(worker, &embedding->out, worker->narrow, rows, block, width);
        if (normalised)
            normalise(&worker->shape, block, rows, block);
    }
}

#endif
