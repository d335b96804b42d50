/* Steady frames: their cost, its split by stage, and the cost of the same network in PyTorch. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bench/bench.h"

/* The variants take turns, so that a machine whose speed drifts treats them alike. */
enum { EXACT, FAST, AVX2, AVX2_FAST, ONE_THREAD, DENSE, VARIANTS };
enum { PASSES_PER_PEER_RUN = 3 };

typedef struct {
    const char *name, *setting, *other_setting;
    const playback_t *playback; /* NULL if it cannot be measured here */
    test_daemon daemon;
    const char *instruction_set;
    double peak;
    timings_t times;
} variant_t;

static void start(variant_t *variant) {
    variant->daemon =
        DAEMON("standard", text_of("threads=%d", CORES), variant->setting, variant->other_setting);
    variant->instruction_set = instruction_set_of(&variant->daemon);
}

static double ms_of(variant_t *variant) {
    return median_ms(&variant->times.round_trips);
}

static double ms_per_agent(variant_t *variant) {
    return ms_of(variant) * (double)variant->times.round_trips.count / (double)variant->times.agents;
}

static void print_costs(variant_t variants[VARIANTS], int passes) {
    printf("\nSteady frames: the median round trip of steps %d to %d, in %d passes\n", FIRST_TIMED,
           LAST_TIMED, passes);
    printf("  %-22s %8s %7s %8s %13s %11s\n", "", "", "agents", "ms", "peak GFLOP/s", "frame cost");
    for (variant_t *variant = variants; variant < variants + VARIANTS; variant++)
        if (variant->playback)
            printf("  %-22s %8s %7.1f %8.2f %13.0f %11.2f\n", variant->name, variant->instruction_set,
                   ms_of(variant) / ms_per_agent(variant), ms_of(variant), variant->peak,
                   ms_of(variant) / 1e3 * variant->peak);
    printf("  %d threads are %.2f times as fast as one.\n", CORES,
           ms_of(&variants[ONE_THREAD]) / ms_of(&variants[EXACT]));
    if (variants[DENSE].playback)
        printf("  An agent of the dense scene takes %.2f times as long as one of the typical.\n",
               ms_per_agent(&variants[DENSE]) / ms_per_agent(&variants[EXACT]));
}

static void print_stages(variant_t variants[VARIANTS], const char *recording) {
    process_result counted =
        RUN(built_path("bench/arithmetic"), fixture_path("standard.safetensors"), recording);
    if (counted.status != 0)
        give_up("%s", counted.err);
    printf("\nStages: ms, and multiply-adds done as a share of that set's float32 peak\n  %-12s %9s", "",
           "millions");
    for (variant_t *variant = variants; variant < variants + ONE_THREAD; variant++)
        if (variant->playback)
            printf(" %14s", variant->name + strlen("typical, "));
    char *next = (char *)counted.out;
    double total = 0;
    for (int stage = 0; stage <= STAGES; stage++) {
        double millions = stage < STAGES ? strtod(next, &next) / 1e6 : total;
        total += millions;
        printf("\n  %-12s %9.0f", STAGE_NAMES[stage], millions);
        for (variant_t *variant = variants; variant < variants + ONE_THREAD; variant++) {
            double ms = median_ms(&variant->times.stages[stage]);
            if (variant->playback)
                printf(" %9.2f %3.0f%%", ms, ms > 0 ? 100 * 2 * millions / ms / variant->peak : 0);
        }
    }
    printf("\n  %-22s", "all but the model");
    for (variant_t *variant = variants; variant < variants + ONE_THREAD; variant++)
        if (variant->playback)
            printf(" %9.2f     ", ms_of(variant) - median_ms(&variant->times.stages[STAGE_MODEL]));
    printf("\n  Socket, protobuf and bookkeeping are %.1f%% of an exact frame.\n",
           100 * (1 - median_ms(&variants[EXACT].times.stages[STAGE_MODEL]) / ms_of(&variants[EXACT])));
}

/* Adds the median of one run of the peer. `option` may be NULL. */
static void time_peer(const bench_inputs_t *inputs, const char *option, samples_t *medians) {
    process_result peer = RUN(inputs->python, "-m", "trajd.peer", fixture_path("standard.safetensors"),
                              inputs->typical, "--threads", text_of("%d", CORES), option);
    const char *key = strstr(peer.out, "\"median_ms\":");
    if (peer.status != 0 || !key)
        give_up("the peer failed: %s", peer.err);
    samples_add(medians, llround(1e6 * strtod(strchr(key, ':') + 1, NULL)));
}

/* Frees the samples. */
static void print_peer(variant_t variants[VARIANTS], const char *what, samples_t *medians) {
    double ms = median_ms(medians);
    printf("\nThe project's PyTorch %s: %.1f ms, frame cost %.0f\n", what, ms,
           ms / 1e3 * variants[EXACT].peak);
    printf("  trajd is %.1f times as fast, and %.1f times with precision = fast.\n",
           ms / ms_of(&variants[EXACT]), ms / ms_of(&variants[FAST]));
    free(medians->ns);
}

void bench_speed(const bench_inputs_t *inputs) {
    playback_t typical = playback_read(inputs->typical),
               dense = inputs->dense ? playback_read(inputs->dense) : (playback_t){0};
    variant_t variants[VARIANTS] = {
        [EXACT] = {"typical, exact", .playback = &typical},
        [FAST] = {"typical, fast", "precision=fast", .playback = &typical},
        [AVX2] = {"typical, AVX2", "instruction_set=avx2"},
        [AVX2_FAST] = {"typical, AVX2 fast", "instruction_set=avx2", "precision=fast"},
        [ONE_THREAD] = {"typical, one thread", "threads=1", .playback = &typical},
        [DENSE] = {"dense, exact", .playback = inputs->dense ? &dense : NULL},
    };
    for (variant_t *variant = variants; variant < variants + VARIANTS; variant++) {
        if (variant->playback)
            start(variant);
        if (variant == variants && strcmp(variant->instruction_set, "avx512") == 0)
            variants[AVX2].playback = variants[AVX2_FAST].playback = &typical;
    }
    samples_t whole = {0}, decoder = {0};
    for (int pass = 0; pass < inputs->passes; pass++) {
        if (inputs->python && pass % PASSES_PER_PEER_RUN == 0) {
            time_peer(inputs, NULL, &whole);
            time_peer(inputs, "--decoder", &decoder);
        }
        for (variant_t *variant = variants; variant < variants + VARIANTS; variant++)
            if (variant->playback) {
                variant->peak = fmax(variant->peak, peak_gflops(variant->instruction_set));
                playback_time(variant->playback, &variant->daemon, &variant->times);
            }
    }
    print_costs(variants, inputs->passes);
    print_stages(variants, inputs->typical);
    if (inputs->python) {
        print_peer(variants, "network, recomputing the whole window", &whole);
        print_peer(variants, "decoder alone, behind a perfect encoder cache", &decoder);
    }
    for (variant_t *variant = variants; variant < variants + VARIANTS; variant++)
        if (variant->playback) {
            daemon_stop(&variant->daemon);
            timings_free(&variant->times);
        }
    playback_free(&typical);
    playback_free(&dense);
}
