/* No intrinsics: the compiler maps four floats to whatever the target has. */
#define SET cpu_set_portable
#define SET_NAME "portable"
#define SET_HAS_BYTES 0
#define SET_HAS_SHORTS 0
#define SET_HAS_PAIRS 0
enum { LANES = 4, TILE_VECTORS = 2, BYTE_WORDS = 1, BYTE_OFFSET = 0 };

#include "kernels/cpu/ops/vector.h"

INLINE vec_t vec_fma(vec_t a, vec_t b, vec_t c) {
    return a * b + c;
}

INLINE vec_t vec_max(vec_t a, vec_t b) {
    return vec_select(a > b, a, b);
}

INLINE vec_t vec_min(vec_t a, vec_t b) {
    return vec_select(a < b, a, b);
}

INLINE unsigned vec_nonzero_lanes(vec_t a) {
    ivec_t bits = (a != 0) & (ivec_t){1, 2, 4, 8};
    return (unsigned)(bits[0] | bits[1] | bits[2] | bits[3]);
}

INLINE vec_t vec_reduce(vec_t a, int period) {
    if (period <= 2)
        a += (vec_t){a[2], a[3], a[0], a[1]};
    if (period <= 1)
        a += (vec_t){a[1], a[0], a[3], a[2]};
    return a;
}

INLINE vec_t vec_repeat(const float *from, int period) {
    if (period >= LANES)
        return vec_load(from);
    return (vec_t){from[0], from[period - 1], from[0], from[period - 1]};
}

typedef uint16_t halves_t __attribute__((vector_size(LANES * sizeof(uint16_t)), aligned(2), may_alias));

/* A float16 has 13 bits less of fraction than a float32, and its exponent's bias is 112 less. Below 2^-14 it
 * counts in steps of 2^-24. */
enum {
    DROPPED_BITS = 13,
    REBIAS = 112 << 10,
    HALF_SIGN = 0x8000,
    HALF_INFINITY = 0x7c00,
    HALF_NAN = 0x7e00,
    HALF_LEAST_NORMAL = 0x400
};

INLINE vec_t vec_load_halves(const void *from) {
    uvec_t half = __builtin_convertvector(*(const halves_t *)from, uvec_t);
    ivec_t bits = (ivec_t)(half & (HALF_SIGN - 1));
    vec_t normal = (vec_t)((bits + REBIAS + ((bits >= HALF_INFINITY) & REBIAS)) << DROPPED_BITS);
    vec_t magnitude =
        vec_select(bits < HALF_LEAST_NORMAL, __builtin_convertvector(bits, vec_t) * 0x1p-24F, normal);
    return (vec_t)((uvec_t)magnitude | (half & HALF_SIGN) << 16);
}

/* It rounds to the nearest, and ties to even. Adding 0.5 does that for a small number, since the sum's last
 * place is worth 2^-24. */
INLINE void vec_store_halves(void *to, vec_t a) {
    uvec_t bits = (uvec_t)a & INT32_MAX;
    vec_t magnitude = (vec_t)bits;
    uvec_t normal =
        ((bits + (1 << (DROPPED_BITS - 1)) - 1 + (bits >> DROPPED_BITS & 1)) >> DROPPED_BITS) - REBIAS;
    uvec_t small = (uvec_t)(magnitude + 0.5F) - (uvec_t)vec_splat(0.5F);
    vec_t half = vec_select(magnitude < 0x1p-14F, (vec_t)small, (vec_t)(HALF_NAN + (uvec_t){0}));
    half = vec_select(magnitude >= 0x1p-14F, (vec_t)normal, half);
    half = vec_select(magnitude >= 0x1p16F, (vec_t)(HALF_INFINITY + (uvec_t){0}), half);
    *(halves_t *)to = __builtin_convertvector((uvec_t)half | ((uvec_t)a >> 16 & HALF_SIGN), halves_t);
}

static bool has_integers(void) {
    return false;
}

#include "kernels/cpu/ops/all.h"
