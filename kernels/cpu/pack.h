/* How the CPU keeps a matrix: as panels of columns, one after another, of which the last may be narrower.
 *
 * A float panel is [in][columns]. An integer panel is [2 + in / n][columns], in words of 32 bits. Its first
 * row has each column's scale, as a float. The second has the integer that takes `byte_offset` out of the
 * column's sum again, or with 16 bits minus the dot products of its paired words. In the rest,
 * a word is n consecutive weights of a column.
 *
 * A paired panel is [2 + in][columns], of floats. Its first row has each column's scale, and the second minus
 * the sum of the products of its pairs. The rest are the weights, divided by the scale. */
#ifndef TRAJD_KERNELS_CPU_PACK_H
#define TRAJD_KERNELS_CPU_PACK_H

#include <string.h>

#include "kernels/kernels.h"

/* 16-bit rows and columns are scaled to at most these Euclidean lengths. By Cauchy-Schwarz no dot product
 * then overflows 32 bits, even with every element rounded up. */
#define CPU_ROW_LENGTH 32700.0F
#define CPU_COLUMN_LENGTH 65000.0

/* No element of theirs is larger than these, so that one of a row and one of a column add up in 16 bits. */
#define CPU_ROW_LARGEST 12000.0F
#define CPU_COLUMN_LARGEST 20700.0

/* A sum of products of unsigned bytes fits in 16 bits if its positive weights add up to at most 128, and its
 * negative ones too. Rounding may add half a unit to each of the four. */
#define CPU_SHORT_SUM_WEIGHT 126.0

/* What an instruction set's products need of a packed matrix. */
typedef struct {
    int panel_columns;
    /* This is added to each 8-bit element of a row, for instructions that want one operand unsigned. */
    int byte_offset;
    /* The products of 8-bit weights 0, 1, 4 and 5 of every eight are summed in 16 bits, as are those of the
     * other four. Columns are scaled so that no row can make such a sum overflow. */
    bool has_short_sums;
    int sparse_columns; /* of the float panels of a matrix that follows a ReLU */
    /* Unless this is 0, other float32 matrices have paired panels. In every K_PAD terms along the depth, term
     * k pairs with term k + pairs, for each k below `pairs`. See ops/paired_product.h. */
    int pairs;
} cpu_packing_t;

enum { CPU_PANEL_HEAD_ROWS = K_MATRIX_SPARE_ROWS };

/* Zen 5 is fastest with many pairs. Zen 4 finishes only two vector instructions in a cycle, loads included,
 * so it gains only with few pairs, and with square tiles, which load least. */
enum { CPU_FEW_PAIRS = 3, CPU_MANY_PAIRS = 5 };

static inline int cpu_paired_columns(int pairs) {
    return pairs == CPU_FEW_PAIRS ? 64 : 32;
}

static inline bool cpu_is_paired(const k_matrix *matrix, const cpu_packing_t *packing) {
    return packing->pairs > 0 && !matrix->follows_relu;
}

/* The power of two whose square brings `mean_square` between 1/2 and 2, or as near as 2^63 can. */
static inline float cpu_inverse_root(float mean_square) {
    uint32_t bits;
    memcpy(&bits, &mean_square, sizeof bits);
    bits = (190 - (bits >> 24 & 127)) << 23;
    memcpy(&mean_square, &bits, sizeof bits);
    return mean_square;
}

/* The words that each column takes. `bits` is 8 or 16 for integers, and 32 for floats. */
static inline int cpu_column_words(const k_matrix *matrix, const cpu_packing_t *packing, int bits) {
    return matrix->in * bits / 32 + (bits < 32 || cpu_is_paired(matrix, packing) ? CPU_PANEL_HEAD_ROWS : 0);
}

/* `plain` is [in][out]. */
void cpu_pack(const k_matrix *matrix, const float *plain, const cpu_packing_t *packing, int bits);

#endif
