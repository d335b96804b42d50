/* The CPU's narrow numbers: products of 8-bit and 16-bit integers, and keys and values in float16. */
#include <stdlib.h>
#include <string.h>

#include "tests/kernels/suites.h"

ISSUE(issue_mlp, c->op->mlp(worker, c->weights, c->x, c->rows, c->out, c->stride))
ISSUE(issue_project, c->op->project(worker, c->weights, c->x, c->rows, c->slots, c->out, c->stride))
ISSUE(issue_project_edges, c->op->project_edges(worker, c->weights, c->edges.features, &c->keys, c->out))

/* ---- Products ---- */

/* An MLP whose first product alone is narrow. The reference gets the same weights, rounded. `fill` may change
 * them first. */
static void narrow_mlp(harness_t *h, k_precision precision, void (*fill)(const k_matrix *), k_mlp pair[2]) {
    failure_t why;
    h->precision = K_EXACT;
    random_mlp(h, h->shape.hidden, pair);
    h->precision = pair[DEVICE].first.precision = precision;
    if (fill)
        fill(&pair[HOST].first);
    ck_assert(h->backend->store_matrix(h->backend, &pair[DEVICE].first, pair[HOST].first.data, &why));
    reference_round_columns(&pair[HOST].first, h->backend->product_bits[precision],
                            strcmp(h->backend->device, "avx2") == 0);
}

static const float *run_mlp(harness_t *h, const k_mlp pair[2], const float *x, int rows) {
    int width = h->shape.width;
    mirror_t out = harness_output(h, (size_t)rows * width);
    harness_run(
        h, issue_mlp,
        &(call_t){
            .op = h->op, .weights = &pair[DEVICE], .x = x, .rows = rows, .out = out.device, .stride = width});
    return harness_fetch_output(h, out, (size_t)rows * width);
}

static void expect_rounded(harness_t *h, const k_mlp pair[2], mirror_t x, int rows) {
    int width = h->shape.width;
    const float *got = run_mlp(h, pair, x.device, rows);
    for (int row = 0; row < rows; row++) {
        float *rounded = (float *)x.host + row * width;
        double expected[K_MAX_WIDTH];
        reference_round_row(rounded, width, h->backend->product_bits[h->precision]);
        reference_mlp(&h->shape, &pair[HOST], rounded, expected);
        harness_expect(h, got + row * width, expected, width, "a narrow product", row);
    }
}

/* Random rows, in which no number lies halfway between two of 8 bits. */
static mirror_t rows_without_ties(harness_t *h, int rows) {
    int width = h->shape.width;
    mirror_t buffer = harness_rows(h, rows, h->shape.hidden, width, 3);
    for (float *x = buffer.host; x < (float *)buffer.host + rows * width; x += width) {
        float rounded[K_MAX_WIDTH];
        memcpy(rounded, x, width * sizeof *x);
        reference_round_row(rounded, width, 8);
        for (int i = 0; i < width; i++)
            x[i] += 0.1F * (rounded[i] - x[i]);
    }
    harness_store(h, buffer, rows * sizeof(float) * width);
    return buffer;
}

/* The tolerance lets a 16-bit number that lies on a tie round either way. 8 bits are off by 50 times as much.
 */
START_TEST(a_product_is_that_of_the_rounded_operands) {
    harness_t h = harness_open_narrow(_i);
    h.tolerance = 2e-4;
    for (k_precision precision = K_FAST; precision <= K_COARSE; precision++) {
        k_mlp pair[2];
        narrow_mlp(&h, precision, NULL, pair);
        for (int i = 0; i < COUNT_OF(ROW_COUNTS); i++)
            expect_rounded(&h, pair, rows_without_ties(&h, ROW_COUNTS[i]), ROW_COUNTS[i]);
    }
    harness_close(&h);
}
END_TEST

/* Column c has equal weights, whose sign flips every c + 1 rows. The padding stays zero. */
static void fill_with_extremes(const k_matrix *matrix) {
    float *weights = matrix->data;
    for (int i = 0; i < matrix->in * matrix->out; i++)
        if (weights[i] != 0)
            weights[i] = (i / matrix->out / (i % matrix->out + 1) + i) % 2 ? -0.1F : 0.1F;
}

START_TEST(the_largest_operands_overflow_no_sum) {
    enum { ROWS = 4 };
    harness_t h = harness_open_narrow(_i);
    h.tolerance = 2e-4;
    for (k_precision precision = K_FAST; precision <= K_COARSE; precision++) {
        k_mlp pair[2];
        narrow_mlp(&h, precision, fill_with_extremes, pair);
        mirror_t x = harness_rows(&h, ROWS, 0, h.shape.width, 0);
        for (int c = 0; c < h.shape.hidden; c++) {
            const float column[ROWS] = {2, -2, c % 2 ? 2 : -2, c == 1 ? 2 : 0};
            for (int row = 0; row < ROWS; row++)
                ((float *)x.host)[row * h.shape.width + c] = column[row];
        }
        harness_store(&h, x, ROWS * sizeof(float) * h.shape.width);
        expect_rounded(&h, pair, x, ROWS);
    }
    harness_close(&h);
}
END_TEST

START_TEST(a_row_depends_on_no_other_and_keeps_its_nan) {
    enum { ROWS = 11, SPOILED = 4 };
    harness_t h = harness_open_narrow(_i);
    int width = h.shape.width;
    for (k_precision precision = K_FAST; precision <= K_COARSE; precision++) {
        k_mlp pair[2];
        narrow_mlp(&h, precision, NULL, pair);
        mirror_t x = harness_rows(&h, ROWS, h.shape.hidden, width, 3);
        ((float *)x.host)[SPOILED * width + 3] = NAN;
        harness_store(&h, x, ROWS * sizeof(float) * width);
        const float *together = run_mlp(&h, pair, x.device, ROWS);
        ck_assert(isnan(together[SPOILED * width]));
        for (int row = 0; row < ROWS; row++)
            if (row != SPOILED)
                ck_assert_mem_eq(together + row * width,
                                 run_mlp(&h, pair, (float *)x.device + row * width, 1),
                                 width * sizeof(float));
    }
    harness_close(&h);
}
END_TEST

/* These have the deepest and the widest products, and those that add to their output. */
START_TEST(the_layers_work_in_8_bits) {
    harness_t h = harness_open_narrow(_i);
    h.precision = K_COARSE;
    h.tolerance = 0.15;
    check_some_attention(&h);
    check_some_embeddings(&h);
    harness_close(&h);
}
END_TEST

/* ---- Keys and values ---- */

START_TEST(attend_reads_half_keys) {
    harness_t h = harness_open_narrow(_i);
    check_some_attention(&h);
    harness_close(&h);
}
END_TEST

static void expect_halves(const harness_t *h, const uint16_t *got, const double *expected, int count,
                          const char *what, int row) {
    for (int i = 0; i < count; i++)
        harness_expect(h, &(float){(float)reference_from_half(got[i])}, expected + i, 1, what, row);
}

START_TEST(project_makes_half_keys) {
    enum { ROWS = 7, MAX_COLUMNS = 1024 };
    harness_t h = harness_open_narrow(_i);
    h.tolerance = 3e-3;
    int width = h.shape.width, columns = 6 * h.shape.inner + K_PAD, stride = columns + K_PAD;
    k_matrix pair[2];
    h.precision = _i % 2 ? K_FAST : K_EXACT;
    random_matrix(&h, h.shape.hidden, columns, true, &pair[HOST], &pair[DEVICE]);
    const int32_t slots[ROWS] = {6, 5, -1, 3, 2, 1, 0};
    for (int scatters = 0; scatters < 2; scatters++) {
        mirror_t x = harness_rows(&h, ROWS, h.shape.hidden, width, 3),
                 out = harness_output(&h, ROWS * stride / 2);
        harness_run(&h, issue_project,
                    &(call_t){.op = h.op,
                              .weights = &pair[DEVICE],
                              .x = x.device,
                              .rows = ROWS,
                              .slots = scatters ? harness_copy(&h, slots, sizeof slots).device : NULL,
                              .out = out.device,
                              .stride = stride});
        const float *got = harness_fetch_output(&h, out, ROWS * stride / 2);
        for (int row = 0; row < ROWS; row++) {
            const float *result = got + (scatters ? ROWS - 1 - row : row) * stride / 2;
            int written = scatters && slots[row] < 0 ? 0 : columns;
            double expected[MAX_COLUMNS];
            reference_project(&h.shape, &pair[HOST], (float *)x.host + row * width, expected);
            expect_halves(&h, (const uint16_t *)result, expected, written, "project", row);
            harness_expect_untouched(result + written / 2, (stride - written) / 2);
        }
    }
    harness_close(&h);
}
END_TEST

static const uint16_t *run_project_edges(harness_t *h, const k_matrix *matrix, k_features edges,
                                         k_keys sources) {
    size_t floats = (size_t)edges.capacity * matrix->out / 2;
    mirror_t out = harness_output(h, floats);
    harness_run(
        h, issue_project_edges,
        &(call_t){
            .op = h->op, .weights = matrix, .edges.features = edges, .out = out.device, .keys = sources});
    return (const uint16_t *)harness_fetch_output(h, out, floats);
}

START_TEST(project_edges_reads_and_makes_half_keys) {
    enum { SOURCES = 9 };
    harness_t h = harness_open_narrow(_i);
    h.tolerance = 3e-3;
    int columns = 2 * h.shape.inner, stride = 3 * columns;
    k_matrix pair[2];
    random_matrix(&h, h.shape.hidden, columns, false, &pair[HOST], &pair[DEVICE]);
    mirror_t sources = harness_keys(&h, SOURCES, stride);
    for (int count = 23; count <= 25; count++) {
        mirror_t edges = random_features(&h, count, SOURCES),
                 embedded = harness_rows(&h, count, h.shape.hidden, h.shape.width, 2);
        const uint16_t *got = run_project_edges(&h, &pair[DEVICE], (k_features){edges.device, count, NULL},
                                                (k_keys){sources.device, stride, false, embedded.device});
        for (int edge = 0; edge < count; edge++) {
            double expected[2 * K_MAX_WIDTH];
            reference_project_edge(&pair[HOST], edges.host, edge,
                                   &(k_keys){sources.host, stride, false, embedded.host}, expected);
            expect_halves(&h, got + edge * columns, expected, columns, "project_edges", edge);
        }
    }
    harness_close(&h);
}
END_TEST

/* Every float16 goes through project_edges, which adds the matrix's bias to it and nothing else. The biases
 * make ties, subnormal results and overflows. */
START_TEST(halves_round_to_the_nearest) {
    enum { COLUMNS = 256, EDGES = 65536 / COLUMNS };
    harness_t h = harness_open_narrow(_i);
    k_matrix pair[2];
    random_matrix(&h, h.shape.hidden, COLUMNS, false, &pair[HOST], &pair[DEVICE]);
    mirror_t bias = {(float *)pair[HOST].bias, (float *)pair[DEVICE].bias},
             sources = harness_allocate(&h, 65536 * sizeof(uint16_t)), edges = random_features(&h, EDGES, 1);
    for (int i = 0; i < 65536; i++) {
        const float biases[] = {0, 0x1p-25F, -0x3p-26F, 0x1p-11F, 0.3F, 16, -1e5F};
        ((float *)bias.host)[i % COLUMNS] = biases[i % COLUMNS % COUNT_OF(biases)];
        ((uint16_t *)sources.host)[i] = (uint16_t)i;
        ((k_feature *)edges.host)[i / COLUMNS].source = i / COLUMNS;
    }
    harness_store(&h, bias, COLUMNS * sizeof(float));
    harness_store(&h, sources, 65536 * sizeof(uint16_t));
    harness_store(&h, edges, EDGES * sizeof(k_feature));
    const uint16_t *got = run_project_edges(
        &h, &pair[DEVICE], (k_features){edges.device, EDGES, NULL},
        (k_keys){sources.device, COLUMNS, false, harness_rows(&h, EDGES, 0, h.shape.width, 0).device});
    for (int i = 0; i < 65536; i++) {
        float sum = (float)reference_from_half((uint16_t)i) + pair[HOST].bias[i % COLUMNS];
        if (isnan(sum) ? !isnan(reference_from_half(got[i])) : got[i] != reference_to_half(sum))
            ck_abort_msg("on %s, %a became %#x, not %#x", h.backend->device, sum, got[i],
                         reference_to_half(sum));
    }
    harness_close(&h);
}
END_TEST

/* TRAJD_TEST_COARSE_BITS says what an emulated processor should be found to have. */
START_TEST(the_processor_decides_the_products) {
    harness_t h = harness_open_narrow(_i);
    const char *expected = getenv("TRAJD_TEST_COARSE_BITS");
    const int *bits = h.backend->product_bits;
    ck_assert(bits[K_EXACT] == 32 && bits[K_COARSE] <= bits[K_FAST]);
    if (expected)
        ck_assert_int_eq(bits[K_COARSE], strtol(expected, NULL, 10));
    else if (strcmp(h.backend->device, "avx2") == 0)
        ck_assert(bits[K_FAST] == 16 && bits[K_COARSE] == 8);
    harness_close(&h);
}
END_TEST

void add_narrow_tests(TCase *tests) {
    int variants = harness_narrow_variants(), sets = min_int(variants, harness_instruction_sets());
    tcase_add_loop_test(tests, a_product_is_that_of_the_rounded_operands, 0, variants);
    tcase_add_loop_test(tests, the_largest_operands_overflow_no_sum, 0, variants);
    tcase_add_loop_test(tests, a_row_depends_on_no_other_and_keeps_its_nan, 0, variants);
    tcase_add_loop_test(tests, the_layers_work_in_8_bits, 0, variants);
    tcase_add_loop_test(tests, attend_reads_half_keys, 0, variants);
    tcase_add_loop_test(tests, project_makes_half_keys, 0, variants);
    tcase_add_loop_test(tests, project_edges_reads_and_makes_half_keys, 0, variants);
    tcase_add_loop_test(tests, halves_round_to_the_nearest, 0, sets);
    tcase_add_loop_test(tests, the_processor_decides_the_products, 0, sets);
}
