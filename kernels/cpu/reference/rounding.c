#include "kernels/cpu/pack.h"
#include "kernels/cpu/reference/reference.h"

static void round_to_unit(float *x, int count, int stride, double unit) {
    for (int i = 0; i < count && unit > 0; i++)
        x[i * stride] = (float)(rint(x[i * stride] / unit) * unit);
}

static double largest_of(const float *x, int count, int stride) {
    double largest = 0;
    for (int i = 0; i < count; i++)
        largest = fabsf(x[i * stride]) > largest ? fabsf(x[i * stride]) : largest;
    return largest;
}

static double length_of(const float *x, int count, int stride) {
    double squares = 0;
    for (int i = 0; i < count; i++)
        squares += (double)x[i * stride] * x[i * stride];
    return sqrt(squares);
}

static double heaviest_short_sum(const float *column, int count, int stride) {
    double heaviest = 0;
    for (int first = 0; first < count; first += 8) {
        double sums[2][2] = {{0}}; /* [which sum][sign] */
        for (int k = first; k < first + 8; k++) {
            double *sum = &sums[k / 2 % 2][column[k * stride] < 0];
            *sum += fabsf(column[k * stride]);
            heaviest = *sum > heaviest ? *sum : heaviest;
        }
    }
    return heaviest;
}

void reference_round_row(float *x, int count, int bits) {
    if (bits < 32)
        round_to_unit(x, count, 1,
                      bits == 8 ? largest_of(x, count, 1) / INT8_MAX
                                : fmax(largest_of(x, count, 1) / CPU_ROW_LARGEST,
                                       length_of(x, count, 1) / CPU_ROW_LENGTH));
}

void reference_round_columns(const k_matrix *matrix, int bits, bool has_short_sums) {
    int in = matrix->in, out = matrix->out;
    for (float *column = matrix->data; bits < 32 && column < (float *)matrix->data + out; column++) {
        double largest = largest_of(column, in, out);
        round_to_unit(column, in, out,
                      bits == 16
                          ? fmax(largest / CPU_COLUMN_LARGEST, length_of(column, in, out) / CPU_COLUMN_LENGTH)
                      : has_short_sums ? heaviest_short_sum(column, in, out) / CPU_SHORT_SUM_WEIGHT
                                       : largest / INT8_MAX);
    }
}

double reference_from_half(uint16_t half) {
    int exponent = half >> 10 & 31, fraction = half & 1023;
    double magnitude = exponent == 31  ? (fraction ? NAN : INFINITY)
                       : exponent == 0 ? ldexp(fraction, -24)
                                       : ldexp(1024 + fraction, exponent - 25);
    return half >> 15 ? -magnitude : magnitude;
}

uint16_t reference_to_half(double x) {
    if (!(fabs(x) < 0x1p16))
        return isnan(x) ? 0x7e00 : x < 0 ? 0xfc00 : 0x7c00;
    int exponent = fabs(x) < 0x1p-14 ? -14 : ilogb(x);
    return (uint16_t)((signbit(x) ? 0x8000 : 0) + (exponent + 14) * 1024 +
                      (int)rint(ldexp(fabs(x), 10 - exponent)));
}
