/* This build against another build's daemon. Their passes alternate, since the machine's speed drifts. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "bench/bench.h"

enum { OURS, THEIRS, BUILDS };
enum { FIRST_REVISED = 50 };
typedef enum { STEADY, ALL_REVISED, ONE_REVISED } frames_t;

typedef struct {
    test_daemon daemons[BUILDS];
    const char *precision, *instruction_set;
    double steady_ms[BUILDS]; /* of the typical scene */
} pair_t;

/* Moves every state of the first `agents` agents by a distance that differs from step to step. */
static void revise(Trajd__V1__Frame *frame, size_t agents, int step) {
    for (size_t i = 0; i < agents && i < frame->n_agents; i++)
        for (size_t j = 0; j < frame->agents[i]->n_states; j++)
            frame->agents[i]->states[j]->x += 1e-3 * step;
}

/* Each timed frame has a new step and the whole history before it, as a smoother would send them. */
static void time_revised(const playback_t *playback, const test_daemon *daemon, frames_t frames,
                         timings_t *times) {
    trajd_client *client = daemon_connect(daemon, &playback->options);
    playback_send(playback, client, 0, 0, 0, NULL);
    for (int step = FIRST_REVISED - 1; step <= LAST_TIMED && step < playback->count; step++) {
        pool_t pool = {0};
        Trajd__V1__Request *request = playback_history(playback, step, &pool);
        revise(request->frame, frames == ALL_REVISED ? SIZE_MAX : 1, step);
        wire_message_t message = wire_pack(&request->base);
        send_timed(client, message, step < FIRST_REVISED ? NULL : times);
        free(message.bytes);
        pool_release(&pool);
    }
    trajd_close(client);
}

static void compare(pair_t *pair, const char *name, const char *recording, frames_t frames, int passes) {
    playback_t playback = playback_read(recording);
    samples_t all[BUILDS] = {{0}};
    double least = INFINITY, most = 0;
    for (int pass = 0; pass < passes; pass++) {
        double ms[BUILDS];
        for (int turn = 0; turn < BUILDS; turn++) {
            int build = (pass + turn) % BUILDS; /* Neither always goes first. */
            timings_t times = {0};
            if (frames == STEADY)
                playback_time(&playback, &pair->daemons[build], &times);
            else
                time_revised(&playback, &pair->daemons[build], frames, &times);
            for (size_t i = 0; i < times.round_trips.count; i++)
                samples_add(&all[build], times.round_trips.ns[i]);
            ms[build] = median_ms(&times.round_trips);
            timings_free(&times);
        }
        least = fmin(least, ms[THEIRS] / ms[OURS]);
        most = fmax(most, ms[THEIRS] / ms[OURS]);
    }
    double ours = median_ms(&all[OURS]), theirs = median_ms(&all[THEIRS]);
    printf("  %-30s %-6s %-8s %9.2f %9.2f %14.2f %7.2f to %.2f", name, pair->precision, pair->instruction_set,
           theirs, ours, theirs / ours, least, most);
    if (pair->steady_ms[OURS] == 0)
        pair->steady_ms[OURS] = ours, pair->steady_ms[THEIRS] = theirs;
    if (frames != STEADY)
        printf("   %.2f steady frames, against %.2f", ours / pair->steady_ms[OURS],
               theirs / pair->steady_ms[THEIRS]);
    printf("\n");
    free(all[OURS].ns);
    free(all[THEIRS].ns);
    playback_free(&playback);
}

/* Returns the instruction set that was used. With NULL, that is the best one. */
static const char *compare_all(const bench_inputs_t *inputs, const char *precision,
                               const char *instruction_set) {
    const char *settings[] = {text_of("threads=%d", CORES), text_of("precision=%s", precision),
                              instruction_set ? text_of("instruction_set=%s", instruction_set) : NULL, NULL};
    pair_t pair = {.daemons = {[OURS] = daemon_start("standard", settings),
                               [THEIRS] = daemon_start_program(inputs->baseline, "standard", settings)},
                   .precision = precision};
    pair.instruction_set = instruction_set_of(&pair.daemons[OURS]);
    int fewer = divide_up(inputs->passes, 3);
    compare(&pair, "typical", inputs->typical, STEADY, inputs->passes);
    if (inputs->dense)
        compare(&pair, "dense", inputs->dense, STEADY, fewer);
    compare(&pair, "typical, every history revised", inputs->typical, ALL_REVISED, fewer);
    compare(&pair, "typical, one history revised", inputs->typical, ONE_REVISED, fewer);
    for (int build = 0; build < BUILDS; build++)
        daemon_stop(&pair.daemons[build]);
    return pair.instruction_set;
}

void bench_baseline(const bench_inputs_t *inputs) {
    if (!inputs->baseline) {
        printf("\nTo compare with another build, give its daemon as BASELINE=PATH.\n");
        return;
    }
    printf("\nAgainst %s: median round trips in ms, in %d alternating passes (a third as many after the "
           "typical scene)\n",
           inputs->baseline, inputs->passes);
    printf("  %-46s %9s %9s %14s %15s\n", "", "baseline", "this", "times as fast", "single passes");
    const char *best = compare_all(inputs, "exact", NULL);
    compare_all(inputs, "fast", NULL);
    if (strcmp(best, "avx512") == 0) {
        compare_all(inputs, "exact", "avx2");
        compare_all(inputs, "fast", "avx2");
    }
}
