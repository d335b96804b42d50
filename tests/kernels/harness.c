#include "tests/kernels/harness.h"

#include <stdlib.h>
#include <string.h>

enum { MEMORY_BYTES = 48 << 20, STAGING_BYTES = 4 << 20, GUARD_FLOATS = 64 };

const int ROW_COUNTS[12] = {0, 1, 2, 3, 5, 6, 7, 12, 17, 95, 96, MAX_ROWS};

/* hidden, width, heads, inner, bands, modes, steps */
static const k_shape SHAPES[] = {
    {128, 128, 8, 128, 64, 6, 4}, {48, 48, 8, 64, 10, 3, 6}, {20, 32, 1, 16, 1, 1, 2},
    {72, 80, 32, 96, 3, 7, 2},    {16, 16, 2, 48, 2, 13, 4}, {30, 32, 4, 32, 8, 2, 2},
    {33, 48, 16, 80, 5, 5, 2},
};
enum { FAST_SHAPES = 2, EACH_SET = COUNT_OF(SHAPES) + FAST_SHAPES };

static const char *setting(const char *name, const char *otherwise) {
    const char *value = getenv(name);
    return value ? value : otherwise;
}

static bool tests_cuda(void) {
    return strcmp(setting("TRAJD_TEST_BACKEND", "cpu"), "cuda") == 0;
}

typedef struct {
    const char *name;
    k_pairing pairing;
} set_t;

static const set_t SETS[] = {{"avx512", K_FEW_PAIRS}, {"avx512", K_MANY_PAIRS}, {"avx512", K_NO_PAIRS},
                             {"avx2", K_NO_PAIRS},    {"neon", K_NO_PAIRS},     {"portable", K_NO_PAIRS}};

static int list_sets(set_t found[]) {
    int count = 0;
    for (int i = 0; i < COUNT_OF(SETS); i++) {
        failure_t why;
        const char *name = SETS[i].name;
        k_backend *backend = k_open(&(k_options){.kind = K_CPU, .threads = 1, .instruction_set = name}, &why);
        if (backend) {
            if (strcmp(setting("TRAJD_TEST_INSTRUCTION_SET", name), name) == 0)
                found[count++] = SETS[i];
            backend->close(backend);
        }
    }
    return count;
}

int harness_instruction_sets(void) {
    set_t found[COUNT_OF(SETS)];
    return tests_cuda() ? 1 : list_sets(found);
}

/* A back end that has choices gets one more: the standard shape with the general kernels. */
int harness_variants(void) {
    return harness_instruction_sets() * EACH_SET + tests_cuda();
}

void harness_choose_general(harness_t *h) {
    for (int i = 0; i < h->backend->choice_count; i++)
        h->backend->choose(h->backend, i, 0);
}

static harness_t open_on(harness_t h, int variant) {
    set_t found[COUNT_OF(SETS)] = {0};
    int sets = tests_cuda() ? 1 : list_sets(found);
    set_t set = found[variant % max_int(sets, 1)];
    k_options options = {.kind = tests_cuda() ? K_CUDA : K_CPU,
                         .precision = h.precision,
                         .threads = 1,
                         .instruction_set = set.name,
                         .pairing = set.pairing,
                         .device = setting("TRAJD_TEST_DEVICE", "0"),
                         .cuda_library = setting("TRAJD_TEST_CUDA_LIBRARY", ""),
                         .half_keys = h.half_keys};
    k_capacity capacity = {max_int(MAX_ROWS, MAX_AGENTS * h.shape.modes), MAX_AGENTS, MAX_FEATURES, 2100,
                           MAX_SOURCES};
    size_t scratch_bytes = k_scratch_bytes(&options, &h.shape, &capacity);
    failure_t why;
    h.backend = k_open(&options, &why);
    ck_assert_msg(h.backend, "%s", why.text);
    h.op = &h.backend->op;
    ck_assert_msg(h.backend->reserve(h.backend, scratch_bytes + MEMORY_BYTES, STAGING_BYTES, &why), "%s",
                  why.text);
    ck_assert_msg(
        h.backend->start(h.backend, &h.shape, &capacity, (char *)h.backend->memory + MEMORY_BYTES, &why),
        "%s", why.text);
    h.device = arena_over(h.backend->memory, MEMORY_BYTES);
    ck_assert_msg(arena_map(&h.host, MEMORY_BYTES, &why), "%s", why.text);
    return h;
}

harness_t harness_open(int variant) {
    int kind = variant / max_int(harness_instruction_sets(), 1);
    bool general = kind == EACH_SET;
    kind %= EACH_SET;
    bool fast = kind >= COUNT_OF(SHAPES);
    harness_t h = open_on((harness_t){.shape = SHAPES[kind % COUNT_OF(SHAPES)],
                                      .precision = fast ? K_FAST : K_EXACT,
                                      .tolerance = fast ? 1e-2 : 5e-5,
                                      .random = (uint64_t)kind + 1},
                          variant);
    if (general)
        harness_choose_general(&h);
    return h;
}

int harness_narrow_variants(void) {
    return tests_cuda() ? 0 : harness_instruction_sets() * COUNT_OF(SHAPES);
}

harness_t harness_open_narrow(int variant) {
    int kind = variant / max_int(harness_instruction_sets(), 1);
    harness_t h = open_on((harness_t){.shape = SHAPES[kind],
                                      .precision = K_FAST,
                                      .half_keys = true,
                                      .tolerance = 5e-5,
                                      .random = (uint64_t)kind + 1},
                          variant);
    h.precision = K_EXACT;
    return h;
}

void harness_close(harness_t *h) {
    h->backend->close(h->backend);
    arena_unmap(&h->host);
}

void harness_free_buffers(harness_t *h) {
    /* A new mapping is zeros. Clearing the old one would write to the gaps that AddressSanitizer guards. */
    failure_t why;
    arena_unmap(&h->host);
    ck_assert_msg(arena_map(&h->host, MEMORY_BYTES, &why), "%s", why.text);
    h->device.used = 0;
}

double harness_random(harness_t *h) {
    h->random = h->random * 6364136223846793005U + 1442695040888963407U;
    return (double)(h->random >> 33) / (1 << 30) - 1;
}

int harness_pick(harness_t *h, int below) {
    return (int)((harness_random(h) + 1) / 2 * below);
}

mirror_t harness_allocate(harness_t *h, size_t bytes) {
    return (mirror_t){ARENA_TAKE(&h->host, char, bytes), ARENA_TAKE(&h->device, char, bytes)};
}

void harness_store(harness_t *h, mirror_t buffer, size_t bytes) {
    failure_t why;
    if (bytes > 0 && !h->backend->store(h->backend, buffer.device, buffer.host, bytes, &why))
        ck_abort_msg("%s", why.text);
}

mirror_t harness_copy(harness_t *h, const void *host, size_t bytes) {
    mirror_t buffer = harness_allocate(h, bytes);
    memcpy(buffer.host, host, bytes);
    harness_store(h, buffer, bytes);
    return buffer;
}

mirror_t harness_rows(harness_t *h, int rows, int columns, int stride, double scale) {
    size_t bytes = (size_t)rows * stride * sizeof(float);
    mirror_t buffer = harness_allocate(h, bytes);
    for (int row = 0; row < rows; row++)
        for (int column = 0; column < columns; column++)
            ((float *)buffer.host)[row * stride + column] = (float)(scale * harness_random(h));
    harness_store(h, buffer, bytes);
    return buffer;
}

mirror_t harness_keys(harness_t *h, int rows, int stride) {
    mirror_t keys = harness_rows(h, rows, stride, stride, 1);
    if (!h->half_keys)
        return keys;
    mirror_t halves = harness_allocate(h, (size_t)rows * stride * sizeof(uint16_t));
    for (int i = 0; i < rows * stride; i++) {
        uint16_t half = ((uint16_t *)halves.host)[i] = reference_to_half(((float *)keys.host)[i]);
        ((float *)keys.host)[i] = (float)reference_from_half(half);
    }
    harness_store(h, halves, (size_t)rows * stride * sizeof(uint16_t));
    return (mirror_t){keys.host, halves.device};
}

mirror_t harness_output(harness_t *h, size_t floats) {
    size_t all = floats + 2 * (size_t)GUARD_FLOATS;
    mirror_t buffer = harness_allocate(h, all * sizeof(float));
    for (size_t i = 0; i < all; i++)
        ((float *)buffer.host)[i] = UNTOUCHED;
    harness_store(h, buffer, all * sizeof(float));
    return (mirror_t){(float *)buffer.host + GUARD_FLOATS, (float *)buffer.device + GUARD_FLOATS};
}

static void finish(harness_t *h) {
    int64_t stage_ns[K_STAGES] = {0};
    failure_t why;
    ck_assert_msg(h->backend->finish(h->backend, stage_ns, &why), "%s", why.text);
}

void harness_run(harness_t *h, k_task issue, void *context) {
    h->backend->run(h->backend, 1, issue, context);
    finish(h);
}

void harness_fetch(harness_t *h, mirror_t buffer, size_t bytes) {
    ck_assert_uint_le(bytes, STAGING_BYTES);
    if (bytes == 0)
        return;
    h->backend->download(h->backend, h->backend->staging, buffer.device, bytes);
    finish(h);
    memcpy(buffer.host, h->backend->staging, bytes);
}

const float *harness_fetch_output(harness_t *h, mirror_t buffer, size_t floats) {
    float *host = buffer.host;
    harness_fetch(h, (mirror_t){host - GUARD_FLOATS, (float *)buffer.device - GUARD_FLOATS},
                  (floats + 2 * (size_t)GUARD_FLOATS) * sizeof(float));
    harness_expect_untouched(host - GUARD_FLOATS, GUARD_FLOATS);
    harness_expect_untouched(host + floats, GUARD_FLOATS);
    return host;
}

/* These use ck_abort_msg instead of ck_assert, since Check makes a write for each assertion that passes. */
void harness_expect(const harness_t *h, const float *got, const double *expected, int count, const char *what,
                    int row) {
    for (int i = 0; i < count; i++)
        if (!(fabs(got[i] - expected[i]) <= h->tolerance))
            ck_abort_msg("%s on %s, hidden %d%s: row %d, column %d is %.7g, not %.7g", what,
                         h->backend->device, h->shape.hidden, h->precision != K_EXACT ? ", fast" : "", row, i,
                         got[i], expected[i]);
}

void harness_expect_untouched(const float *got, int count) {
    for (int i = 0; i < count; i++)
        if (got[i] != UNTOUCHED)
            ck_abort_msg("%g was written outside the result", got[i]);
}
