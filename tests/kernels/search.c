/* Radius search against brute force. */
#include <string.h>

#include "kernels/grid.h"
#include "tests/kernels/suites.h"

ISSUE(issue_search, c->op->search(worker, c->weights))

enum { RECEIVERS = 12, FEATURE_FLOATS = sizeof(k_feature) / sizeof(float) };

/* Compares a back end's result with the reference's. Returns the number of edges. */
static int expect_edges(const harness_t *h, const k_search *search, const k_feature *got, const k_span *spans,
                        int found) {
    const k_node *receivers = search->receivers;
    int edges = 0, sources[MAX_SOURCES];
    for (int i = 0; i < RECEIVERS; i++) {
        k_span span = spans[i];
        ck_assert_int_eq(span.count, reference_search(search, i, sources));
        ck_assert(span.count == 0 || span.first + span.count <= found);
        geometry_view_t view = geometry_view_from(receivers[i].x, receivers[i].y, receivers[i].heading);
        for (int j = 0; j < span.count; j++, edges++) {
            k_feature expected = geometry_relate(&view, &search->sources[sources[j]]),
                      edge = got[span.first + j];
            if (edge.source != expected.source || edge.category != 0)
                ck_abort_msg("edge %d of receiver %d is from %d, not %d", j, i, edge.source, expected.source);
            harness_expect(h, edge.value,
                           (double[]){expected.value[0], expected.value[1], expected.value[2], 0}, 4,
                           "search", i);
        }
    }
    ck_assert_int_eq(found, edges);
    for (const char *byte = (const char *)(got + edges); byte < (const char *)(got + RECEIVERS * search->cap);
         byte++)
        if (*byte)
            ck_abort_msg("the unused features are not zero");
    return edges;
}

/* The first RECEIVERS nodes are also the receivers, and the last receiver is padding. Returns the number of
 * edges found. */
static int check_search(harness_t *h, k_node *nodes, int32_t count, double radius_m, int cap,
                        bool skip_self) {
    k_node receivers[RECEIVERS] = {0};
    for (int i = 0; i < count; i++)
        nodes[i].rank = i * 37 % 701, nodes[i].slot = 1000 + i;
    memcpy(receivers, nodes, min_int(count, RECEIVERS) * sizeof *nodes);
    receivers[RECEIVERS - 1].slot = -1;
    grid_sort(nodes, count);

    size_t floats = (size_t)RECEIVERS * cap * FEATURE_FLOATS;
    mirror_t features = harness_output(h, floats), spans = harness_allocate(h, RECEIVERS * sizeof(k_span)),
             total = harness_allocate(h, sizeof count);
    k_search host = {.receivers = receivers,
                     .receiver_count = RECEIVERS,
                     .sources = nodes,
                     .source_count = &count,
                     .radius_m = radius_m,
                     .cap = cap,
                     .skip_self = skip_self};
    k_search device = {harness_copy(h, receivers, sizeof receivers).device,
                       RECEIVERS,
                       harness_copy(h, nodes, count * sizeof *nodes).device,
                       harness_copy(h, &count, sizeof count).device,
                       radius_m,
                       cap,
                       skip_self,
                       features.device,
                       total.device,
                       spans.device,
                       false};
    harness_run(h, issue_search, &(call_t){.op = h->op, .weights = &device});
    const k_feature *got = (const void *)harness_fetch_output(h, features, floats);
    harness_fetch(h, spans, RECEIVERS * sizeof(k_span));
    harness_fetch(h, total, sizeof count);

    return expect_edges(h, &host, got, spans.host, *(int32_t *)total.host);
}

static void scatter(harness_t *h, k_node *nodes, int count, double x, double y, double spread_m) {
    for (int i = 0; i < count; i++)
        nodes[i] = (k_node){.x = x + spread_m * harness_random(h),
                            .y = y + spread_m * harness_random(h),
                            .heading = 3 * harness_random(h)};
}

START_TEST(search_matches_below_at_and_above_the_cap) {
    static const int counts[] = {0, 1, 31, 32, 33, 300, MAX_SOURCES}, caps[] = {1, 30, 31, 32, 300};
    harness_t h = harness_open(_i);
    k_node nodes[MAX_SOURCES];
    for (int i = 0; i < COUNT_OF(counts); i++)
        for (int j = 0; j < COUNT_OF(caps); j++) {
            scatter(&h, nodes, counts[i], j % 2 ? -20 : 4e6, 7, counts[i] > 33 ? 200 : 40);
            check_search(&h, nodes, counts[i], 150, caps[j], (i + j) % 2);
        }
    harness_close(&h);
}
END_TEST

/* On a lattice many points tie in distance, and some lie exactly on the radius (3-4-5 triangles). */
START_TEST(search_breaks_ties_by_rank_and_leaves_out_the_radius) {
    enum { SIDE = 21 };
    harness_t h = harness_open(_i);
    k_node nodes[SIDE * SIDE];
    for (int cap = 1; cap < 90; cap += cap < 14 ? 1 : 15) {
        for (int i = 0; i < SIDE * SIDE; i++) {
            int place = (i + SIDE * SIDE / 2 - 5) % (SIDE * SIDE), row = place / SIDE;
            nodes[i] = (k_node){.x = 16.0 * (place % SIDE - 10), .y = 16.0 * (row - 10)};
        }
        /* 69 lattice points are nearer than 5 to one, itself included, and 12 more are at 5. */
        ck_assert_int_eq(check_search(&h, nodes, SIDE * SIDE, 5 * 16.0, cap, true),
                         (RECEIVERS - 1) * min_int(cap, 68));
    }
    harness_close(&h);
}
END_TEST

START_TEST(search_is_exact_in_one_cell_and_far_apart) {
    harness_t h = harness_open(_i);
    k_node nodes[MAX_SOURCES];
    for (int spread_m = 0; spread_m < 2; spread_m++) {
        scatter(&h, nodes, MAX_SOURCES, 16, 16, spread_m);
        ck_assert_int_eq(check_search(&h, nodes, MAX_SOURCES, 50, 300, true), (RECEIVERS - 1) * 300);
    }
    for (int i = 0; i < MAX_SOURCES; i++)
        scatter(&h, nodes + i, 1, 1e5 * (i % 7 - 3), 1e5 * (i % 5 - 2), 10);
    ck_assert_int_eq(check_search(&h, nodes, MAX_SOURCES, 150, 300, false),
                     (RECEIVERS - 1) * MAX_SOURCES / 35);
    harness_close(&h);
}
END_TEST

void add_search_tests(TCase *tests) {
    tcase_add_test(tests, search_matches_below_at_and_above_the_cap);
    tcase_add_test(tests, search_breaks_ties_by_rank_and_leaves_out_the_radius);
    tcase_add_test(tests, search_is_exact_in_one_cell_and_far_apart);
}
