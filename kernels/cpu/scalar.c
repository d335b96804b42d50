/* The operations that every instruction set shares. */
#include "kernels/cpu/worker.h"

#include <string.h>

void cpu_search(k_worker *worker, const k_search *search) {
    int count = 0;
    for (int i = 0; i < search->receiver_count; i++) {
        const k_node *receiver = &search->receivers[i];
        int found = receiver->slot < 0 ? 0
                                       : grid_within(search->sources, *search->source_count, receiver->x,
                                                     receiver->y, search->radius_m,
                                                     search->skip_self ? receiver->rank : -1, worker->hits);
        found = grid_keep_nearest(worker->hits, found, search->cap, worker->hits + found);
        geometry_view_t view = geometry_view_from(receiver->x, receiver->y, receiver->heading);
        search->spans[i] = (k_span){count, found};
        for (int j = 0; j < found; j++)
            search->features[count++] = geometry_relate(&view, &search->sources[worker->hits[j].index]);
    }
    *search->count = count;
    if (!search->is_tight)
        memset(search->features + count, 0,
               (size_t)(search->receiver_count * search->cap - count) * sizeof(k_feature));
}

void cpu_trace(k_worker *worker, const k_trace *trace) {
    int steps_per_repeat = worker->shape.steps / trace->repeats;
    k_feature *point = trace->points;
    for (int row = 0; row < trace->rows; row++) {
        double x = 0, y = 0, heading = 0, wrapped = 0;
        for (int repeat = 0; repeat < trace->repeats; repeat++) {
            int at = (row * trace->repeats + repeat) * trace->stride;
            for (int i = 0; i < steps_per_repeat; i++) {
                x += trace->moves[at + 2 * i];
                y += trace->moves[at + 2 * i + 1];
                if (trace->turns) {
                    heading += GEOMETRY_PI * tanh((double)trace->turns[at + i]);
                    wrapped = geometry_wrap(heading);
                }
                *point++ = (k_feature){.value = {(float)x, (float)y, (float)wrapped, (float)heading}};
            }
        }
    }
}

void cpu_copy_rows(k_worker *worker, const float *from, const int32_t *from_slots, int rows, float *to,
                   const int32_t *to_slots) {
    size_t width = (size_t)worker->shape.width;
    for (int i = 0; i < rows; i++)
        memcpy(to + (size_t)(to_slots ? to_slots[i] : i) * width,
               from + (size_t)(from_slots ? from_slots[i] : i) * width, width * sizeof *to);
}
