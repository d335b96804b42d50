/* The Fourier branches of one feature, summed by a warp. */
#ifndef TRAJD_KERNELS_CUDA_BRANCHES_CUH
#define TRAJD_KERNELS_CUDA_BRANCHES_CUH

#include "kernels/cuda/rows.cuh"

/* The floats of shared memory that a warp needs: for the sum, a branch's hidden units and its sinusoids. */
static __host__ __device__ inline int branch_floats(const k_shape &shape) {
    return 2 * shape.width + (2 * shape.bands + 4) / 4 * 4;
}

DEVICE void add_from_table(const k_branch &branch, int interval, float t, k_span kinks, int width,
                           float *sum) {
    for (int c = 4 * lane_index(); c < width; c += 4 * WARP) {
        const float *cubic = branch.cubics + (size_t)interval * 4 * width + c;
        float4 value = fetch_quad(cubic + 3 * width);
        for (int n = 2; n >= 0; n--)
            value = t * value + fetch_quad(cubic + n * width);
#pragma unroll 4
        for (int i = kinks.first; i < kinks.first + kinks.count; i++) {
            k_kink kink = branch.kinks[i];
            float unit = ((kink.cubic[3] * t + kink.cubic[2]) * t + kink.cubic[1]) * t + kink.cubic[0];
            value = value + relu(unit) * fetch_quad(branch.second + kink.unit * width + c);
        }
        quad_at(sum + c) = quad_at(sum + c) + value;
    }
}

/* out = start + x matrix, where the matrix is [depth][width]. */
DEVICE void warp_multiply(const float *x, int depth, const float *matrix, int width, const float *start,
                          float *out) {
    for (int c = 4 * lane_index(); c < width; c += 4 * WARP) {
        float4 sum = quad_at(start + c);
#pragma unroll 8
        for (int k = 0; k < depth; k++)
            sum = sum + x[k] * fetch_quad(matrix + k * width + c);
        quad_at(out + c) = sum;
    }
}

DEVICE void add_directly(const k_shape &shape, const k_branch &branch, float value, float *sum) {
    float *hidden = sum + shape.width, *sinusoids = hidden + shape.width;
    for (int band = lane_index(); band < shape.bands; band += WARP) {
        /* Reduce the phase to one period in double, so that a large value loses no precision. */
        double periods = (double)value * branch.frequency[band];
        sincospif((float)(2 * (periods - rint(periods))), &sinusoids[shape.bands + band], &sinusoids[band]);
    }
    if (lane_index() == 0)
        sinusoids[2 * shape.bands] = value;
    __syncwarp();
    warp_multiply(sinusoids, 2 * shape.bands + 1, branch.first, shape.width, branch.first_bias, hidden);
    __syncwarp();
    norm_relu(shape, branch.norm, hidden, hidden);
    __syncwarp();
    warp_multiply(hidden, shape.width, branch.second, shape.width, sum, sum);
}

/* Writes the category's offsets plus the branches to the first `width` of the branch_floats at `sum`. Each
 * lane writes the quads whose index equals its own modulo WARP, and may read those without a barrier. */
DEVICE void sum_branches(const k_shape &shape, const k_embedding &embedding, const k_feature *feature,
                         float *sum) {
    int width = shape.width;
    for (int c = 4 * lane_index(); c < width; c += 4 * WARP)
        quad_at(sum + c) = fetch_quad(embedding.offsets + feature->category * width + c);
    for (int i = 0; i < embedding.values; i++) {
        const k_branch &branch = embedding.branches[i];
        double s = (feature->value[i] - branch.start) * branch.scale;
        k_span kinks = s >= 0 && s < branch.intervals ? branch.kink_spans[(int)s] : k_span{0, -1};
        int row = kinks.count >= 0 ? (int)s : 0;
        if (kinks.count < -1) {
            s = (s - floor(s)) * -kinks.count;
            row = kinks.first + (int)s;
            kinks = branch.kink_spans[row];
        }
        if (kinks.count >= 0)
            add_from_table(branch, row, (float)(2 * (s - floor(s)) - 1), kinks, width, sum);
        else
            add_directly(shape, branch, feature->value[i], sum);
    }
}

#endif
