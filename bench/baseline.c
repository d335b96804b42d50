/* This build against another build's daemon. They take turns of a few frames, since a shared machine's speed
 * changes within a second. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "bench/bench.h"

enum { OURS, THEIRS, BUILDS };
enum { FIRST_REVISED = 50, TURN_FRAMES = 5 };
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

/* Sends a new step and the whole history before it, as a smoother would. */
static void send_revised(const playback_t *playback, trajd_client *client, frames_t frames, int step,
                         timings_t *times) {
    pool_t pool = {0};
    Trajd__V1__Request *request = playback_history(playback, step, &pool);
    revise(request->frame, frames == ALL_REVISED ? SIZE_MAX : 1, step);
    wire_message_t message = wire_pack(&request->base);
    send_timed(client, message, times);
    free(message.bytes);
    pool_release(&pool);
}

/* A session that has seen the steps before the first timed one. */
static trajd_client *warm_up(const playback_t *playback, const test_daemon *daemon, frames_t frames) {
    if (frames == STEADY)
        return playback_warm_up(playback, daemon);
    trajd_client *client = daemon_connect(daemon, &playback->options);
    playback_send(playback, client, 0, 0, 0, NULL);
    send_revised(playback, client, frames, FIRST_REVISED - 1, NULL);
    return client;
}

/* Returns the median round trip of the turn that begins at step `first`. */
static double time_turn(const playback_t *playback, trajd_client *client, frames_t frames, int first,
                        samples_t *all) {
    timings_t times = {0};
    for (int step = first; step < first + TURN_FRAMES; step++) {
        if (frames == STEADY)
            send_timed(client, playback->frames[step], &times);
        else
            send_revised(playback, client, frames, step, &times);
    }
    for (size_t i = 0; i < times.round_trips.count; i++)
        samples_add(all, times.round_trips.ns[i]);
    double ms = median_ms(&times.round_trips);
    timings_free(&times);
    return ms;
}

static void compare(pair_t *pair, const char *name, const char *recording, frames_t frames, int passes) {
    playback_t playback = playback_read(recording);
    int end = min_int(LAST_TIMED + 1, playback.count);
    samples_t all[BUILDS] = {{0}};
    samples_t ratios = {0}; /* of each pair of turns: their time for a millisecond of ours */
    for (int pass = 0; pass < passes; pass++) {
        trajd_client *clients[BUILDS];
        for (int build = 0; build < BUILDS; build++)
            clients[build] = warm_up(&playback, &pair->daemons[build], frames);
        for (int step = frames == STEADY ? FIRST_TIMED : FIRST_REVISED; step + TURN_FRAMES <= end;
             step += TURN_FRAMES) {
            double ms[BUILDS];
            for (int turn = 0; turn < BUILDS; turn++) {
                int build = (pass + turn) % BUILDS; /* Neither always goes first. */
                ms[build] = time_turn(&playback, clients[build], frames, step, &all[build]);
            }
            samples_add(&ratios, llround(1e6 * ms[THEIRS] / ms[OURS]));
        }
        for (int build = 0; build < BUILDS; build++)
            trajd_close(clients[build]);
    }
    double ours = median_ms(&all[OURS]), theirs = median_ms(&all[THEIRS]);
    printf("  %-30s %-6s %-8s %9.2f %9.2f %14.2f %7.2f to %.2f", name, pair->precision, pair->instruction_set,
           theirs, ours, median_ms(&ratios), samples_percentile_ms(&ratios, 25),
           samples_percentile_ms(&ratios, 75));
    free(ratios.ns);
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
    printf("\nAgainst %s: median round trips in ms, in %d passes of alternating turns (a third as many after "
           "the typical scene)\n",
           inputs->baseline, inputs->passes);
    printf("  %-46s %9s %9s %14s %15s\n", "", "baseline", "this", "times as fast", "middle half");
    const char *best = compare_all(inputs, "exact", NULL);
    compare_all(inputs, "fast", NULL);
    if (strcmp(best, "avx512") == 0) {
        compare_all(inputs, "exact", "avx2");
        compare_all(inputs, "fast", "avx2");
    }
}
