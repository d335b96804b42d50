/* The GRU. Each point is embedded just before its step, so that nothing leaves the cache. */
#ifndef TRAJD_KERNELS_CPU_OPS_GRU_H
#define TRAJD_KERNELS_CPU_OPS_GRU_H

#include "kernels/cpu/ops/embed.h"

/* Rows go through their steps in blocks, whose products stay near the processor. */
enum { GRU_BLOCK_ROWS = 48 };

/* Updates h from the input's and the state's products, i and u, each [rows][3][width]. The gates get a loop
 * of their own because the new state depends on them: the processor overlaps short independent iterations
 * better than long dependent ones. */
INLINE void gru_update(float *i, const float *u, int rows, int width, float *h, bool is_rough) {
    for (int row = 0; row < rows; row++, i += 3 * width, u += 3 * width, h += width) {
        for (int c = 0; c < 2 * width; c += LANES)
            vec_store(i + c, 1 / vec_exp_plus(-1, vec_load(i + c) + vec_load(u + c), 1, is_rough));
        for (int c = 0; c < width; c += LANES) {
            vec_t r = vec_load(i + c), z = vec_load(i + width + c);
            vec_t sum = vec_fma(r, vec_load(u + 2 * width + c), vec_load(i + 2 * width + c));
            vec_t n = 1 - 2 / vec_exp_plus(2, sum, 1, is_rough); /* tanh */
            vec_store(h + c, vec_fma(z, vec_load(h + c) - n, n));
        }
    }
}

static void gru_steps(k_worker *worker, const gru_part_t *part) {
    const k_gru *cell = part->cell;
    int width = worker->shape.width, steps = worker->shape.steps;
    for (int first = 0; first < part->rows; first += GRU_BLOCK_ROWS) {
        int count = min_int(GRU_BLOCK_ROWS, part->rows - first);
        float *state = part->h + first * width;
        for (int step = part->first_step; step < part->end_step; step++) {
            bool is_early = step < cell->early.steps;
            embed_block(worker, &cell->input, part->points + first * steps + step, steps, count, is_early,
                        worker->narrow);
            linear(worker, is_early ? &cell->early.input : &cell->input.out, worker->narrow, count,
                   worker->wide, 3 * width);
            linear(worker, is_early ? &cell->early.hidden : &cell->hidden, state, count, worker->wider,
                   3 * width);
            if (is_early)
                gru_update(worker->wide, worker->wider, count, width, state, true);
            else
                gru_update(worker->wide, worker->wider, count, width, state, false);
        }
    }
}

#endif
