/* AVX2 with FMA and F16C, which every processor with the other two has: 16 registers of 8 floats. */
#include <immintrin.h>

#define SET cpu_set_avx2
#define SET_NAME "avx2"
#define SET_HAS_BYTES 1
#define SET_HAS_SHORTS 1
#define SET_HAS_PAIRS 0
enum { LANES = 8, TILE_VECTORS = 2, BYTE_TILE_ROWS = 3, BYTE_WORDS = 2, BYTE_OFFSET = 128 };

#include "kernels/cpu/ops/vector.h"

INLINE vec_t vec_fma(vec_t a, vec_t b, vec_t c) {
    return _mm256_fmadd_ps(a, b, c);
}

INLINE vec_t vec_max(vec_t a, vec_t b) {
    return _mm256_max_ps(a, b);
}

INLINE vec_t vec_min(vec_t a, vec_t b) {
    return _mm256_min_ps(a, b);
}

INLINE unsigned vec_nonzero_lanes(vec_t a) {
    return (unsigned)_mm256_movemask_ps(_mm256_cmp_ps(a, _mm256_setzero_ps(), _CMP_NEQ_UQ));
}

INLINE vec_t vec_reduce(vec_t a, int period) {
    if (period <= 4)
        a += _mm256_permute2f128_ps(a, a, 1);
    if (period <= 2)
        a += _mm256_permute_ps(a, 0x4e);
    if (period <= 1)
        a += _mm256_permute_ps(a, 0xb1);
    return a;
}

INLINE vec_t vec_repeat(const float *from, int period) {
    if (period >= LANES)
        return vec_load(from);
    return _mm256_permutevar8x32_ps(vec_load(from), (__m256i)(vec_lanes() & (period - 1)));
}

INLINE vec_t vec_load_halves(const void *from) {
    return _mm256_cvtph_ps(_mm_loadu_si128(from));
}

INLINE void vec_store_halves(void *to, vec_t a) {
    _mm_storeu_si128(to, _mm256_cvtps_ph(a, _MM_FROUND_TO_NEAREST_INT));
}

static bool has_integers(void) {
    return true;
}

INLINE ivec_t ivec_max(ivec_t a, ivec_t b) {
    return (ivec_t)_mm256_max_epi32((__m256i)a, (__m256i)b);
}

INLINE int32_t ivec_largest(ivec_t a) {
    a = ivec_max(a, (ivec_t)_mm256_permute2x128_si256((__m256i)a, (__m256i)a, 1));
    a = ivec_max(a, (ivec_t)_mm256_shuffle_epi32((__m256i)a, 0x4e));
    return ivec_max(a, (ivec_t)_mm256_shuffle_epi32((__m256i)a, 0xb1))[0];
}

/* The pack works within each half of the register, and the permutation restores the order. */
INLINE __m256i round_to_shorts(vec_t first, vec_t second) {
    return _mm256_permute4x64_epi64(_mm256_packs_epi32(_mm256_cvtps_epi32(first), _mm256_cvtps_epi32(second)),
                                    0xd8);
}

INLINE void store_bytes(void *to, const float *x, vec_t inverse) {
    const vec_t offset = vec_splat(BYTE_OFFSET);
    __m256i shorts =
        round_to_shorts(vec_fma(vec_load(x), inverse, offset), vec_fma(vec_load(x + LANES), inverse, offset));
    _mm_storeu_si128(to,
                     _mm_packus_epi16(_mm256_castsi256_si128(shorts), _mm256_extracti128_si256(shorts, 1)));
}

INLINE void store_shorts(void *to, const float *x, vec_t inverse) {
    _mm256_storeu_si256(to, round_to_shorts(vec_load(x) * inverse, vec_load(x + LANES) * inverse));
}

/* Each of these two is one asm statement. Otherwise gcc computes every product of a tile first, and spills
 * the sums.
 *
 * Widening after every product of bytes would be no faster than 16 bits, so two words' products are added
 * first. cpu_packing_t.has_short_sums keeps that from overflowing. */
INLINE vec_t vec_dot_bytes(vec_t sum, const float *a, const vec_t b[BYTE_WORDS]) {
    vec_t first, second;
    __asm__("vpmaddubsw %4, %3, %1\n\tvpmaddubsw %6, %5, %2\n\tvpaddw %2, %1, %1\n\t"
            "vpmaddwd %7, %1, %1\n\tvpaddd %1, %0, %0"
            : "+x"(sum), "=&x"(first), "=&x"(second)
            : "x"(vec_splat_word(a)), "x"(b[0]), "x"(vec_splat_word(a + 1)), "x"(b[1]),
              "x"(_mm256_set1_epi16(1)));
    return sum;
}

INLINE vec_t vec_dot_shorts(vec_t sum, const float *a, vec_t b) {
    vec_t product;
    __asm__("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0"
            : "+x"(sum), "=&x"(product)
            : "x"(vec_splat_word(a)), "x"(b));
    return sum;
}

#include "kernels/cpu/ops/all.h"
