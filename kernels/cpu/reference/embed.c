#include "kernels/cpu/reference/reference.h"

void reference_branch(const k_shape *shape, const k_branch *branch, double value, double *sum) {
    int bands = shape->bands, width = shape->width;
    double sinusoids[2 * K_MAX_BANDS + 1] = {0}, hidden[K_MAX_WIDTH] = {0};
    for (int band = 0; band < bands; band++) {
        sinusoids[band] = cos(2 * GEOMETRY_PI * value * branch->frequency[band]);
        sinusoids[bands + band] = sin(2 * GEOMETRY_PI * value * branch->frequency[band]);
    }
    sinusoids[2 * bands] = value;
    reference_linear(
        &(k_matrix){(void *)branch->first, branch->first_bias, 2 * bands + 1, width, K_EXACT, false},
        sinusoids, hidden);
    reference_norm(shape, &branch->norm, hidden, hidden);
    reference_relu(hidden, width);
    for (int i = 0; i < width; i++)
        for (int column = 0; column < width; column++)
            sum[column] += hidden[i] * branch->second[i * width + column];
}

void reference_embed(const k_shape *shape, const k_embedding *embedding, const k_feature *feature,
                     double *out) {
    double sum[K_MAX_WIDTH] = {0};
    reference_widen(embedding->offsets + feature->category * shape->width, shape->width, sum);
    for (int i = 0; i < embedding->values; i++)
        reference_branch(shape, &embedding->branches[i], feature->value[i], sum);
    reference_norm(shape, &embedding->norm, sum, sum);
    reference_relu(sum, shape->width);
    reference_linear(&embedding->out, sum, out);
}
