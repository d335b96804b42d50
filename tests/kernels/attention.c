#include <string.h>

#include "tests/kernels/suites.h"

ISSUE(issue_attend, c->op->attend(worker, c->weights, &c->edges, &c->keys, c->group, c->out))

enum { SOURCES = 11 };

typedef struct {
    int receivers, group;
    bool per_edge, embedded;
    const int *edge_counts; /* [kinds]: receiver i has edge_counts[i % kinds] edges */
    int kinds;
} attention_case_t;

static void check_attend(harness_t *h, const k_attention pair[2], attention_case_t given) {
    int width = h->shape.width, stride = 2 * h->shape.inner + K_PAD, rows = given.receivers * given.group,
        total = 0;
    k_span spans[MAX_ROWS];
    for (int i = given.receivers - 1; i >= 0; total += spans[i--].count)
        spans[i] = (k_span){total, given.edge_counts[i % given.kinds]};
    mirror_t edges = random_features(h, total, SOURCES),
             sources = harness_keys(h, given.per_edge ? total : SOURCES, stride);
    mirror_t embedding = given.embedded ? harness_rows(h, total, h->shape.hidden, width, 1) : (mirror_t){0};
    mirror_t before = harness_rows(h, rows, h->shape.hidden, width, 2),
             x = harness_output(h, (size_t)rows * width);
    harness_store(h, (mirror_t){before.host, x.device}, (size_t)rows * width * sizeof(float));

    k_edges device = {{given.per_edge ? NULL : edges.device, total, NULL},
                      harness_copy(h, spans, given.receivers * sizeof *spans).device,
                      given.receivers};
    harness_run(h, issue_attend,
                &(call_t){.op = h->op,
                          .weights = &pair[DEVICE],
                          .edges = device,
                          .group = given.group,
                          .out = x.device,
                          .keys = {sources.device, stride, given.per_edge, embedding.device}});
    const float *got = harness_fetch_output(h, x, (size_t)rows * width);
    for (int row = 0; row < rows; row++) {
        double expected[K_MAX_WIDTH];
        reference_widen((float *)before.host + row * width, width, expected);
        reference_attend(&h->shape, &pair[HOST], edges.host, spans[row / given.group],
                         &(k_keys){sources.host, stride, given.per_edge, embedding.host}, expected);
        harness_expect(h, got + row * width, expected, width, "attend", row);
    }
}

START_TEST(attend_matches_with_each_kind_of_keys) {
    static const int edge_counts[] = {7, 0, 1, 2, 33, 5, 6, 16, 17, 31, 32};
    harness_t h = harness_open(_i);
    k_attention pair[2];
    random_attention(&h, pair);
    for (int kind = 0; kind < 8; kind++)
        check_attend(&h, pair,
                     (attention_case_t){COUNT_OF(edge_counts), kind & 4 ? h.shape.modes : 1, kind & 1,
                                        kind & 2, edge_counts, COUNT_OF(edge_counts)});
    harness_close(&h);
}
END_TEST

START_TEST(attend_matches_at_any_number_of_rows) {
    static const int edge_counts[] = {3, 0, 1};
    harness_t h = harness_open(_i);
    k_attention pair[2];
    random_attention(&h, pair);
    for (int i = 0; i < COUNT_OF(ROW_COUNTS); i++)
        check_attend(&h, pair,
                     (attention_case_t){ROW_COUNTS[i], 1, false, i % 2, edge_counts, COUNT_OF(edge_counts)});
    check_attend(
        &h, pair,
        (attention_case_t){MAX_AGENTS, h.shape.modes, true, false, edge_counts, COUNT_OF(edge_counts)});
    harness_close(&h);
}
END_TEST

START_TEST(attend_matches_with_many_edges) {
    harness_t h = harness_open(_i);
    k_attention pair[2];
    random_attention(&h, pair);
    check_attend(&h, pair, (attention_case_t){2, 1, true, true, (int[]){2100, 129}, 2});
    check_attend(&h, pair, (attention_case_t){2, h.shape.modes, false, true, (int[]){300, 64}, 2});
    check_attend(&h, pair,
                 (attention_case_t){5, h.shape.modes, true, false, (int[]){127, 128, 129, 256, 385}, 5});
    harness_close(&h);
}
END_TEST

void check_some_attention(harness_t *h) {
    k_attention pair[2];
    random_attention(h, pair);
    check_attend(h, pair, (attention_case_t){9, 1, false, true, (int[]){5, 0, 1, 130}, 4});
    check_attend(h, pair, (attention_case_t){3, h->shape.modes, true, false, (int[]){129, 0, 7}, 3});
}

void add_attention_tests(TCase *tests) {
    tcase_add_loop_test(tests, attend_matches_with_each_kind_of_keys, 0, harness_variants());
    tcase_add_loop_test(tests, attend_matches_at_any_number_of_rows, 0, harness_variants());
    tcase_add_loop_test(tests, attend_matches_with_many_edges, 0, 2 * harness_instruction_sets());
    tcase_add_loop_test(tests, attend_matches_with_many_edges, harness_variants() - 1, harness_variants());
}
