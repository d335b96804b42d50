/* AVX-512: 32 registers of 16 floats. The integer products need VNNI. */
#include <immintrin.h>

#define SET cpu_set_avx512
#define SET_NAME "avx512"
#define SET_HAS_BYTES 1
#define SET_HAS_SHORTS 1
#define SET_HAS_PAIRS 1
enum { LANES = 16, TILE_VECTORS = 4, BYTE_TILE_ROWS = 6, BYTE_WORDS = 1, BYTE_OFFSET = 128 };

#include "kernels/cpu/ops/vector.h"

INLINE vec_t vec_fma(vec_t a, vec_t b, vec_t c) {
    return _mm512_fmadd_ps(a, b, c);
}

INLINE vec_t vec_max(vec_t a, vec_t b) {
    return _mm512_max_ps(a, b);
}

INLINE vec_t vec_min(vec_t a, vec_t b) {
    return _mm512_min_ps(a, b);
}

INLINE unsigned vec_nonzero_lanes(vec_t a) {
    return _mm512_cmpneq_ps_mask(a, _mm512_setzero_ps());
}

INLINE vec_t vec_reduce(vec_t a, int period) {
    if (period <= 8)
        a += _mm512_shuffle_f32x4(a, a, 0x4e);
    if (period <= 4)
        a += _mm512_shuffle_f32x4(a, a, 0xb1);
    if (period <= 2)
        a += _mm512_permute_ps(a, 0x4e);
    if (period <= 1)
        a += _mm512_permute_ps(a, 0xb1);
    return a;
}

INLINE vec_t vec_repeat(const float *from, int period) {
    if (period == 8)
        return _mm512_broadcast_f32x8(_mm256_loadu_ps(from));
    if (period >= LANES)
        return vec_load(from);
    return _mm512_permutexvar_ps((__m512i)(vec_lanes() & (period - 1)), vec_load(from));
}

INLINE vec_t vec_load_halves(const void *from) {
    return _mm512_cvtph_ps(_mm256_loadu_si256(from));
}

INLINE void vec_store_halves(void *to, vec_t a) {
    _mm256_storeu_si256(to, _mm512_cvtps_ph(a, _MM_FROUND_TO_NEAREST_INT));
}

static bool has_integers(void) {
    return __builtin_cpu_supports("avx512vnni");
}

INLINE ivec_t ivec_max(ivec_t a, ivec_t b) {
    return (ivec_t)_mm512_max_epi32((__m512i)a, (__m512i)b);
}

INLINE int32_t ivec_largest(ivec_t a) {
    return _mm512_reduce_max_epi32((__m512i)a);
}

INLINE void store_bytes(void *to, const float *x, vec_t inverse) {
    vec_t offset = vec_fma(vec_load(x), inverse, vec_splat(BYTE_OFFSET));
    _mm_storeu_si128(to, _mm512_cvtepi32_epi8(_mm512_cvtps_epi32(offset)));
}

INLINE void store_shorts(void *to, const float *x, vec_t inverse) {
    _mm256_storeu_si256(to, _mm512_cvtepi32_epi16(_mm512_cvtps_epi32(vec_load(x) * inverse)));
}

/* These are assembly because the file is built without VNNI, and because gcc 12 copies the sums around
 * the intrinsics. */
INLINE vec_t vec_dot_bytes(vec_t sum, const float *a, const vec_t b[BYTE_WORDS]) {
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(vec_splat_word(a)), "v"(b[0]));
    return sum;
}

INLINE vec_t vec_dot_shorts(vec_t sum, const float *a, vec_t b) {
    __asm__ volatile("vpdpwssd %2, %1, %0" : "+v"(sum) : "v"(vec_splat_word(a)), "v"(b));
    return sum;
}

INLINE vec_t vec_dot_short_pair(vec_t sum, const float *a, vec_t b0, vec_t b1) {
    vec_t left, right;
    __asm__ volatile("vpaddw %4, %3, %1\n\tvpaddw %6, %5, %2\n\tvpdpwssd %2, %1, %0"
                     : "+v"(sum), "=&v"(left), "=&v"(right)
                     : "v"(vec_splat_word(a)), "v"(b1), "v"(vec_splat_word(a + 1)), "v"(b0));
    return sum;
}

INLINE int32_t sum_short_pairs(const float *words, int count) {
    __m512i sum = {0};
    for (int i = 0; i < count; i += LANES) {
        __m512i fours = _mm512_maskz_loadu_epi32(count - i < LANES ? 0x0033 : 0x3333, words + i);
        sum = _mm512_add_epi32(sum, _mm512_madd_epi16(fours, _mm512_srli_epi64(fours, 32)));
    }
    return _mm512_reduce_add_epi32(sum);
}

#include "kernels/cpu/ops/all.h"
