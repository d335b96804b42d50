/* Layer normalisation. */
#ifndef TRAJD_KERNELS_CPU_OPS_NORM_H
#define TRAJD_KERNELS_CPU_OPS_NORM_H

#include "kernels/cpu/ops/activations.h"

typedef enum {
    NORM_PLAIN, /* out = normalise(x) */
    NORM_RELU,  /* out = ReLU(norm(x)) */
    NORM_ADD,   /* out += norm(x) */
} norm_kind_t;

/* Returns one vector of x minus the mean, with zeros in the padding. */
INLINE vec_t centred(const float *x, int column, vec_t mean, int hidden, int width) {
    vec_t difference = vec_load(x + column) - mean;
    return hidden == width ? difference : vec_select(vec_lanes() + column < hidden, difference, vec_splat(0));
}

/* Several rows go together, because each is one long chain of dependent steps. */
enum { NORMED_TOGETHER = 4 };

INLINE void norm_group(norm_kind_t kind, const k_norm *norm, const float *x, int rows, float *out, int hidden,
                       int width) {
    vec_t mean[NORMED_TOGETHER] = {0}, squares[NORMED_TOGETHER] = {0};
    float inverse_count = 1.0F / (float)hidden, scale[NORMED_TOGETHER];
    for (int i = 0; i < width; i += LANES)
        UNROLLED for (int r = 0; r < rows; r++) mean[r] += vec_load(x + r * width + i);
    UNROLLED for (int r = 0; r < rows; r++) mean[r] = vec_reduce(mean[r], 1) * inverse_count;
    for (int i = 0; i < width; i += LANES)
        UNROLLED for (int r = 0; r < rows; r++) {
            vec_t difference = centred(x + r * width, i, mean[r], hidden, width);
            squares[r] = vec_fma(difference, difference, squares[r]);
        }
    UNROLLED for (int r = 0; r < rows; r++) scale[r] =
        1 / sqrtf(vec_reduce(squares[r], 1)[0] * inverse_count + K_EPSILON);
    for (int i = 0; i < width; i += LANES)
        UNROLLED for (int r = 0; r < rows; r++) {
            float *to = out + r * width + i;
            vec_t y = centred(x + r * width, i, mean[r], hidden, width) * scale[r];
            if (kind != NORM_PLAIN)
                y = vec_fma(y, vec_load(norm->weight + i), vec_load(norm->bias + i));
            vec_store(to, kind == NORM_RELU ? vec_relu(y) : kind == NORM_ADD ? y + vec_load(to) : y);
        }
}

/* x and out are [rows][width], and may be the same. */
INLINE void norm_rows(const k_shape *shape, norm_kind_t kind, const k_norm *norm, const float *x, int rows,
                      float *out) {
    int hidden = shape->hidden, width = shape->width, row = 0;
    k_norm affine = norm ? *norm : (k_norm){0};
    for (; row + NORMED_TOGETHER <= rows; row += NORMED_TOGETHER)
        norm_group(kind, &affine, x + row * width, NORMED_TOGETHER, out + row * width, hidden, width);
    for (; row < rows; row++)
        norm_group(kind, &affine, x + row * width, 1, out + row * width, hidden, width);
}

static void normalise(const k_shape *shape, const float *x, int rows, float *out) {
    norm_rows(shape, NORM_PLAIN, NULL, x, rows, out);
}

static void norm_relu(const k_shape *shape, const k_norm *norm, float *x, int rows) {
    norm_rows(shape, NORM_RELU, norm, x, rows, x);
}

static void norm_add(const k_shape *shape, const k_norm *norm, const float *x, int rows, float *sum) {
    norm_rows(shape, NORM_ADD, norm, x, rows, sum);
}

#endif
