/* Activation functions, accurate to a few units in float32's last place unless they are asked to be rough. */
#ifndef TRAJD_KERNELS_CPU_OPS_ACTIVATIONS_H
#define TRAJD_KERNELS_CPU_OPS_ACTIVATIONS_H

#include "kernels/cpu/ops/vector.h"

INLINE vec_t vec_relu(vec_t x) {
    return vec_max(vec_splat(0), x);
}

/* Returns e^(k x) + plus, for a constant k. k x is clamped to +-60 so that no result is infinite or
 * subnormal. That changes no softmax or sigmoid. A rough result is good to 1e-4 of the power. */
INLINE vec_t vec_exp_plus(float k, vec_t x, float plus, bool is_rough) {
    /* 1.5 * 2^23 + 127: adding it leaves the nearest integer in the low bits, biased as an exponent is. */
    const vec_t shifter = vec_splat(12583039.0F);
    x = vec_min(vec_splat(60 / fabsf(k)), vec_max(vec_splat(-60 / fabsf(k)), x));
    vec_t shifted = vec_fma(x, vec_splat(1.44269504F * k), shifter);
    vec_t r = vec_fma(shifted - shifter, vec_splat(-0.693147181F / k), x), sum;
    /* e^(k r) for |k r| <= ln(2) / 2, by its Chebyshev interpolant of degree 3 or 5. */
    if (is_rough) {
        sum = vec_fma(r, vec_splat(0.167670119F * k * k * k), vec_splat(0.505022284F * k * k));
        sum = vec_fma(r, vec_fma(r, sum, vec_splat(0.999984929F * k)), vec_splat(0.999924557F));
    } else {
        sum = vec_fma(r, vec_splat(0.00836914849F * k * k * k * k * k),
                      vec_splat(0.0419175072F * k * k * k * k));
        sum = vec_fma(r, sum, vec_splat(0.166665053F * k * k * k));
        sum = vec_fma(r, sum, vec_splat(0.499988694F * k * k));
        sum = vec_fma(r, sum, vec_splat(1.00000001F * k));
        sum = vec_fma(r, sum, vec_splat(1.00000008F));
    }
    vec_t power = (vec_t)((uvec_t)shifted << 23);
    return plus != 0 ? vec_fma(sum, power, vec_splat(plus)) : sum * power;
}

INLINE vec_t vec_exp(vec_t x) {
    return vec_exp_plus(1, x, 0, false);
}

INLINE vec_t vec_sigmoid(vec_t x) {
    return 1 / vec_exp_plus(-1, x, 1, false);
}

#endif
