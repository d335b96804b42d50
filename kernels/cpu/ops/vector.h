/* The vector type that the operations in this folder are written in, once for all instruction sets.
 *
 * A file in ../sets defines its constants, includes this, defines has_integers and the functions declared at
 * the end, and includes all.h. The plain reference for each operation is in ../reference.
 *
 *   LANES           The floats in a vector.
 *   TILE_VECTORS    The width of a product's tile.
 *   BYTE_TILE_ROWS  The height of an 8-bit product's tile.
 *   BYTE_WORDS      The words along the depth that vec_dot_bytes takes at once.
 *   BYTE_OFFSET     See cpu_packing_t. */
#ifndef TRAJD_KERNELS_CPU_OPS_VECTOR_H
#define TRAJD_KERNELS_CPU_OPS_VECTOR_H

#include <string.h>

#include "base/numbers.h"
#include "kernels/cpu/worker.h"

/* Forced inlining makes tile sizes constants, so that loops are unrolled and sums stay in registers. Clang
 * would take over ten minutes to instrument the result for the fuzzers. */
#if defined(__clang__) && defined(__SANITIZE_ADDRESS__)
#define INLINE static inline
#define UNROLLED
#else
#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 8")
#endif

enum { CACHE_LINE = 64 };

typedef float vec_t __attribute__((vector_size(LANES * sizeof(float))));
typedef int32_t ivec_t __attribute__((vector_size(LANES * sizeof(float))));
typedef uint32_t uvec_t __attribute__((vector_size(LANES * sizeof(float))));
typedef float unaligned_vec_t __attribute__((vector_size(LANES * sizeof(float)), aligned(4), may_alias));

INLINE vec_t vec_load(const void *from) {
    return *(const unaligned_vec_t *)from;
}

INLINE void vec_store(float *to, vec_t a) {
    *(unaligned_vec_t *)to = a;
}

INLINE vec_t vec_splat(float value) {
    return value - (vec_t){0};
}

/* Copies 32 bits of any type to every lane. */
INLINE vec_t vec_splat_word(const void *from) {
    int32_t word;
    memcpy(&word, from, sizeof word);
    return (vec_t)(word + (ivec_t){0});
}

/* 0, 1, 2, ... */
INLINE ivec_t vec_lanes(void) {
    static const int32_t numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return (ivec_t)vec_load(numbers);
}

INLINE vec_t vec_select(ivec_t mask, vec_t yes, vec_t no) {
    return (vec_t)(((ivec_t)yes & mask) | ((ivec_t)no & ~mask));
}

INLINE vec_t vec_fma(vec_t a, vec_t b, vec_t c);
/* These two propagate a NaN in `b`. */
INLINE vec_t vec_max(vec_t a, vec_t b);
INLINE vec_t vec_min(vec_t a, vec_t b);
/* Bit i is set unless lane i is zero. */
INLINE unsigned vec_nonzero_lanes(vec_t a);
/* Each lane becomes the sum of the lanes that are a multiple of `period`, a power of two, away from it. */
INLINE vec_t vec_reduce(vec_t a, int period);
/* Lane i is from[i % period]. It may read a whole vector. */
INLINE vec_t vec_repeat(const float *from, int period);
/* These read and write LANES float16 numbers. A number too large for that becomes infinite. */
INLINE vec_t vec_load_halves(const void *from);
INLINE void vec_store_halves(void *to, vec_t a);

#if SET_HAS_PAIRS
/* sum + a b, and sum + (a + b) (c + d). They are assembly, so that gcc keeps a tile's steps in order.
 * Otherwise it makes all the additions first, and spills them. */
INLINE vec_t vec_add_product(vec_t sum, vec_t a, vec_t b) {
    __asm__ volatile("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
}

INLINE vec_t vec_add_pair(vec_t sum, vec_t a, vec_t b, vec_t c, vec_t d) {
    vec_t left, right;
    __asm__ volatile("vaddps %4, %3, %1\n\tvaddps %6, %5, %2\n\tvfmadd231ps %2, %1, %0"
                     : "+v"(sum), "=&v"(left), "=&v"(right)
                     : "v"(a), "v"(b), "v"(c), "v"(d));
    return sum;
}
#endif

/* In the dot products, `sum` and `b` hold integers despite their type: with casts, gcc 12 keeps a tile's sums
 * in memory, which halves the speed. `a` points to words of 32 bits, which all lanes share. */
#if SET_HAS_BYTES
INLINE ivec_t ivec_max(ivec_t a, ivec_t b);
INLINE int32_t ivec_largest(ivec_t a);
/* Stores K_PAD bytes: x times `inverse`, rounded, plus BYTE_OFFSET. */
INLINE void store_bytes(void *to, const float *x, vec_t inverse);
/* Adds to each lane the dot products of the four bytes in a[i] and in that lane of b[i], for each i. */
INLINE vec_t vec_dot_bytes(vec_t sum, const float *a, const vec_t b[BYTE_WORDS]);
#endif
#if SET_HAS_SHORTS
/* The same for 16-bit integers, with no offset and one word. */
INLINE void store_shorts(void *to, const float *x, vec_t inverse);
INLINE vec_t vec_dot_shorts(vec_t sum, const float *a, vec_t b);
#endif
#if SET_HAS_PAIRS
/* Adds the dot product of a[0] + b1 and a[1] + b0. */
INLINE vec_t vec_dot_short_pair(vec_t sum, const float *a, vec_t b0, vec_t b1);
/* The sum of the dot products of words 0 and 1 of every four. */
INLINE int32_t sum_short_pairs(const float *words, int count);
#endif

#endif
