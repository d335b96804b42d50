#include "kernels/cpu/cpu.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/arena.h"
#include "base/clock.h"
#include "base/numbers.h"
#include "kernels/cpu/thread_pool.h"
#include "kernels/cpu/worker.h"

typedef struct {
    k_backend base;
    const instruction_set_t *set;
    cpu_packing_t packing;
    bool half_keys;
    int threads;
    thread_pool_t *pool;
    arena_t memory, staging;
    k_worker **workers; /* [threads] */
    int64_t stage_ns[K_STAGES];

    /* The tasks being run. */
    k_task task;
    void *context;
    int task_count;
    atomic_int next_task;
} cpu_t;

/* ---- Planning ---- */

k_traits cpu_traits(const k_options *options) {
    return (k_traits){.workers = options->threads,
                      .decode_chunk = 16,
                      .edges_per_agent = options->half_keys ? 128 : 160,
                      .half_keys = options->half_keys,
                      .is_host = true};
}

static k_worker *worker_layout(const k_shape *shape, const k_capacity *capacity, arena_t *arena) {
    int rows = max_int(capacity->rows, CPU_BLOCK_ROWS), width = shape->width, inner = shape->inner;
    int score_stride = cpu_score_stride(shape, shape->modes), terms = 2 + K_MAX_VALUES * (4 + CPU_MAX_KINKS);
    k_worker *worker = ARENA_TAKE(arena, k_worker, 1), buffers = {.shape = *shape};
    buffers.narrow = ARENA_TAKE(arena, float, rows *max_int(width, inner));
    buffers.attended = ARENA_TAKE(arena, float, rows *max_int(width, inner));
    buffers.wide = ARENA_TAKE(arena, float, rows *max_int(4 * width, 3 * inner));
    buffers.wider = ARENA_TAKE(arena, float, CPU_BLOCK_ROWS * 3 * width);
    buffers.sinusoids = ARENA_TAKE(arena, float, (2 * shape->bands + 1) * CPU_BLOCK_ROWS);
    buffers.scaled = ARENA_TAKE(arena, float, round_up(rows, K_PAD) * max_int(4 * width, inner));
    buffers.row_sums = ARENA_TAKE(arena, float, rows);
    buffers.row_scales = ARENA_TAKE(arena, float, rows);
    buffers.row_pairs = ARENA_TAKE(arena, int32_t, rows);
    buffers.scores = ARENA_TAKE(arena, float, capacity->fan_in *score_stride);
    buffers.folded_queries = ARENA_TAKE(arena, float, width *score_stride);
    buffers.folded_values = ARENA_TAKE(arena, float, width *score_stride);
    buffers.row_list = ARENA_TAKE(arena, const float *, max_int(capacity->fan_in, width));
    buffers.term_rows = ARENA_TAKE(arena, const float *, terms);
    buffers.term_weights = ARENA_TAKE(arena, float, terms);
    buffers.hits = ARENA_TAKE(arena, grid_hit_t, 2 * capacity->sources);
    if (worker)
        *worker = buffers;
    return worker;
}

static k_worker **workers_layout(int threads, const k_shape *shape, const k_capacity *capacity,
                                 arena_t *arena) {
    k_worker **workers = ARENA_TAKE(arena, k_worker *, threads);
    for (int i = 0; i < threads; i++) {
        k_worker *worker = worker_layout(shape, capacity, arena);
        if (workers)
            workers[i] = worker;
    }
    return workers;
}

size_t cpu_scratch_bytes(const k_options *options, const k_shape *shape, const k_capacity *capacity) {
    arena_t measured = {0};
    workers_layout(options->threads, shape, capacity, &measured);
    return measured.used;
}

/* ---- Memory ---- */

static bool reserve(k_backend *backend, size_t memory_bytes, size_t staging_bytes, failure_t *why) {
    cpu_t *self = (cpu_t *)backend;
    if (!arena_map(&self->memory, memory_bytes, why) || !arena_map(&self->staging, staging_bytes, why))
        return false;
    backend->memory = self->memory.base;
    backend->staging = self->staging.base;
    return true;
}

static bool start(k_backend *backend, const k_shape *shape, const k_capacity *capacity, void *scratch,
                  failure_t *why) {
    cpu_t *self = (cpu_t *)backend;
    arena_t arena =
        arena_over(scratch, cpu_scratch_bytes(&(k_options){.threads = self->threads}, shape, capacity));
    self->workers = workers_layout(self->threads, shape, capacity, &arena);
    self->pool = thread_pool_create(self->threads, why);
    for (int i = 0; i < self->threads; i++) {
        self->workers[i]->owner = backend;
        self->workers[i]->set = self->set;
        self->workers[i]->pool = self->pool;
        self->workers[i]->team = self->workers;
        self->workers[i]->thread = i;
        self->workers[i]->stage = K_STAGES;
        self->workers[i]->half_keys = self->half_keys;
        self->workers[i]->packing = self->packing;
    }
    return self->pool != NULL;
}

static void close_backend(k_backend *backend) {
    cpu_t *self = (cpu_t *)backend;
    if (self->pool)
        thread_pool_destroy(self->pool);
    arena_unmap(&self->memory);
    arena_unmap(&self->staging);
    free(self);
}

static void copy(k_backend *backend, void *to, const void *from, size_t bytes) {
    (void)backend;
    if (to != from)
        memcpy(to, from, bytes);
}

static bool store(k_backend *backend, void *to, const void *host, size_t bytes, failure_t *why) {
    (void)why;
    copy(backend, to, host, bytes);
    return true;
}

static bool store_matrix(k_backend *backend, const k_matrix *matrix, const float *plain, failure_t *why) {
    (void)why;
    const cpu_t *self = (cpu_t *)backend;
    cpu_pack(matrix, plain, &self->packing, backend->product_bits[matrix->precision]);
    return true;
}

static size_t matrix_bytes(const k_backend *backend, const k_matrix *matrix) {
    const cpu_t *self = (const cpu_t *)backend;
    return sizeof(float) * matrix->out *
           cpu_column_words(matrix, &self->packing, backend->product_bits[matrix->precision]);
}

/* ---- Running ---- */

static void mark(k_worker *worker, k_stage stage) {
    int64_t now_ns = clock_now_ns();
    if (worker->stage != K_STAGES)
        worker->stage_ns[worker->stage] += now_ns - worker->stage_began_ns;
    worker->stage = stage;
    worker->stage_began_ns = now_ns;
}

/* A CPU has no launches to save. */
static void batch(k_worker *worker, k_batch kind, int receivers) {
    (void)worker, (void)kind, (void)receivers;
}

/* The scratch memory belongs to the thread. The model's workspace belongs to the job, so it is the same from
 * run to run whichever thread takes the job. */
static void run_tasks(void *context, int job, int thread) {
    cpu_t *self = context;
    k_worker *worker = self->workers[thread];
    for (int task = job; task < self->task_count; task = atomic_fetch_add(&self->next_task, 1)) {
        self->task(self->context, task, worker, job);
        mark(worker, K_STAGES);
    }
}

/* Takes the mean over the threads that worked, so that the stages add up to the wall time, less any waiting.
 */
static void collect_stage_times(cpu_t *self, int jobs) {
    int64_t sums_ns[K_STAGES] = {0};
    int worked = 0;
    for (int i = 0; i < self->threads; i++) {
        bool has_worked = false;
        for (int stage = 0; stage < K_STAGES; stage++) {
            has_worked |= self->workers[i]->stage_ns[stage] > 0;
            sums_ns[stage] += self->workers[i]->stage_ns[stage];
            self->workers[i]->stage_ns[stage] = 0;
        }
        worked += has_worked;
    }
    for (int stage = 0; worked > 0 && stage < K_STAGES; stage++)
        self->stage_ns[stage] += sums_ns[stage] / min_int(worked, jobs);
}

static void run(k_backend *backend, int count, k_task task, void *context) {
    cpu_t *self = (cpu_t *)backend;
    int jobs = min_int(self->threads, count);
    if (jobs == 0)
        return;
    self->task = task;
    self->context = context;
    self->task_count = count;
    atomic_store(&self->next_task, jobs);
    thread_pool_run(self->pool, jobs, run_tasks, self);
    collect_stage_times(self, jobs);
}

/* On a CPU, issuing an operation has no overhead, so recording would gain nothing. */
static void record(k_backend *backend, int key, void (*issue)(void *), void *context) {
    (void)backend, (void)key, (void)issue, (void)context;
}

static void replay(k_backend *backend, int key, void (*issue)(void *), void *context) {
    (void)backend, (void)key;
    issue(context);
}

static bool finish(k_backend *backend, int64_t stage_ns[K_STAGES], failure_t *why) {
    (void)why;
    cpu_t *self = (cpu_t *)backend;
    for (int stage = 0; stage < K_STAGES; stage++) {
        stage_ns[stage] += self->stage_ns[stage];
        self->stage_ns[stage] = 0;
    }
    return true;
}

static void inspect(k_backend *backend, size_t *free_bytes, int *replayed_nodes) {
    (void)backend;
    *free_bytes = 0;
    *replayed_nodes = 0;
}

/* ---- Opening ---- */

/* Lists this processor's instruction sets, the best first. */
static int available_sets(const instruction_set_t *sets[3]) {
    int count = 0;
#if defined(__x86_64__)
    bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    if (avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl"))
        sets[count++] = &cpu_set_avx512;
    if (avx2)
        sets[count++] = &cpu_set_avx2;
#elif defined(__aarch64__)
    sets[count++] = &cpu_set_neon;
#endif
    sets[count++] = &cpu_set_portable;
    return count;
}

/* Of the processors with AVX-512, only AMD's have adders that are separate from their multipliers. */
static k_pairing fastest_pairing(void) {
#if defined(__x86_64__)
    if (__builtin_cpu_is("amd"))
        return __builtin_cpu_is("amdfam19h") ? K_FEW_PAIRS : K_MANY_PAIRS;
#endif
    return K_NO_PAIRS;
}

static int choose_pairs(const instruction_set_t *set, k_pairing wanted) {
    k_pairing pairing = wanted == K_FASTEST_PAIRING ? fastest_pairing() : wanted;
    if (!set->has_pairs || pairing == K_NO_PAIRS)
        return 0;
    return pairing == K_FEW_PAIRS ? CPU_FEW_PAIRS : CPU_MANY_PAIRS;
}

static void choose_products(k_backend *backend, const instruction_set_t *set, k_precision precision) {
    bool rounds = precision != K_EXACT && set->has_integers();
    backend->product_bits[K_EXACT] = 32;
    backend->product_bits[K_FAST] = rounds && set->has_shorts ? 16 : 32;
    backend->product_bits[K_COARSE] = rounds ? 8 : 32;
    if (precision != K_EXACT)
        snprintf(backend->remark, sizeof backend->remark,
                 rounds
                     ? "precision = fast uses %s's products of integers"
                     : "precision = fast multiplies in float32: %s has no faster product on this processor",
                 set->name);
}

static const instruction_set_t *choose_set(const char *wanted, failure_t *why) {
    const instruction_set_t *sets[3];
    char names[64] = "auto";
    for (int i = 0, count = available_sets(sets); i < count; i++) {
        if (!wanted || strcmp(wanted, "auto") == 0 || strcmp(wanted, sets[i]->name) == 0)
            return sets[i];
        snprintf(names + strlen(names), sizeof names - strlen(names), ", %s", sets[i]->name);
    }
    failure_set(why, "this processor does not have the instruction set %s; instruction_set may be %s", wanted,
                names);
    return NULL;
}

k_backend *cpu_open(const k_options *options, failure_t *why) {
    const instruction_set_t *set = choose_set(options->instruction_set, why);
    if (!set)
        return NULL;
    cpu_t *self = calloc(1, sizeof *self);
    if (!self) {
        failure_set(why, "out of memory for the CPU back end");
        return NULL;
    }
    self->set = set;
    self->packing = set->packing;
    self->packing.pairs = choose_pairs(set, options->pairing);
    self->threads = options->threads;
    self->half_keys = options->half_keys;
    k_backend *backend = &self->base;
    *backend = (k_backend){.op = set->op,
                           .name = "cpu",
                           .reserve = reserve,
                           .start = start,
                           .close = close_backend,
                           .store = store,
                           .store_matrix = store_matrix,
                           .matrix_bytes = matrix_bytes,
                           .upload = copy,
                           .download = copy,
                           .run = run,
                           .record = record,
                           .replay = replay,
                           .finish = finish,
                           .inspect = inspect};
    backend->op.attend = cpu_attend;
    backend->op.gru = cpu_gru;
    backend->op.search = cpu_search;
    backend->op.trace = cpu_trace;
    backend->op.copy_rows = cpu_copy_rows;
    backend->op.batch = batch;
    backend->op.mark = mark;
    snprintf(backend->device, sizeof backend->device, "%s", set->name);
    choose_products(backend, set, options->precision);
    return backend;
}
