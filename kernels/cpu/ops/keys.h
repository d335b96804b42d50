/* Rows of keys and values, which are float32 or, with k_options.half_keys, float16. */
#ifndef TRAJD_KERNELS_CPU_OPS_KEYS_H
#define TRAJD_KERNELS_CPU_OPS_KEYS_H

#include "kernels/cpu/ops/vector.h"

/* The address of number `index`, which is a multiple of K_PAD or of LANES. */
INLINE const float *key_at(const float *keys, ptrdiff_t index, bool halves) {
    return halves ? (const float *)((const uint16_t *)keys + index) : keys + index;
}

INLINE vec_t key_load(const float *keys, ptrdiff_t index, bool halves) {
    return halves ? vec_load_halves(key_at(keys, index, true)) : vec_load(keys + index);
}

INLINE void key_store(float *keys, ptrdiff_t index, vec_t a, bool halves) {
    if (halves)
        vec_store_halves((uint16_t *)keys + index, a);
    else
        vec_store(keys + index, a);
}

#endif
