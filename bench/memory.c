/* Compares the daemon's resident memory with its plan, over a series of scenes. */
#include <math.h>
#include <stdio.h>

#include "bench/bench.h"

static double planned_mb(const test_daemon *daemon) {
    trajd_client *client = daemon_connect(daemon, &(trajd_options){.status_only = true});
    trajd_status *status;
    trajd_error error;
    if (trajd_get_status(client, &status, &error) != TRAJD_OK)
        give_up("%s", error.message);
    double mb = (double)status->host_bytes / (1 << 20);
    trajd_status_free(status);
    trajd_close(client);
    return mb;
}

static void measure(const bench_inputs_t *inputs, const char *name, const char *const settings[3]) {
    test_daemon daemon =
        DAEMON("standard", text_of("threads=%d", CORES), settings[0], settings[1], settings[2]);
    double at_start = (double)process_resident_kb(daemon.pid) / 1024, least = INFINITY, most = 0;
    for (int i = 0; i < inputs->scene_count; i++) {
        playback_t playback = playback_read(inputs->scenes[i]);
        playback.options.wait_for_daemon = true; /* the previous session may not have ended yet */
        playback_time(&playback, &daemon, NULL);
        playback_free(&playback);
        double mb = (double)process_resident_kb(daemon.pid) / 1024;
        least = fmin(least, mb);
        most = fmax(most, mb);
    }
    double plan = planned_mb(&daemon);
    printf("  %-14s %8.1f %9.1f %8.1f %8.1f %14.1f\n", name, plan, at_start, least, most, most - plan);
    daemon_stop(&daemon);
}

void bench_memory(const bench_inputs_t *inputs) {
    printf("\nResident memory in MB, at start-up and after each of %d scenes\n", inputs->scene_count);
    printf("  %-14s %8s %9s %8s %8s %14s\n", "", "plan", "start-up", "least", "most", "over the plan");
    measure(inputs, "the defaults", (const char *[3]){NULL});
    measure(inputs, "one session", (const char *[3]){"max_sessions=1"});
    measure(inputs, "and fast", (const char *[3]){"max_sessions=1", "precision=fast"});
    measure(inputs, "and no reload", (const char *[3]){"max_sessions=1", "precision=fast", "reload=off"});
}
