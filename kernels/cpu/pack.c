#include "kernels/cpu/pack.h"

#include <math.h>
#include <string.h>

#include "base/numbers.h"

static void pack_floats(const k_matrix *matrix, const float *plain, int panel_columns) {
    float *packed = matrix->data;
    for (int first = 0; first < matrix->out; first += panel_columns) {
        int columns = min_int(panel_columns, matrix->out - first);
        for (int k = 0; k < matrix->in; k++, packed += columns)
            memcpy(packed, plain + k * matrix->out + first, (size_t)columns * sizeof *packed);
    }
}

static void pack_pairs(const k_matrix *matrix, const float *plain, int pairs) {
    int in = matrix->in, out = matrix->out, panel_columns = cpu_paired_columns(pairs);
    for (int c = 0; c < out; c++) {
        int first = c - c % panel_columns, columns = min_int(panel_columns, out - first);
        float *head = (float *)matrix->data + first * (CPU_PANEL_HEAD_ROWS + in) + (c - first),
              *weights = head + CPU_PANEL_HEAD_ROWS * columns;
        double squares = 0, products = 0;
        for (int k = 0; k < in; k++)
            squares += (double)plain[k * out + c] * plain[k * out + c];
        float inverse = cpu_inverse_root((float)(squares / in));
        for (int k = 0; k < in; k++)
            weights[k * columns] = plain[k * out + c] * inverse;
        for (int k = 0; k < in; k++)
            if (k % K_PAD < pairs)
                products += (double)weights[k * columns] * weights[(k + pairs) * columns];
        head[0] = squares == 0 ? 0 : 1 / inverse;
        head[columns] = (float)-products;
    }
}

/* Unlike fmax, it is not a call. */
static double larger(double a, double b) {
    return a > b ? a : b;
}

/* The most that the weights of one sign add up to in any of the column's 16-bit sums. */
static double heaviest_short_sum(const float *column, int count) {
    double heaviest = 0;
    for (const float *eight = column; eight < column + count; eight += 8)
        for (const float *w = eight; w < eight + 4; w += 2) {
            double magnitudes = (double)fabsf(w[0]) + fabsf(w[1]) + fabsf(w[4]) + fabsf(w[5]);
            heaviest = larger(heaviest, (magnitudes + fabs((double)w[0] + w[1] + w[4] + w[5])) / 2);
        }
    return heaviest;
}

static double column_unit(const float *column, int count, const cpu_packing_t *packing, int bits) {
    double largest = 0, squares = 0;
    for (int k = 0; k < count; k++) {
        largest = larger(largest, fabsf(column[k]));
        squares += (double)column[k] * column[k];
    }
    double unit = bits == 16 ? larger(largest / CPU_COLUMN_LARGEST, sqrt(squares) / CPU_COLUMN_LENGTH)
                  : packing->has_short_sums ? heaviest_short_sum(column, count) / CPU_SHORT_SUM_WEIGHT
                                            : largest / INT8_MAX;
    return larger(unit, 1e-30);
}

static void pack_integers(const k_matrix *matrix, const float *plain, const cpu_packing_t *packing,
                          int bits) {
    for (int c = 0; c < matrix->out; c++) {
        float column[4 * K_MAX_WIDTH] = {0};
        for (int k = 0; k < matrix->in; k++)
            column[k] = plain[k * matrix->out + c];
        double unit = column_unit(column, matrix->in, packing, bits);
        int first = c - c % packing->panel_columns,
            columns = min_int(packing->panel_columns, matrix->out - first), sum = 0;
        float *head = (float *)matrix->data + first * cpu_column_words(matrix, packing, bits) + (c - first);
        void *weights = head + CPU_PANEL_HEAD_ROWS * columns;
        int64_t pairs = 0;
        for (int k = 0; k < matrix->in; k++) {
            int whole = (int)lrint(column[k] / unit);
            pairs += k % 8 < 2 ? whole * lrint(column[k + 2] / unit) : 0;
            sum += whole;
            if (bits == 8)
                ((int8_t *)weights)[k / 4 * 4 * columns + k % 4] = (int8_t)whole;
            else
                ((int16_t *)weights)[k / 2 * 2 * columns + k % 2] = (int16_t)whole;
        }
        head[0] = (float)unit;
        ((int32_t *)head)[columns] = bits == 8 ? -packing->byte_offset * sum : (int32_t)-pairs;
    }
}

void cpu_pack(const k_matrix *matrix, const float *plain, const cpu_packing_t *packing, int bits) {
    if (bits == 32 && cpu_is_paired(matrix, packing))
        pack_pairs(matrix, plain, packing->pairs);
    else if (bits == 32)
        pack_floats(matrix, plain, matrix->follows_relu ? packing->sparse_columns : packing->panel_columns);
    else
        pack_integers(matrix, plain, packing, bits);
}
