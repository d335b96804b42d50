/* NEON on 64-bit Arm: 32 registers of 4 floats. The 8-bit product needs the dot-product extension, which
 * cores from the Cortex-A55 and A75 on have. A 16-bit product would be no faster than float32. */
#include <arm_neon.h>
#include <sys/auxv.h>

#define SET cpu_set_neon
#define SET_NAME "neon"
#define SET_HAS_BYTES 1
#define SET_HAS_SHORTS 0
#define SET_HAS_PAIRS 0
enum { LANES = 4, TILE_VECTORS = 4, BYTE_TILE_ROWS = 6, BYTE_WORDS = 1, BYTE_OFFSET = 0 };

#include "kernels/cpu/ops/vector.h"

INLINE vec_t vec_fma(vec_t a, vec_t b, vec_t c) {
    return vfmaq_f32(c, a, b);
}

INLINE vec_t vec_max(vec_t a, vec_t b) {
    return vmaxq_f32(a, b);
}

INLINE vec_t vec_min(vec_t a, vec_t b) {
    return vminq_f32(a, b);
}

INLINE unsigned vec_nonzero_lanes(vec_t a) {
    return vaddvq_u32(vbicq_u32((uint32x4_t){1, 2, 4, 8}, vceqzq_f32(a)));
}

INLINE vec_t vec_reduce(vec_t a, int period) {
    if (period <= 2)
        a += vextq_f32(a, a, 2);
    if (period <= 1)
        a += vrev64q_f32(a);
    return a;
}

INLINE vec_t vec_repeat(const float *from, int period) {
    if (period >= LANES)
        return vec_load(from);
    return period == 2 ? vcombine_f32(vld1_f32(from), vld1_f32(from)) : vld1q_dup_f32(from);
}

INLINE vec_t vec_load_halves(const void *from) {
    return vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(from)));
}

INLINE void vec_store_halves(void *to, vec_t a) {
    vst1_u16(to, vreinterpret_u16_f16(vcvt_f16_f32(a)));
}

static bool has_integers(void) {
    return getauxval(AT_HWCAP) & HWCAP_ASIMDDP;
}

INLINE ivec_t ivec_max(ivec_t a, ivec_t b) {
    return vmaxq_s32(a, b);
}

INLINE int32_t ivec_largest(ivec_t a) {
    return vmaxvq_s32(a);
}

INLINE int8x8_t round_to_bytes(const float *x, vec_t inverse) {
    int16x4_t first = vmovn_s32(vcvtnq_s32_f32(vec_load(x) * inverse));
    return vmovn_s16(vmovn_high_s32(first, vcvtnq_s32_f32(vec_load(x + LANES) * inverse)));
}

INLINE void store_bytes(void *to, const float *x, vec_t inverse) {
    vst1q_s8(to, vcombine_s8(round_to_bytes(x, inverse), round_to_bytes(x + 2 * LANES, inverse)));
}

/* This is assembly because the file is built for every 64-bit core, so the compiler may not use the extension
 * elsewhere. The instruction reads one lane of its last operand, which saves a broadcast. */
INLINE vec_t vec_dot_bytes(vec_t sum, const float *a, const vec_t b[BYTE_WORDS]) {
    float word;
    memcpy(&word, a, sizeof word);
    __asm__(".arch armv8.2-a+dotprod\n\tsdot %0.4s, %1.16b, %2.4b[0]" : "+w"(sum) : "w"(b[0]), "w"(word));
    return sum;
}

#include "kernels/cpu/ops/all.h"
