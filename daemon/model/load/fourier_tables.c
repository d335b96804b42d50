#include "model/load/fourier_tables.h"

#include <float.h>
#include <string.h>

#include "base/numbers.h"
#include "kernels/geometry.h"

/* With n intervals per period, a cubic through Chebyshev nodes approximates a sine to within (2 pi / n)^4 /
 * 3072. */
static const double INTERVALS_PER_PERIOD = 16;
/* Errors are relative to the length of the hidden vector. An interval with more than GOAL is split while
 * there is room, and a fit with more than TOLERANCE is not used. At GOAL, forecasts are about as near to
 * float64's as plain float32 arithmetic leaves them. */
static const double GOAL = 1e-6, TOLERANCE = 1e-5;

enum {
    /* Short ranges, such as angles, can afford more intervals than they need. Each then has fewer kinks. */
    MIN_INTERVALS = 64,
    MAX_INTERVALS = 2048,
    MAX_PIECES = 8,
    NODES = 4,
};

static double intervals_needed(const float *frequency, int bands, fourier_table_range_t range) {
    float highest = 0;
    /* This avoids fmax, which crashes gcc 12 for Arm here. */
    for (int band = 0; band < bands; band++)
        highest = fabsf(frequency[band]) > highest ? fabsf(frequency[band]) : highest;
    return ceil((range.high - range.low) * highest * INTERVALS_PER_PERIOD);
}

int fourier_table_intervals(const float *frequency, int bands, fourier_table_range_t range) {
    return (int)fmin(fmax(intervals_needed(frequency, bands, range), MIN_INTERVALS), MAX_INTERVALS);
}

int fourier_table_rows(int intervals) {
    return intervals + intervals / 8 + 2 * MAX_PIECES;
}

/* A unit's ReLU switches on or off at most about twice per period of the highest frequency. */
int fourier_table_kink_capacity(int intervals, int hidden) {
    return intervals * ((int)(2 * hidden / INTERVALS_PER_PERIOD) + 1) + 2 * hidden;
}

double fourier_table_place(k_branch *branch, const float *frequency, int bands, fourier_table_range_t range) {
    double share = fmin(1, branch->intervals / fmax(1, intervals_needed(frequency, bands, range)));
    branch->start = range.low * share;
    branch->scale = branch->intervals / ((range.high - range.low) * share);
    return share;
}

static void add_row(double *sum, double weight, const float *row, int count) {
    for (int i = 0; i < count; i++)
        sum[i] += weight * row[i];
}

/* Evaluates the branch's hidden units exactly, before their ReLU, at position t (-1 to 1) of an interval. */
static void evaluate(const branch_weights_t *weights, const k_branch *branch, int index, double t,
                     double *units) {
    int hidden = weights->hidden, width = weights->width, bands = weights->bands;
    double value = branch->start + (index + (t + 1) / 2) / branch->scale, mean = 0, variance = 0;
    for (int i = 0; i < hidden; i++)
        units[i] = weights->first_bias[i] + value * weights->first[2 * bands * width + i];
    for (int band = 0; band < bands; band++) {
        double phase = 2 * GEOMETRY_PI * value * weights->frequency[band];
        add_row(units, cos(phase), weights->first + band * width, hidden);
        add_row(units, sin(phase), weights->first + (bands + band) * width, hidden);
    }
    for (int i = 0; i < hidden; i++)
        mean += units[i] / hidden;
    for (int i = 0; i < hidden; i++)
        variance += (units[i] - mean) * (units[i] - mean) / hidden;
    double scale = 1 / sqrt(variance + K_EPSILON);
    for (int i = 0; i < hidden; i++)
        units[i] = (units[i] - mean) * scale * weights->gain[i] + weights->shift[i];
}

/* cubic[unit][n] is the coefficient of t^n. */
static void fit_units(const branch_weights_t *weights, const k_branch *branch, int index, double cubic[][4]) {
    double units[K_MAX_WIDTH];
    for (int node = 0; node < NODES; node++) {
        double t = cos(GEOMETRY_PI * (node + 0.5) / NODES);
        double t2 = 2 * t * t - 1, t3 = (4 * t * t - 3) * t; /* the Chebyshev polynomials there */
        double share[4] = {0.25 - t2 / 2, (t - 3 * t3) / 2, t2, 2 * t3};
        evaluate(weights, branch, index, t, units);
        for (int unit = 0; unit < weights->hidden; unit++)
            for (int n = 0; n < 4; n++)
                cubic[unit][n] = (node ? cubic[unit][n] : 0) + share[n] * units[unit];
    }
}

/* Measures a fit at the interval's ends and its middle, where the error of a Chebyshev fit peaks. */
static double fit_error(const branch_weights_t *weights, const k_branch *branch, int index,
                        double cubic[][4]) {
    double units[K_MAX_WIDTH], worst = 0;
    for (int t = -1; t <= 1; t++) {
        evaluate(weights, branch, index, t, units);
        double errors = 0, squares = DBL_MIN;
        for (int unit = 0; unit < weights->hidden; unit++) {
            const double *c = cubic[unit];
            double error = ((c[3] * t + c[2]) * t + c[1]) * t + c[0] - units[unit];
            errors += error * error;
            squares += units[unit] * units[unit];
        }
        if (!(errors / squares <= worst))
            worst = isnan(errors / squares) ? INFINITY : errors / squares;
    }
    return sqrt(worst);
}

typedef struct {
    const branch_weights_t *weights;
    const k_branch *branch;
    fourier_table_store_t *store;
    void *context;
    int rows_used, kinks_used;
    double cubic[K_MAX_WIDTH][4], error; /* the latest fit */
} filling_t;

/* Fits one piece of an interval that is split into `pieces`. */
static void fit(filling_t *table, int interval, int piece, int pieces) {
    k_branch finer = {.start = table->branch->start, .scale = table->branch->scale * pieces};
    fit_units(table->weights, &finer, interval * pieces + piece, table->cubic);
    table->error = fit_error(table->weights, &finer, interval * pieces + piece, table->cubic);
}

/* Puts the units that are on in the interval's middle through the second matrix, into cubics[4][width].
 * Returns the number of kinks. Since ReLU(c) = c + ReLU(-c), every kink is then off in the middle. */
static int fold_units(const branch_weights_t *weights, double cubic[][4], float *cubics, k_kink *kinks) {
    double sums[4][K_MAX_WIDTH] = {0};
    int count = 0, width = weights->width;
    for (int unit = 0; unit < weights->hidden; unit++) {
        const double *c = cubic[unit];
        double swing = fabs(c[1]) + fabs(c[2]) + fabs(c[3]);
        float sign = c[0] > 0 ? -1 : 1;
        if (fabs(c[0]) < swing)
            kinks[count++] = (k_kink){
                {sign * (float)c[0], sign * (float)c[1], sign * (float)c[2], sign * (float)c[3]}, unit};
        if (c[0] > 0)
            for (int n = 0; n < 4; n++)
                add_row(sums[n], c[n], weights->second + unit * width, width);
    }
    for (int n = 0; n < 4; n++)
        for (int i = 0; i < width; i++)
            cubics[n * width + i] = (float)sums[n][i];
    return count;
}

static double largest_of(const float *row, int width) {
    float largest = FLT_MIN;
    for (int i = 0; i < width; i++)
        largest = fabsf(row[i]) > largest ? fabsf(row[i]) : largest;
    return largest;
}

/* Replaces a row of large coefficients by words that also hold the small ones. The high bits are rounded so
 * that the whole word is nearest to the large coefficient. */
static void pack_words(float *large, const float *small, int width, float *large_unit, float *small_unit) {
    const int32_t step = 1 << (32 - K_CUBIC_SHIFT), most_low = step / 2 - 1;
    double unit = largest_of(large, width) / (0x1p31 - 2 * step),
           low_unit = largest_of(small, width) / most_low;
    for (int i = 0; i < width; i++) {
        int32_t low = (int32_t)lrint(small[i] / low_unit);
        int32_t word = (int32_t)(lrint((large[i] / unit - low) / step) * step + low);
        memcpy(&large[i], &word, sizeof word);
    }
    *large_unit = (float)unit;
    *small_unit = (float)ldexp(low_unit, -K_CUBIC_SHIFT);
}

/* Turns cubics[4][width] into a row of a narrow table, in place. */
static void narrow_cubics(float *cubics, int width) {
    float units[K_PAD] = {0};
    for (int n = 0; n < 2; n++)
        pack_words(cubics + n * width, cubics + (3 - n) * width, width, &units[n], &units[3 - n]);
    memcpy(cubics + 2 * width, units, sizeof units);
}

/* Stores the latest fit as a row of the table. Returns whether the row is usable. */
static bool store_row(filling_t *table, int row) {
    const k_branch *branch = table->branch;
    int width = table->weights->width;
    float cubics[4 * K_MAX_WIDTH] = {0};
    k_kink kinks[K_MAX_WIDTH];
    k_span span = {table->kinks_used, -1};
    if (table->error <= TOLERANCE)
        span.count = fold_units(table->weights, table->cubic, cubics, kinks);
    if (span.first + span.count > fourier_table_kink_capacity(branch->intervals, table->weights->hidden))
        span.count = -1;
    table->store(table->context, branch->kink_spans + row, &span, sizeof span);
    if (span.count < 0)
        return false;
    if (branch->is_narrow)
        narrow_cubics(cubics, width);
    size_t floats = (size_t)k_cubic_floats(branch, width);
    table->store(table->context, branch->cubics + row * floats, cubics, floats * sizeof *cubics);
    table->store(table->context, branch->kinks + span.first, kinks, (size_t)span.count * sizeof *kinks);
    table->kinks_used += span.count;
    return true;
}

/* Returns the fraction of the interval that is usable. */
static double fill_interval(filling_t *table, int interval) {
    fit(table, interval, 0, 1);
    /* A cubic's error falls with the fourth power of the interval's length. */
    int pieces = (int)fmin(ceil(pow(table->error / GOAL, 0.25)), MAX_PIECES), usable = 0;
    pieces = min_int(pieces, fourier_table_rows(table->branch->intervals) - table->rows_used);
    if (pieces < 2)
        return store_row(table, interval);
    k_span split = {table->rows_used, -pieces};
    table->store(table->context, table->branch->kink_spans + interval, &split, sizeof split);
    for (int piece = 0; piece < pieces; piece++) {
        fit(table, interval, piece, pieces);
        usable += store_row(table, table->rows_used++);
    }
    return (double)usable / pieces;
}

/* The intervals around 0 get the spare rows first. A standing agent has the same value there at each step, so
 * its errors add up, where those of a moving one cancel. */
double fourier_table_fill(const branch_weights_t *weights, const k_branch *branch,
                          fourier_table_store_t *store, void *context) {
    filling_t table = {weights, branch, store, context, .rows_used = branch->intervals};
    int zero = min_int((int)(-branch->start * branch->scale), branch->intervals);
    double usable = 0;
    for (int above = zero, below = zero - 1; above < branch->intervals || below >= 0; above++, below--) {
        if (above < branch->intervals)
            usable += fill_interval(&table, above);
        if (below >= 0)
            usable += fill_interval(&table, below);
    }
    return usable / branch->intervals;
}
