/* How the CPU keeps a matrix: as panels of columns, one after another, of which the last may be narrower.
 *
 * A float panel is [in][columns]. An integer panel is [2 + in / n][columns], in words of 32 bits. Its first
 * row has each column's scale, as a float. The second has the integer that takes `byte_offset` out of the
 * column's sum again. In the rest, a word is n consecutive weights of a column. */
#ifndef TRAJD_KERNELS_CPU_PACK_H
#define TRAJD_KERNELS_CPU_PACK_H

#include "kernels/kernels.h"

/* 16-bit rows and columns are scaled to at most these Euclidean lengths. By Cauchy-Schwarz no dot product
 * then overflows 32 bits, even with every element rounded up. */
#define CPU_ROW_LENGTH 32700.0F
#define CPU_COLUMN_LENGTH 65000.0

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
} cpu_packing_t;

enum { CPU_PANEL_HEAD_ROWS = 2 };

/* The words that each column takes. `bits` is 8 or 16 for integers, and 32 for floats. */
static inline int cpu_column_words(const k_matrix *matrix, int bits) {
    return matrix->in * bits / 32 + (bits < 32 ? CPU_PANEL_HEAD_ROWS : 0);
}

/* `plain` is [in][out]. */
void cpu_pack(const k_matrix *matrix, const float *plain, const cpu_packing_t *packing, int bits);

#endif
