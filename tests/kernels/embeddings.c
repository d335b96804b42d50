/* embed, and the operations on proposed points: trace and gru. */
#include "tests/kernels/suites.h"

ISSUE(issue_embed, c->op->embed(worker, c->weights, c->edges.features, c->normalise, c->out))
ISSUE(issue_trace, c->op->trace(worker, c->weights))
ISSUE(issue_gru, c->op->gru(worker, c->weights, c->edges.features.items, c->rows, c->out))

enum { MAX_STEPS = 8, FEATURE_FLOATS = sizeof(k_feature) / sizeof(float) };

static void check_embed(harness_t *h, const k_embedding pair[2], int32_t count, bool is_counted,
                        bool normalise) {
    int width = h->shape.width, capacity = count + is_counted * 7;
    mirror_t items = random_features(h, capacity, 1), out = harness_output(h, (size_t)capacity * width);
    k_features features = {items.device, capacity,
                           is_counted ? harness_copy(h, &count, sizeof count).device : NULL};
    harness_run(h, issue_embed,
                &(call_t){.op = h->op,
                          .weights = &pair[DEVICE],
                          .edges.features = features,
                          .normalise = normalise,
                          .out = out.device});
    const float *got = harness_fetch_output(h, out, (size_t)capacity * width);
    for (int i = 0; i < count; i++) {
        double expected[K_MAX_WIDTH];
        reference_embed(&h->shape, &pair[HOST], (k_feature *)items.host + i, expected);
        if (normalise)
            reference_norm(&h->shape, NULL, expected, expected);
        harness_expect(h, got + i * width, expected, width, "embed", i);
    }
}

START_TEST(embed_matches_the_definition_inside_and_outside_its_tables) {
    static const int values[] = {0, 1, K_MAX_VALUES};
    harness_t h = harness_open(_i);
    for (int v = 0; v < COUNT_OF(values); v++) {
        k_embedding pair[2];
        random_embedding(&h, values[v], 1, &pair[HOST], &pair[DEVICE]);
        for (int i = 0; i < COUNT_OF(ROW_COUNTS); i++)
            check_embed(&h, pair, ROW_COUNTS[i], (i + v) % 2, i % 3 == 0);
    }
    harness_close(&h);
}
END_TEST

START_TEST(narrow_tables_are_as_close_to_the_definition) {
    harness_t h = harness_open_narrow(_i);
    h.precision = K_EXACT;
    k_embedding pair[2];
    random_embedding(&h, K_MAX_VALUES, 1, &pair[HOST], &pair[DEVICE]);
    check_embed(&h, pair, 97, false, false);
    harness_close(&h);
}
END_TEST

START_TEST(trace_matches) {
    harness_t h = harness_open(_i);
    int steps = h.shape.steps;
    for (int i = 0; i < COUNT_OF(ROW_COUNTS); i++) {
        int rows = ROW_COUNTS[i], repeats = 1 + i % 2;
        mirror_t moves = harness_rows(&h, rows * repeats, K_PAD, K_PAD, 2);
        mirror_t turns = i % 3 ? harness_rows(&h, rows * repeats, K_PAD, K_PAD, 2) : (mirror_t){0};
        mirror_t out = harness_output(&h, (size_t)rows * steps * FEATURE_FLOATS);
        harness_run(
            &h, issue_trace,
            &(call_t){.op = h.op,
                      .weights = &(k_trace){moves.device, turns.device, rows, repeats, K_PAD, out.device}});
        const k_feature *got =
            (const void *)harness_fetch_output(&h, out, (size_t)rows * steps * FEATURE_FLOATS);
        for (int row = 0; row < rows; row++) {
            double expected[MAX_STEPS][K_MAX_VALUES];
            reference_trace(&h.shape, &(k_trace){moves.host, turns.host, rows, repeats, K_PAD, NULL}, row,
                            expected);
            for (int step = 0; step < steps; step++, got++) {
                harness_expect(&h, got->value, expected[step], K_MAX_VALUES, "trace", row);
                if (got->category != 0 || got->source != 0)
                    ck_abort_msg("a traced point has a category or a source");
            }
        }
    }
    harness_close(&h);
}
END_TEST

static void check_gru(harness_t *h, const int *counts, int cases) {
    int width = h->shape.width, steps = h->shape.steps;
    k_gru pair[2];
    random_gru(h, 2 + h->shape.modes % 2, pair);
    for (int i = 0; i < cases; i++) {
        int rows = counts[i];
        mirror_t points = random_features(h, rows * steps, 1), out = harness_output(h, (size_t)rows * width);
        harness_run(h, issue_gru,
                    &(call_t){.op = h->op,
                              .weights = &pair[DEVICE],
                              .edges.features.items = points.device,
                              .rows = rows,
                              .out = out.device});
        const float *got = harness_fetch_output(h, out, (size_t)rows * width);
        for (int row = 0; row < rows; row++) {
            double expected[K_MAX_WIDTH];
            reference_gru(&h->shape, &pair[HOST], (k_feature *)points.host + row * steps, expected);
            harness_expect(h, got + row * width, expected, width, "gru", row);
        }
    }
}

START_TEST(gru_matches) {
    harness_t h = harness_open(_i);
    int modes = h.shape.modes;
    const int counts[] = {0, 1, modes, 2 * modes, (MAX_AGENTS - 1) * modes, MAX_AGENTS * modes};
    check_gru(&h, counts, COUNT_OF(counts));
    harness_close(&h);
}
END_TEST

void check_some_embeddings(harness_t *h) {
    k_embedding pair[2];
    random_embedding(h, 2, 1, &pair[HOST], &pair[DEVICE]);
    check_embed(h, pair, 19, true, true);
    check_gru(h, (int[]){13}, 1);
}

void add_embedding_tests(TCase *tests) {
    tcase_add_loop_test(tests, embed_matches_the_definition_inside_and_outside_its_tables, 0,
                        harness_variants());
    tcase_add_loop_test(tests, narrow_tables_are_as_close_to_the_definition, 0, harness_narrow_variants());
    tcase_add_loop_test(tests, trace_matches, 0, 2 * harness_instruction_sets());
    tcase_add_loop_test(tests, gru_matches, 0, harness_variants());
}
