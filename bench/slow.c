/* The frames that are slower than a steady one: after a pause, with a new map, and at a cold start. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "base/clock.h"
#include "bench/bench.h"
#include "client/ctl/ctl.h"

enum { COLD_STEP = 49, TRIES = 11, PACED_PASSES = 15, IDLE_MS = 3000 };

static void nudge(Trajd__V1__Polyline *line) {
    for (size_t i = 0; line && i < line->n_x; i++)
        line->x[i] += 1e-3;
}

/* Shifts the map by a millimetre, so that no polygon is in the daemon's cache. */
static Trajd__V1__Map *shift_map(Trajd__V1__Map *map) {
    for (size_t i = 0; i < map->n_lanes; i++) {
        nudge(map->lanes[i]->centerline);
        nudge(map->lanes[i]->left_boundary);
        nudge(map->lanes[i]->right_boundary);
    }
    for (size_t i = 0; i < map->n_crosswalks; i++) {
        nudge(map->crosswalks[i]->edge1);
        nudge(map->crosswalks[i]->edge2);
    }
    return map;
}

static void send_with_map(trajd_client *client, Trajd__V1__Request *request, Trajd__V1__Map *map,
                          timings_t *times) {
    request->frame->map = map;
    wire_message_t message = wire_pack(&request->base);
    send_timed(client, message, times);
    free(message.bytes);
}

static void measure_maps(const playback_t *playback, const test_daemon *daemon) {
    pool_t pool = {0};
    Trajd__V1__Map *map = playback_unpack(playback, 0, &pool)->frame->map;
    Trajd__V1__Request *history = playback_history(playback, COLD_STEP, &pool);
    timings_t steady = {0}, renewed = {0}, cold = {0}, known = {0};
    for (int try = 0; try < TRIES; try++) {
        trajd_client *client = daemon_connect(daemon, &playback->options);
        send_with_map(client, history, shift_map(map), &cold);
        trajd_reset(client, NULL);
        send_with_map(client, history, map, &known);
        for (int step = COLD_STEP + 1; step < LAST_TIMED; step += 2) {
            send_timed(client, playback->frames[step], &steady);
            send_with_map(client, playback_unpack(playback, step + 1, &pool), shift_map(map), &renewed);
        }
        trajd_close(client);
    }
    double frame_ms = median_ms(&steady.round_trips), map_ms = median_ms(&renewed.round_trips) - frame_ms;
    printf("\nSlow frames, in ms and in steady frames\n  %-46s %7.2f\n", "a steady frame", frame_ms);
    printf("  %-46s %7.2f %6.2f\n", "what a new map adds to it", map_ms, map_ms / frame_ms);
    printf("  %-46s %7.2f %6.2f\n", "a cold start: the whole history and a new map",
           median_ms(&cold.round_trips), median_ms(&cold.round_trips) / frame_ms);
    printf("  %-46s %7.2f %6.2f\n", "the same with a map that the daemon has seen",
           median_ms(&known.round_trips), median_ms(&known.round_trips) / frame_ms);
    timings_free(&steady);
    timings_free(&renewed);
    timings_free(&cold);
    timings_free(&known);
    pool_release(&pool);
}

static void print_spread(const char *what, samples_t *samples) {
    double median = median_ms(samples), slow = samples_percentile_ms(samples, 99);
    printf("  %zu %s at 10 Hz: median %.2f ms, 99th percentile %.2f ms, %.2f times as long.\n",
           samples->count, what, median, slow, slow / median);
}

/* Times frames at 10 Hz. A fixed amount of arithmetic at the same rate shows how much of their spread the
 * machine causes. */
static void measure_paced(const playback_t *playback, const test_daemon *daemon) {
    timings_t paced = {0};
    samples_t spins = {0};
    for (int pass = 0; pass < PACED_PASSES; pass++) {
        trajd_client *client = daemon_connect(daemon, &playback->options);
        playback_send(playback, client, 0, FIRST_TIMED - 1, 0, NULL);
        playback_send(playback, client, FIRST_TIMED, LAST_TIMED, STEP_NS, &paced);
        for (int step = FIRST_TIMED; step <= LAST_TIMED; step++) {
            int64_t due = clock_now_ns() + STEP_NS;
            samples_add(&spins, spin_ns(trajd_get_info(client)->device));
            sleep_until(due);
        }
        trajd_close(client);
    }
    print_spread("frames", &paced.round_trips);
    print_spread("runs of fixed arithmetic", &spins);
    timings_free(&paced);
    free(spins.ns);
}

static double cpu_ms(pid_t pid) {
    clockid_t clock;
    struct timespec used;
    if (clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &used) != 0)
        give_up("cannot read the daemon's processor time");
    return (double)used.tv_sec * 1e3 + (double)used.tv_nsec / 1e6;
}

static void measure_idle(const playback_t *playback, const test_daemon *daemon) {
    trajd_client *client = daemon_connect(daemon, &playback->options);
    send_timed(client, playback->frames[0], NULL);
    sleep_ms(100);
    double before = cpu_ms(daemon->pid);
    sleep_ms(IDLE_MS);
    printf("  Idle for %d ms with a session open, the daemon used %.2f ms of processor time.\n", IDLE_MS,
           cpu_ms(daemon->pid) - before);
    trajd_close(client);
}

void bench_slow_frames(const bench_inputs_t *inputs) {
    playback_t playback = playback_read(inputs->typical);
    test_daemon daemon = DAEMON("standard", text_of("threads=%d", CORES));
    measure_maps(&playback, &daemon);
    measure_paced(&playback, &daemon);
    measure_idle(&playback, &daemon);
    daemon_stop(&daemon);
    playback_free(&playback);
}
