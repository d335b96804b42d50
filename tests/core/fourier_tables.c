/* Compares a Fourier table with its branch's definition, for weights unlike the formula weights. */
#include <math.h>
#include <string.h>

#include "base/numbers.h"
#include "kernels/cpu/reference/reference.h"
#include "model/load/fourier_tables.h"
#include "tests/core/suites.h"

enum { WIDTH = 32, BANDS = 6, WAVES = 2 * BANDS + 1 };

typedef struct {
    float frequency[BANDS], first[WAVES * WIDTH], first_bias[WIDTH], gain[WIDTH], shift[WIDTH],
        second[WIDTH * WIDTH];
} random_weights_t;

static void fill(rng *random, float *values, int count, double scale) {
    for (int i = 0; i < count; i++)
        values[i] = (float)rng_between(random, -scale, scale);
}

static branch_weights_t draw_weights(random_weights_t *w, rng *random, double frequency) {
    fill(random, w->frequency, BANDS, frequency);
    fill(random, w->first, WAVES * WIDTH, 0.5);
    fill(random, w->first_bias, WIDTH, 0.5);
    fill(random, w->gain, WIDTH, 1.5);
    fill(random, w->shift, WIDTH, 0.5);
    fill(random, w->second, WIDTH * WIDTH, 0.3);
    return (branch_weights_t){WIDTH,         WIDTH,   BANDS,    w->frequency, w->first,
                              w->first_bias, w->gain, w->shift, w->second};
}

static double cubic_at(const float *c, int stride, double t) {
    return ((c[3 * stride] * t + c[2 * stride]) * t + c[stride]) * t + c[0];
}

static void copy_bytes(void *context, const void *to, const void *host, size_t bytes) {
    (void)context;
    memcpy((void *)to, host, bytes);
}

/* The largest difference from the definition at this value, or NaN if the table leaves the value to that. */
static double table_error(const k_branch *branch, float value) {
    double s = (value - branch->start) * branch->scale, expected[WIDTH] = {0}, worst = 0;
    k_span span = branch->kink_spans[(int)s];
    if (span.count < -1) {
        s = span.first - span.count * (s - floor(s));
        span = branch->kink_spans[(int)s];
    }
    if (span.count < 0)
        return NAN;
    double t = 2 * (s - floor(s)) - 1;
    reference_branch(&(k_shape){.hidden = WIDTH, .width = WIDTH, .bands = BANDS}, branch, value, expected);
    for (int column = 0; column < WIDTH; column++) {
        double got = cubic_at(branch->cubics + (int)s * 4 * WIDTH + column, WIDTH, t);
        for (const k_kink *kink = branch->kinks + span.first; kink < branch->kinks + span.first + span.count;
             kink++)
            got += fmax(cubic_at(kink->cubic, 1, t), 0) * branch->second[kink->unit * WIDTH + column];
        worst = isnan(got) ? INFINITY : fmax(worst, fabs(got - expected[column]));
    }
    return worst;
}

/* Fills the table. Returns the fraction of it that passed its check, and asserts that this matches the
 * definition. The table lasts until the next call. */
static double usable_fraction(const branch_weights_t *weights, k_branch *branch, rng *random) {
    enum { ROWS = 2400, KINKS = 12000 };
    static float cubics[ROWS * 4 * WIDTH];
    static k_span spans[ROWS];
    static k_kink kinks[KINKS];
    ck_assert_int_le(fourier_table_rows(branch->intervals), ROWS);
    ck_assert_int_le(fourier_table_kink_capacity(branch->intervals, WIDTH), KINKS);
    branch->frequency = weights->frequency, branch->first = weights->first,
    branch->first_bias = weights->first_bias;
    branch->norm = (k_norm){weights->gain, weights->shift}, branch->second = weights->second;
    branch->cubics = cubics, branch->kink_spans = spans, branch->kinks = kinks;
    double usable = fourier_table_fill(weights, branch, copy_bytes, NULL);
    for (int i = 0; i < branch->intervals; i++) {
        double error =
            table_error(branch, (float)(branch->start + (i + rng_between(random, 0, 0.99)) / branch->scale));
        ck_assert_msg(!(error >= 5e-5), "interval %d is off by %g", i, error);
    }
    return usable;
}

static const double FREQUENCIES[] = {0, 0.02, 0.5, 3, 1000};

START_TEST(a_table_follows_the_frequencies) {
    rng random = {(uint64_t)_i};
    random_weights_t w;
    branch_weights_t weights = draw_weights(&w, &random, FREQUENCIES[_i]);
    const fourier_table_range_t range = {-30, 100};
    k_branch branch = {.intervals = fourier_table_intervals(w.frequency, BANDS, range)};
    double covered = fourier_table_place(&branch, w.frequency, BANDS, range);
    ck_assert(FREQUENCIES[_i] < 1 ? covered == 1 : covered < 1);
    ck_assert_double_gt(usable_fraction(&weights, &branch, &random), FREQUENCIES[_i] < 1 ? 0.8 : 0);
}

START_TEST(intervals_that_are_too_wide_fail_their_check) {
    rng random = {7};
    random_weights_t w;
    branch_weights_t weights = draw_weights(&w, &random, 1);
    k_branch branch = {.intervals = 20, .start = -5, .scale = 0.25};
    ck_assert_double_eq(usable_fraction(&weights, &branch, &random), 0);
}

/* Training leaves weights like these: the value's own row outweighs the rest, so that the norm's divisor is
 * small near 0, which is where standing agents are. */
START_TEST(a_table_is_as_close_where_the_norm_bends) {
    rng random = {(uint64_t)_i};
    random_weights_t w;
    branch_weights_t weights = draw_weights(&w, &random, 0.05);
    fill(&random, w.first + 2 * BANDS * WIDTH, WIDTH, 0.6);
    const fourier_table_range_t range = {-48, 192};
    k_branch branch = {.intervals = fourier_table_intervals(w.frequency, BANDS, range)};
    fourier_table_place(&branch, w.frequency, BANDS, range);
    usable_fraction(&weights, &branch, &random);
    for (int i = -200; i <= 200; i++)
        ck_assert_double_lt(table_error(&branch, (float)i / 100), 5e-6);
}

void add_fourier_table_tests(TCase *tests) {
    tcase_add_loop_test(tests, a_table_follows_the_frequencies, 0, COUNT_OF(FREQUENCIES));
    tcase_add_loop_test(tests, a_table_is_as_close_where_the_norm_bends, 0, 4);
    tcase_add_test(tests, intervals_that_are_too_wide_fail_their_check);
}
