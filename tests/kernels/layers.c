#include "tests/kernels/layers.h"

#include "model/load/fourier_tables.h"

/* Columns come in blocks of `stride`, of which the first `used` are not padding. */
static void blocked_matrix(harness_t *h, int in, int blocks, int used, int stride, bool has_bias,
                           k_matrix *host, k_matrix *device) {
    int padded_in = round_up(in, K_PAD), out = blocks * stride;
    mirror_t data = harness_allocate(h, k_matrix_room(padded_in, out));
    for (int i = 0; i < in * out; i++)
        ((float *)data.host)[i] = i % stride < used ? (float)(harness_random(h) * sqrt(3.0 / in)) : 0;
    mirror_t bias = harness_rows(h, blocks, used, stride, has_bias ? 0.3 : 0);
    *host = (k_matrix){data.host, bias.host, padded_in, out, h->precision, false};
    *device = (k_matrix){data.device, bias.device, padded_in, out, h->precision, false};
    failure_t why;
    ck_assert_msg(h->backend->store_matrix(h->backend, device, data.host, &why), "%s", why.text);
}

void random_matrix(harness_t *h, int in, int out, bool has_bias, k_matrix *host, k_matrix *device) {
    blocked_matrix(h, in, 1, out, round_up(out, K_PAD), has_bias, host, device);
}

static void mark_after_relu(harness_t *h, const k_matrix *host, k_matrix *device) {
    failure_t why;
    device->follows_relu = true;
    ck_assert_msg(h->backend->store_matrix(h->backend, device, host->data, &why), "%s", why.text);
}

static void random_norm(harness_t *h, k_norm *host, k_norm *device) {
    mirror_t weight = harness_rows(h, 1, h->shape.hidden, h->shape.width, 1.3);
    mirror_t bias = harness_rows(h, 1, h->shape.hidden, h->shape.width, 0.3);
    *host = (k_norm){weight.host, bias.host};
    *device = (k_norm){weight.device, bias.device};
}

#define BOTH(pair, member) &(pair)[HOST].member, &(pair)[DEVICE].member

void random_mlp(harness_t *h, int out, k_mlp pair[2]) {
    random_matrix(h, h->shape.hidden, h->shape.hidden, true, BOTH(pair, first));
    random_norm(h, BOTH(pair, norm));
    random_matrix(h, h->shape.hidden, out, true, BOTH(pair, second));
}

static void random_plain(harness_t *h, int in, int out, int stride, const float **host,
                         const float **device) {
    mirror_t rows = harness_rows(h, round_up(in, K_PAD), out, stride, sqrt(3.0 / in));
    *host = rows.host;
    *device = rows.device;
}

void random_attention(harness_t *h, k_attention pair[2]) {
    int hidden = h->shape.hidden, width = h->shape.width, inner = h->shape.inner;
    random_matrix(h, hidden, 3 * inner, true, BOTH(pair, query));
    random_matrix(h, inner, inner, false, BOTH(pair, gate));
    random_matrix(h, inner, hidden, true, BOTH(pair, out));
    blocked_matrix(h, hidden, 1, 4 * hidden, 4 * width, true, BOTH(pair, expand));
    random_matrix(h, 4 * width, hidden, true, BOTH(pair, contract));
    mark_after_relu(h, BOTH(pair, contract));
    random_norm(h, BOTH(pair, out_norm));
    random_norm(h, BOTH(pair, ff_norm));
    random_plain(h, hidden, inner, inner, BOTH(pair, edge_key));
    random_plain(h, hidden, inner, inner, BOTH(pair, edge_value));
}

static void copy_bytes(void *context, const void *to, const void *host, size_t bytes) {
    (void)context;
    memcpy((void *)to, host, bytes);
}

static void tabulate(harness_t *h, k_branch pair[2]) {
    const k_branch *host = &pair[HOST];
    k_branch *device = &pair[DEVICE];
    int hidden = h->shape.hidden, width = h->shape.width, bands = h->shape.bands;
    branch_weights_t weights = {hidden,
                                width,
                                bands,
                                host->frequency,
                                host->first,
                                host->first_bias,
                                host->norm.weight,
                                host->norm.bias,
                                host->second};
    fourier_table_range_t range = {-TABLE_REACH / 2.0, TABLE_REACH};
    device->is_narrow = h->half_keys;
    int intervals = device->intervals = fourier_table_intervals(host->frequency, bands, range);
    fourier_table_place(device, host->frequency, bands, range);
    size_t rows = fourier_table_rows(intervals),
           cubic_bytes = rows * k_cubic_floats(device, width) * sizeof(float),
           span_bytes = rows * sizeof(k_span),
           kink_bytes = fourier_table_kink_capacity(intervals, hidden) * sizeof(k_kink);
    mirror_t cubics = harness_allocate(h, cubic_bytes), spans = harness_allocate(h, span_bytes),
             kinks = harness_allocate(h, kink_bytes);
    k_branch table = *device;
    table.cubics = cubics.host, table.kink_spans = spans.host, table.kinks = kinks.host;
    ck_assert_double_gt(fourier_table_fill(&weights, &table, copy_bytes, NULL), 0.5);
    for (size_t row = 5; row < rows; row += 11) /* as if these had failed their check */
        ((k_span *)spans.host)[row].count = -1;
    harness_store(h, cubics, cubic_bytes);
    harness_store(h, spans, span_bytes);
    harness_store(h, kinks, kink_bytes);
    device->cubics = cubics.device;
    device->kink_spans = spans.device;
    device->kinks = kinks.device;
}

static void random_branch(harness_t *h, k_branch pair[2]) {
    int hidden = h->shape.hidden, width = h->shape.width, bands = h->shape.bands;
    mirror_t frequency = harness_rows(h, 1, bands, bands, 0.25),
             bias = harness_rows(h, 1, hidden, width, 0.3);
    pair[HOST] = (k_branch){.frequency = frequency.host, .first_bias = bias.host};
    pair[DEVICE] = (k_branch){.frequency = frequency.device, .first_bias = bias.device};
    random_plain(h, 2 * bands + 1, hidden, width, BOTH(pair, first));
    random_norm(h, BOTH(pair, norm));
    random_plain(h, hidden, hidden, width, BOTH(pair, second));
    tabulate(h, pair);
}

void random_embedding(harness_t *h, int values, int thirds, k_embedding *host, k_embedding *device) {
    mirror_t branches = harness_allocate(h, values * sizeof(k_branch));
    mirror_t offsets = harness_rows(h, CATEGORIES, h->shape.hidden, h->shape.width, 1);
    k_branch for_backend[K_MAX_VALUES];
    for (int i = 0; i < values; i++) {
        k_branch pair[2];
        random_branch(h, pair);
        ((k_branch *)branches.host)[i] = pair[HOST];
        for_backend[i] = pair[DEVICE];
    }
    harness_store(h, (mirror_t){for_backend, branches.device}, values * sizeof(k_branch));
    *host = (k_embedding){.values = values, .branches = branches.host, .offsets = offsets.host};
    *device = (k_embedding){.values = values, .branches = branches.device, .offsets = offsets.device};
    random_norm(h, &host->norm, &device->norm);
    blocked_matrix(h, h->shape.hidden, thirds, h->shape.hidden, h->shape.width, true, &host->out,
                   &device->out);
    mark_after_relu(h, &host->out, &device->out);
}

static k_matrix stored_again(harness_t *h, k_matrix host, k_matrix device, k_precision precision) {
    failure_t why;
    device.data = harness_allocate(h, sizeof(float) * host.in * host.out).device;
    device.precision = precision;
    ck_assert_msg(h->backend->store_matrix(h->backend, &device, host.data, &why), "%s", why.text);
    return device;
}

/* With K_COARSE, every step but the last is an early one. */
void random_gru(harness_t *h, int values, k_gru pair[2]) {
    pair[HOST] = pair[DEVICE] = (k_gru){0};
    random_embedding(h, values, 3, BOTH(pair, input));
    blocked_matrix(h, h->shape.hidden, 3, h->shape.hidden, h->shape.width, true, BOTH(pair, hidden));
    mirror_t initial = harness_rows(h, 1, h->shape.hidden, h->shape.width, 0.5);
    pair[HOST].initial = initial.host;
    pair[DEVICE].initial = initial.device;
    if (h->precision != K_COARSE)
        return;
    pair[DEVICE].early.steps = h->shape.steps - 1;
    pair[DEVICE].early.input = pair[DEVICE].input.out;
    pair[DEVICE].early.hidden = pair[DEVICE].hidden;
    pair[DEVICE].input.out = stored_again(h, pair[HOST].input.out, pair[DEVICE].input.out, K_FAST);
    pair[DEVICE].hidden = stored_again(h, pair[HOST].hidden, pair[DEVICE].hidden, K_FAST);
}

mirror_t random_features(harness_t *h, int count, int sources) {
    static const float special[] = {0, TABLE_REACH, -TABLE_REACH / 2.0F, 1e-7F, 5000};
    mirror_t buffer = harness_allocate(h, count * sizeof(k_feature));
    for (k_feature *feature = buffer.host; feature < (k_feature *)buffer.host + count; feature++) {
        for (int i = 0; i < K_MAX_VALUES; i++)
            feature->value[i] = harness_pick(h, 8) ? (float)(harness_random(h) * TABLE_REACH)
                                                   : special[harness_pick(h, COUNT_OF(special))];
        feature->category = harness_pick(h, CATEGORIES);
        feature->source = harness_pick(h, sources);
    }
    harness_store(h, buffer, count * sizeof(k_feature));
    return buffer;
}
