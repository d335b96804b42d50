/* Chains of operations in a batch. Every result has its own buffer, so each operation is compared with its
 * reference on the input that it really got, and errors do not add up along the chain. */
#include "kernels/grid.h"
#include "tests/kernels/suites.h"

enum { SOURCES = 11, MAX_COLUMNS = 1024, FEATURE_FLOATS = sizeof(k_feature) / sizeof(float) };

/* ---- K_BATCH_RECEIVERS ---- */

enum { RECEIVERS = 3, MAX_ROUNDS = 3, WIDE_OUTPUTS = 140 };

static const k_span SPANS[RECEIVERS] = {{9, 140}, {0, 0}, {0, 9}};
enum { EDGES = 149 };

/* Both copies of a round's input attend: `far` to the edges, and `near` to its receiver's own rows. `near` is
 * the next round's input. */
typedef struct {
    mirror_t far, near, keys, moves, scattered, wide, points;
} round_t;

typedef struct {
    const harness_t *h;
    int group, rows, rounds;
    int copies; /* how often a round repeats its first operation */
    k_attention layers[2][2];
    k_matrix keys[2], scatter[2];
    k_mlp moves[2], wide[2];
    mirror_t x, edges, spans, own_spans, sources, embedding, slots;
    mirror_t reversal; /* of each receiver's rows; the copies apply it twice */
    round_t round[MAX_ROUNDS];
} chain_t;

static void issue_chain(void *context, int task, k_worker *worker, int worker_index) {
    (void)task, (void)worker_index;
    const chain_t *c = context;
    const k_operations *op = c->h->op;
    int columns = c->keys[DEVICE].out;
    const float *x = c->x.device;
    op->batch(worker, K_BATCH_RECEIVERS, RECEIVERS);
    for (const round_t *r = c->round; r < c->round + c->rounds; x = r++->near.device) {
        for (int i = 0; i < c->copies; i++)
            op->copy_rows(worker, x, NULL, c->rows, r->near.device, c->reversal.device);
        op->copy_rows(worker, r->near.device, NULL, c->rows, r->far.device, c->reversal.device);
        op->copy_rows(worker, r->far.device, NULL, c->rows, r->near.device, NULL);
        op->project(worker, &c->keys[DEVICE], x, c->rows, NULL, r->keys.device, columns);
        op->attend(worker, &c->layers[0][DEVICE],
                   &(k_edges){{.capacity = c->rows}, c->own_spans.device, RECEIVERS},
                   &(k_keys){r->keys.device, columns, true, NULL}, c->group, r->near.device);
        op->attend(worker, &c->layers[1][DEVICE],
                   &(k_edges){{c->edges.device, EDGES, NULL}, c->spans.device, RECEIVERS},
                   &(k_keys){c->sources.device, columns, false, c->embedding.device}, c->group,
                   r->far.device);
        op->mlp(worker, &c->wide[DEVICE], r->far.device, c->rows, r->wide.device, c->wide[DEVICE].second.out);
        op->project(worker, &c->scatter[DEVICE], r->near.device, c->rows, c->slots.device,
                    r->scattered.device, c->scatter[DEVICE].out);
        op->mlp(worker, &c->moves[DEVICE], r->near.device, c->rows, r->moves.device, 2 * K_PAD);
        const float *moves = r->moves.device;
        op->trace(worker, &(k_trace){moves, moves + K_PAD, c->rows, 1, 2 * K_PAD, r->points.device});
    }
}

static void expect_round(harness_t *h, const chain_t *c, const round_t *r, const float *x) {
    const k_shape *shape = &h->shape;
    size_t rows = (size_t)c->rows;
    int width = shape->width, columns = c->keys[HOST].out, wide_columns = c->wide[HOST].second.out,
        scattered_columns = c->scatter[HOST].out;
    const float *far = harness_fetch_output(h, r->far, rows * width),
                *near = harness_fetch_output(h, r->near, rows * width),
                *keys = harness_fetch_output(h, r->keys, rows * columns),
                *moves = harness_fetch_output(h, r->moves, rows * 2 * K_PAD),
                *wide = harness_fetch_output(h, r->wide, rows * wide_columns),
                *scattered = harness_fetch_output(h, r->scattered, rows * scattered_columns);
    const k_feature *point =
        (const void *)harness_fetch_output(h, r->points, rows * shape->steps * FEATURE_FLOATS);
    for (int row = 0; row < c->rows; row++) {
        double expected[MAX_COLUMNS], points[K_PAD / 2][K_MAX_VALUES];
        reference_project(shape, &c->keys[HOST], x + row * width, expected);
        harness_expect(h, keys + row * columns, expected, columns, "a batch's keys", row);

        reference_widen(x + row * width, width, expected);
        reference_attend(shape, &c->layers[0][HOST], NULL, ((k_span *)c->own_spans.host)[row / c->group],
                         &(k_keys){keys, columns, true, NULL}, expected);
        harness_expect(h, near + row * width, expected, width, "a batch's attention among rows", row);

        reference_widen(x + row * width, width, expected);
        reference_attend(shape, &c->layers[1][HOST], c->edges.host, SPANS[row / c->group],
                         &(k_keys){c->sources.host, columns, false, c->embedding.host}, expected);
        harness_expect(h, far + row * width, expected, width, "a batch's attention to edges", row);

        reference_mlp(shape, &c->wide[HOST], far + row * width, expected);
        harness_expect(h, wide + row * wide_columns, expected, wide_columns, "a batch's wide mlp", row);
        reference_mlp(shape, &c->moves[HOST], near + row * width, expected);
        harness_expect(h, moves + row * 2 * K_PAD, expected, 2 * K_PAD, "a batch's narrow mlp", row);

        const float *slot = scattered + (c->rows - 1 - row) * scattered_columns;
        reference_project(shape, &c->scatter[HOST], near + row * width, expected);
        if (((int32_t *)c->slots.host)[row] < 0)
            harness_expect_untouched(slot, scattered_columns);
        else
            harness_expect(h, slot, expected, scattered_columns, "a batch's scattered rows", row);

        reference_trace(shape, &(k_trace){moves, moves + K_PAD, c->rows, 1, 2 * K_PAD, NULL}, row, points);
        for (int step = 0; step < shape->steps; step++, point++)
            harness_expect(h, point->value, points[step], K_MAX_VALUES, "a batch's trace", row);
    }
}

static void check_chain(harness_t *h, int group, int rounds, int copies) {
    int hidden = h->shape.hidden, width = h->shape.width, columns = 2 * h->shape.inner;
    chain_t c = {.h = h, .group = group, .rows = RECEIVERS * group, .rounds = rounds, .copies = copies};
    random_attention(h, c.layers[0]);
    random_attention(h, c.layers[1]);
    random_matrix(h, hidden, columns, true, &c.keys[HOST], &c.keys[DEVICE]);
    random_matrix(h, hidden, 2 * columns + K_PAD, true, &c.scatter[HOST], &c.scatter[DEVICE]);
    random_mlp(h, 2 * K_PAD, c.moves);
    random_mlp(h, WIDE_OUTPUTS, c.wide);
    k_span own_spans[RECEIVERS];
    int32_t slots[RECEIVERS * K_MAX_MODES], reversal[RECEIVERS * K_MAX_MODES];
    for (int i = 0; i < RECEIVERS; i++)
        own_spans[i] = (k_span){i * group, group};
    for (int i = 0; i < c.rows; i++) {
        slots[i] = i % 4 == 1 ? -1 : c.rows - 1 - i;
        reversal[i] = i / group * group + group - 1 - i % group;
    }
    c.reversal = harness_copy(h, reversal, c.rows * sizeof *reversal);
    c.x = harness_rows(h, c.rows, hidden, width, 2);
    c.edges = random_features(h, EDGES, SOURCES);
    c.spans = harness_copy(h, SPANS, sizeof SPANS);
    c.own_spans = harness_copy(h, own_spans, sizeof own_spans);
    c.sources = harness_rows(h, SOURCES, columns, columns, 1);
    c.embedding = harness_rows(h, EDGES, hidden, width, 1);
    c.slots = harness_copy(h, slots, c.rows * sizeof *slots);
    size_t rows = (size_t)c.rows;
    for (round_t *r = c.round; r < c.round + rounds; r++) {
        r->far = harness_output(h, rows * width);
        r->near = harness_output(h, rows * width);
        r->keys = harness_output(h, rows * columns);
        r->moves = harness_output(h, rows * 2 * K_PAD);
        r->scattered = harness_output(h, rows * c.scatter[HOST].out);
        r->wide = harness_output(h, rows * c.wide[HOST].second.out);
        r->points = harness_output(h, rows * h->shape.steps * FEATURE_FLOATS);
    }
    harness_run(h, issue_chain, &c);
    for (int i = 0; i < rounds; i++)
        expect_round(h, &c, &c.round[i], i == 0 ? c.x.host : c.round[i - 1].near.host);
}

/* The first has more different operations than one launch of the CUDA back end takes, and the second has more
 * operations in all. */
START_TEST(a_batch_of_receivers_matches) {
    harness_t h = harness_open(_i);
    check_chain(&h, h.shape.modes, MAX_ROUNDS, 1);
    check_chain(&h, 1, 2, 30);
    harness_close(&h);
}
END_TEST

/* ---- K_BATCH_EDGES ---- */

enum { MAX_SETS = 5, MAX_PROJECTIONS = 4 };

typedef struct {
    k_search host, device;
    mirror_t features, count, spans, embedded, projected[MAX_PROJECTIONS];
    int capacity;
} edge_set_t;

typedef struct {
    const harness_t *h;
    int set_count, projections;
    k_embedding embeddings[2][2]; /* the sets take turns, as do the projections */
    k_matrix matrices[2][2];
    mirror_t sources;
    edge_set_t sets[MAX_SETS];
} edge_sets_t;

static void issue_edge_sets(void *context, int task, k_worker *worker, int worker_index) {
    (void)task, (void)worker_index;
    const edge_sets_t *c = context;
    const k_operations *op = c->h->op;
    op->batch(worker, K_BATCH_EDGES, SOURCES);
    for (int s = 0; s < c->set_count; s++) {
        const edge_set_t *set = &c->sets[s];
        k_features edges = {set->features.device, set->capacity, set->count.device};
        k_keys sources = {c->sources.device, 2 * c->h->shape.inner, false, set->embedded.device};
        op->search(worker, &set->device);
        op->embed(worker, &c->embeddings[s % 2][DEVICE], edges, true, set->embedded.device);
        for (int i = 0; i < c->projections; i++)
            op->project_edges(worker, &c->matrices[i % 2][DEVICE], edges, &sources, set->projected[i].device);
    }
}

static void expect_edge_set(harness_t *h, const edge_sets_t *c, int s) {
    const edge_set_t *set = &c->sets[s];
    size_t capacity = (size_t)set->capacity;
    int width = h->shape.width, columns = 2 * h->shape.inner, count = 0;
    const k_feature *edges = (const void *)harness_fetch_output(h, set->features, capacity * FEATURE_FLOATS);
    harness_fetch(h, set->count, sizeof(int32_t));
    harness_fetch(h, set->spans, set->host.receiver_count * sizeof(k_span));
    for (int i = 0; i < set->host.receiver_count; i++) {
        int found[SOURCES];
        k_span span = ((k_span *)set->spans.host)[i];
        ck_assert_int_eq(span.count, reference_search(&set->host, i, found));
        for (int j = 0; j < span.count; j++, count++)
            ck_assert_int_eq(edges[span.first + j].source, set->host.sources[found[j]].slot);
    }
    ck_assert_int_eq(*(int32_t *)set->count.host, count);
    ck_assert_int_gt(count, 0);

    double expected[MAX_COLUMNS];
    const float *embedded = harness_fetch_output(h, set->embedded, capacity * width);
    for (int edge = 0; edge < count; edge++) {
        reference_embed(&h->shape, &c->embeddings[s % 2][HOST], edges + edge, expected);
        reference_norm(&h->shape, NULL, expected, expected);
        harness_expect(h, embedded + edge * width, expected, width, "a batch's embed", edge);
    }
    for (int i = 0; i < c->projections; i++) {
        const float *projected = harness_fetch_output(h, set->projected[i], capacity * columns);
        for (int edge = 0; edge < count; edge++) {
            reference_project_edge(&c->matrices[i % 2][HOST], edges, edge,
                                   &(k_keys){c->sources.host, columns, false, embedded}, expected);
            harness_expect(h, projected + edge * columns, expected, columns, "a batch's project_edges", edge);
        }
    }
}

static void check_edge_sets(harness_t *h, int set_count, int projections) {
    int columns = 2 * h->shape.inner;
    edge_sets_t c = {.h = h, .set_count = set_count, .projections = projections};
    for (int i = 0; i < 2; i++) {
        random_embedding(h, 1 + i, 1, &c.embeddings[i][HOST], &c.embeddings[i][DEVICE]);
        random_matrix(h, h->shape.hidden, columns, false, &c.matrices[i][HOST], &c.matrices[i][DEVICE]);
    }
    c.sources = harness_rows(h, SOURCES, columns, columns, 1);
    k_node placed[SOURCES];
    for (int i = 0; i < SOURCES; i++)
        placed[i] = (k_node){15 * harness_random(h), 15 * harness_random(h), harness_random(h), i, i};
    grid_sort(placed, SOURCES);
    mirror_t nodes = harness_copy(h, placed, sizeof placed),
             node_count = harness_copy(h, &(int32_t){SOURCES}, sizeof(int32_t));
    for (int s = 0; s < set_count; s++) {
        edge_set_t *set = &c.sets[s];
        int receivers = SOURCES - s, cap = 6 - s;
        double radius_m = 12 + 3 * s;
        size_t capacity = (size_t)(set->capacity = receivers * cap);
        set->features = harness_output(h, capacity * FEATURE_FLOATS);
        set->count = harness_allocate(h, sizeof(int32_t));
        set->spans = harness_allocate(h, receivers * sizeof(k_span));
        set->embedded = harness_output(h, capacity * h->shape.width);
        for (int i = 0; i < projections; i++)
            set->projected[i] = harness_output(h, capacity * columns);
        set->host = (k_search){nodes.host, receivers, nodes.host, node_count.host, radius_m, cap, s % 2, NULL,
                               NULL,       NULL,      false};
        set->device =
            (k_search){nodes.device, receivers, nodes.device,         node_count.device, radius_m,
                       cap,          s % 2,     set->features.device, set->count.device, set->spans.device,
                       false};
    }
    harness_run(h, issue_edge_sets, &c);
    for (int s = 0; s < set_count; s++)
        expect_edge_set(h, &c, s);
}

/* The first has more searches than one launch of the CUDA back end takes, and the second more projections. */
START_TEST(a_batch_of_edges_matches) {
    harness_t h = harness_open(_i);
    check_edge_sets(&h, MAX_SETS, 1);
    check_edge_sets(&h, 2, MAX_PROJECTIONS);
    harness_close(&h);
}
END_TEST

void check_some_batches(harness_t *h) {
    check_chain(h, h->shape.modes, 1, 1);
    check_chain(h, 1, 1, 1);
    check_edge_sets(h, 2, 1);
}

void add_batch_tests(TCase *tests) {
    tcase_add_loop_test(tests, a_batch_of_receivers_matches, 0, 2 * harness_instruction_sets());
    tcase_add_loop_test(tests, a_batch_of_edges_matches, 0, 2 * harness_instruction_sets());
}
