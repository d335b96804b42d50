/* The long operations hand half of their rows to an idle thread, if there is one. This balances the load,
 * since chunks are seldom equal and cores seldom equally fast. A row's result does not depend on which thread
 * computes it. */
#include <string.h>

#include "base/numbers.h"
#include "kernels/cpu/worker.h"

/* Runs an operation on `count` of its receivers or rows, from `first` on. */
typedef void part_t(k_worker *worker, const void *arguments, int first, int count);

typedef struct {
    const k_worker *issuer;
    part_t *part;
    const void *arguments;
    int count;
} shared_t;

static void run_half(void *context, int half, int thread) {
    const shared_t *shared = context;
    k_worker *worker = shared->issuer->team[thread];
    int middle = divide_up(shared->count, 2);
    if (worker != shared->issuer)
        worker->owner->op.mark(worker, shared->issuer->stage);
    shared->part(worker, shared->arguments, half * middle, half ? shared->count - middle : middle);
    if (worker != shared->issuer)
        worker->owner->op.mark(worker, K_STAGES);
}

static void share(k_worker *worker, part_t *part, const void *arguments, int count) {
    if (count < 2 || !thread_pool_split(worker->pool, worker->thread, run_half,
                                        &(shared_t){worker, part, arguments, count}))
        part(worker, arguments, 0, count);
}

typedef struct {
    const k_attention *layer;
    const k_edges *edges;
    const k_keys *keys;
    int group;
    float *x;
} attend_arguments_t;

static void attend_part(k_worker *worker, const void *arguments, int first, int count) {
    const attend_arguments_t *all = arguments;
    k_edges edges = {all->edges->features, all->edges->spans + first, count};
    worker->set->op.attend(worker, all->layer, &edges, all->keys, all->group,
                           all->x + first * all->group * worker->shape.width);
}

void cpu_attend(k_worker *worker, const k_attention *layer, const k_edges *edges, const k_keys *keys,
                int group, float *x) {
    share(worker, attend_part, &(attend_arguments_t){layer, edges, keys, group, x}, edges->receivers);
}

static void gru_part(k_worker *worker, const void *arguments, int first, int count) {
    gru_part_t part = *(const gru_part_t *)arguments;
    part.points += first * worker->shape.steps;
    part.h += first * worker->shape.width;
    part.rows = count;
    worker->set->gru_steps(worker, &part);
}

/* A thread that becomes idle can join after this many steps. */
enum { GRU_STEPS_AT_ONCE = 4 };

void cpu_gru(k_worker *worker, const k_gru *cell, const k_feature *points, int rows, float *h) {
    int width = worker->shape.width, steps = worker->shape.steps;
    for (int row = 0; row < rows; row++)
        memcpy(h + row * width, cell->initial, (size_t)width * sizeof *h);
    for (int step = 0; step < steps; step += GRU_STEPS_AT_ONCE)
        share(worker, gru_part,
              &(gru_part_t){cell, points, rows, step, min_int(step + GRU_STEPS_AT_ONCE, steps), h}, rows);
    /* tanh(0) is not exactly 0, so the padding has to be zeroed again. */
    for (int row = 0; row < rows; row++)
        for (int c = worker->shape.hidden; c < width; c++)
            h[row * width + c] = 0;
}
