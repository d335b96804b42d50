/* The benchmarks behind `make bench`. docs/performance.md has their method and figures. */
#ifndef TRAJD_BENCH_H
#define TRAJD_BENCH_H

#include "bench/playback.h"

/* Frame cost is defined for two cores. */
enum { CORES = 2 };

typedef struct {
    const char *typical, *dense; /* recordings; `dense` may be NULL */
    const char *const *scenes;   /* every recording */
    int scene_count;
    const char *python;   /* an interpreter that has PyTorch, or NULL */
    const char *baseline; /* another build's daemon, or NULL */
    int passes;           /* of the parts speed and baseline */
} bench_inputs_t;

/* How long CORES threads take for a fixed number of multiply-adds that touch no memory. */
int64_t spin_ns(const char *instruction_set);

/* The float32 multiply-add peak of CORES threads, with the vectors of that instruction set. */
double peak_gflops(const char *instruction_set);

void bench_speed(const bench_inputs_t *inputs);
void bench_baseline(const bench_inputs_t *inputs);
void bench_slow_frames(const bench_inputs_t *inputs);
void bench_memory(const bench_inputs_t *inputs);
void bench_crowds(const bench_inputs_t *inputs);
void bench_city(const bench_inputs_t *inputs);
void bench_threads(const bench_inputs_t *inputs);
void bench_host(const bench_inputs_t *inputs);
void bench_lanelet2(const bench_inputs_t *inputs);
void bench_deadline(const bench_inputs_t *inputs);
void bench_priority(const bench_inputs_t *inputs);
void bench_overload(const bench_inputs_t *inputs);

#endif
