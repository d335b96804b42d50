/* project, project_edges, mlp and copy_rows. */
#include <string.h>

#include "tests/kernels/suites.h"

ISSUE(issue_project, c->op->project(worker, c->weights, c->x, c->rows, c->slots, c->out, c->stride))
ISSUE(issue_project_edges, c->op->project_edges(worker, c->weights, c->edges.features, &c->keys, c->out))
ISSUE(issue_mlp, c->op->mlp(worker, c->weights, c->x, c->rows, c->out, c->stride))
ISSUE(issue_copy, c->op->copy_rows(worker, c->x, c->from_slots, c->rows, c->out, c->slots))

enum { MAX_COLUMNS = 1024 };

/* Slots that reverse the order of the rows. With `skips`, every fourth row is left out. */
static mirror_t backwards(harness_t *h, int rows, bool skips) {
    int32_t slots[MAX_ROWS];
    for (int i = 0; i < rows; i++)
        slots[i] = skips && i % 4 == 2 ? -1 : rows - 1 - i;
    return harness_copy(h, slots, rows * sizeof *slots);
}

static void check_project(harness_t *h, const k_matrix pair[2], int rows, bool scatters) {
    int width = h->shape.width, columns = pair[HOST].out, stride = columns + K_PAD;
    mirror_t x = harness_rows(h, rows, h->shape.hidden, width, 3),
             out = harness_output(h, (size_t)rows * stride);
    mirror_t slots = scatters ? backwards(h, rows, true) : (mirror_t){0};
    harness_run(h, issue_project,
                &(call_t){.op = h->op,
                          .weights = &pair[DEVICE],
                          .x = x.device,
                          .rows = rows,
                          .slots = slots.device,
                          .out = out.device,
                          .stride = stride});
    const float *got = harness_fetch_output(h, out, (size_t)rows * stride);
    for (int row = 0; row < rows; row++) {
        const float *result = got + (scatters ? rows - 1 - row : row) * stride;
        int written = scatters && ((int32_t *)slots.host)[row] < 0 ? 0 : columns;
        double expected[MAX_COLUMNS];
        reference_project(&h->shape, &pair[HOST], (float *)x.host + row * width, expected);
        harness_expect(h, result, expected, written, "project", row);
        harness_expect_untouched(result + written, stride - written);
    }
}

START_TEST(project_matches) {
    harness_t h = harness_open(_i);
    const int widths[] = {2 * h.shape.inner, 6 * h.shape.inner + K_PAD};
    for (int w = 0; w < COUNT_OF(widths); w++) {
        k_matrix pair[2];
        random_matrix(&h, h.shape.hidden, widths[w], true, &pair[HOST], &pair[DEVICE]);
        for (int i = 0; i < COUNT_OF(ROW_COUNTS); i++)
            check_project(&h, pair, ROW_COUNTS[i], (i + w) % 2);
    }
    harness_close(&h);
}
END_TEST

static void check_project_edges(harness_t *h, const int *counts, int cases) {
    enum { SOURCES = 9 };
    int columns = 2 * h->shape.inner, stride = 3 * columns;
    k_matrix pair[2];
    random_matrix(h, h->shape.hidden, columns, false, &pair[HOST], &pair[DEVICE]);
    mirror_t sources = harness_rows(h, SOURCES, stride, stride, 1);
    for (int i = 0; i < cases; i++) {
        int32_t count = counts[i], capacity = count + i % 2 * 5;
        mirror_t edges = random_features(h, capacity, SOURCES),
                 out = harness_output(h, (size_t)capacity * columns);
        mirror_t embedded = harness_rows(h, capacity, h->shape.hidden, h->shape.width, 2);
        k_features features = {edges.device, capacity,
                               i % 2 ? harness_copy(h, &count, sizeof count).device : NULL};
        harness_run(h, issue_project_edges,
                    &(call_t){.op = h->op,
                              .weights = &pair[DEVICE],
                              .edges.features = features,
                              .out = out.device,
                              .keys = {(float *)sources.device + columns, stride, false, embedded.device}});
        const float *got = harness_fetch_output(h, out, (size_t)capacity * columns);
        for (int edge = 0; edge < count; edge++) {
            double expected[MAX_COLUMNS];
            reference_project_edge(&pair[HOST], edges.host, edge,
                                   &(k_keys){(float *)sources.host + columns, stride, false, embedded.host},
                                   expected);
            harness_expect(h, got + edge * columns, expected, columns, "project_edges", edge);
        }
    }
}

START_TEST(project_edges_matches) {
    harness_t h = harness_open(_i);
    check_project_edges(&h, ROW_COUNTS, COUNT_OF(ROW_COUNTS));
    harness_close(&h);
}
END_TEST

/* 10^-6 to 10^6, and now and then zero. */
static double size_of(int index) {
    return index % 11 == 7 ? 0 : pow(10, index * 5 % 13 - 6);
}

/* A paired product adds rows to columns, so it must bring them to one size first. */
START_TEST(a_product_is_as_accurate_whatever_the_size_of_its_rows_and_columns) {
    enum { ROWS = 13 };
    harness_t h = harness_open(_i);
    int width = h.shape.width, columns = 2 * h.shape.inner;
    k_matrix pair[2];
    failure_t why;
    random_matrix(&h, h.shape.hidden, columns, false, &pair[HOST], &pair[DEVICE]);
    mirror_t x = harness_rows(&h, ROWS, h.shape.hidden, width, 2), zeros = harness_rows(&h, 1, 0, columns, 0),
             edges = random_features(&h, ROWS, 1), out = harness_output(&h, (size_t)ROWS * columns);
    for (int i = 0; i < width * columns; i++)
        ((float *)pair[HOST].data)[i] *= (float)size_of(i % columns);
    for (int i = 0; i < ROWS * width; i++)
        ((float *)x.host)[i] *= (float)size_of(i / width);
    harness_store(&h, x, ROWS * sizeof(float) * width);
    ck_assert(h.backend->store_matrix(h.backend, &pair[DEVICE], pair[HOST].data, &why));
    harness_run(&h, issue_project_edges,
                &(call_t){.op = h.op,
                          .weights = &pair[DEVICE],
                          .edges.features = {edges.device, ROWS, NULL},
                          .out = out.device,
                          .keys = {zeros.device, columns, false, x.device}});
    const float *got = harness_fetch_output(&h, out, (size_t)ROWS * columns);
    for (int row = 0; row < ROWS; row++) {
        double expected[MAX_COLUMNS];
        reference_project_edge(&pair[HOST], edges.host, row, &(k_keys){zeros.host, columns, false, x.host},
                               expected);
        for (int c = 0; c < columns; c++)
            ck_assert_double_le(fabs(got[row * columns + c] - expected[c]),
                                h.tolerance * size_of(row) * size_of(c));
    }
    harness_close(&h);
}
END_TEST

static void check_mlp(harness_t *h, const int *counts, int cases) {
    static const int outputs[] = {1, 40, 64, 120};
    for (int i = 0; i < cases; i++) {
        k_mlp pair[2];
        random_mlp(h, outputs[i % COUNT_OF(outputs)], pair);
        int rows = counts[i], columns = pair[HOST].second.out, stride = columns + 2 * K_PAD;
        mirror_t x = harness_rows(h, rows, h->shape.hidden, h->shape.width, 3),
                 out = harness_output(h, (size_t)rows * stride);
        harness_run(h, issue_mlp,
                    &(call_t){.op = h->op,
                              .weights = &pair[DEVICE],
                              .x = x.device,
                              .rows = rows,
                              .out = out.device,
                              .stride = stride});
        const float *got = harness_fetch_output(h, out, (size_t)rows * stride);
        for (int row = 0; row < rows; row++) {
            double expected[MAX_COLUMNS];
            reference_mlp(&h->shape, &pair[HOST], (float *)x.host + row * h->shape.width, expected);
            harness_expect(h, got + row * stride, expected, columns, "mlp", row);
            harness_expect_untouched(got + row * stride + columns, stride - columns);
        }
    }
}

START_TEST(mlp_matches) {
    harness_t h = harness_open(_i);
    check_mlp(&h, ROW_COUNTS, COUNT_OF(ROW_COUNTS));
    harness_close(&h);
}
END_TEST

START_TEST(copy_rows_gathers_and_scatters) {
    harness_t h = harness_open(_i);
    int width = h.shape.width;
    for (int i = 0; i < COUNT_OF(ROW_COUNTS); i++) {
        int rows = ROW_COUNTS[i];
        mirror_t x = harness_rows(&h, rows, width, width, 1), out = harness_output(&h, (size_t)rows * width),
                 slots = backwards(&h, rows, false);
        harness_run(&h, issue_copy,
                    &(call_t){.op = h.op,
                              .x = x.device,
                              .rows = rows,
                              .out = out.device,
                              .slots = i % 2 ? slots.device : NULL,
                              .from_slots = i % 2 ? NULL : slots.device});
        const float *got = harness_fetch_output(&h, out, (size_t)rows * width);
        for (int row = 0; row < rows; row++)
            ck_assert_mem_eq(got + row * width, (float *)x.host + (rows - 1 - row) * width,
                             width * sizeof(float));
    }
    harness_close(&h);
}
END_TEST

void check_some_products(harness_t *h) {
    static const int counts[] = {3, 33};
    k_matrix pair[2];
    random_matrix(h, h->shape.hidden, 2 * h->shape.inner, true, &pair[HOST], &pair[DEVICE]);
    check_project(h, pair, 11, true);
    check_project_edges(h, counts, COUNT_OF(counts));
    check_mlp(h, counts, COUNT_OF(counts));
}

void add_product_tests(TCase *tests) {
    tcase_add_loop_test(tests, project_matches, 0, harness_variants());
    tcase_add_loop_test(tests, project_edges_matches, 0, harness_variants());
    tcase_add_loop_test(tests, a_product_is_as_accurate_whatever_the_size_of_its_rows_and_columns, 0,
                        harness_instruction_sets());
    tcase_add_loop_test(tests, mlp_matches, 0, harness_variants());
    tcase_add_loop_test(tests, copy_rows_gathers_and_scatters, 0, harness_instruction_sets());
}
