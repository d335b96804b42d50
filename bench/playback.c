#include "bench/playback.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "client/ctl/ctl.h"
#include "client/ctl/recording.h"
#include "client/lib/client.h"

const char *const STAGE_NAMES[] = {"map", "encode", "edges", "propose", "gru", "refine", "model"};

playback_t playback_read(const char *path) {
    recording_t file;
    if (!recording_open(&file, path))
        exit(EXIT_FAILURE);
    playback_t playback = {.options = file.options};
    for (recorded_t next; playback.count < MAX_FRAMES && recording_next(&file, &next);)
        playback.frames[playback.count++] = wire_copy(next.message);
    recording_close(&file);
    return playback;
}

void playback_free(playback_t *playback) {
    for (int i = 0; i < playback->count; i++)
        free(playback->frames[i].bytes);
}

Trajd__V1__Request *playback_unpack(const playback_t *playback, int step, pool_t *pool) {
    return pool_unpack(pool, &trajd__v1__request__descriptor, wire_body(playback->frames[step]),
                       playback->frames[step].body_size);
}

Trajd__V1__Request *playback_history(const playback_t *playback, int last, pool_t *pool) {
    size_t most = 0, count = 0;
    for (int step = 0; step <= last; step++)
        most += playback_unpack(playback, step, pool)->frame->n_agents;
    Trajd__V1__Agent **agents = POOL_TAKE(pool, Trajd__V1__Agent *, most);
    for (int step = 0; step <= last; step++) {
        Trajd__V1__Request *request = playback_unpack(playback, step, pool);
        for (size_t i = 0; i < request->frame->n_agents; i++) {
            Trajd__V1__Agent *seen = request->frame->agents[i], **track = agents;
            Trajd__V1__State *state = seen->states[0];
            state->has_timestamp_ns = true;
            state->timestamp_ns = request->frame->timestamp_ns;
            while (*track && strcmp((*track)->id, seen->id) != 0)
                track++;
            if (!*track) {
                agents[count++] = seen;
                seen->states = POOL_TAKE(pool, Trajd__V1__State *, last + 1);
                seen->n_states = 0;
            }
            (*track)->states[(*track)->n_states++] = state;
        }
    }
    Trajd__V1__Request *whole = playback_unpack(playback, last, pool);
    whole->frame->agents = agents;
    whole->frame->n_agents = count;
    return whole;
}

const char *instruction_set_of(const test_daemon *daemon) {
    trajd_client *client = daemon_connect(daemon, &(trajd_options){.status_only = true});
    const char *name = text_of("%s", trajd_get_info(client)->device);
    trajd_close(client);
    return name;
}

void timings_add(timings_t *times, trajd_forecast *forecast) {
    if (forecast->status != TRAJD_FRAME_OK)
        give_up("a frame was refused: %s", forecast_warnings_text(forecast));
    if (times) {
        samples_add(&times->round_trips, forecast->round_trip_ns);
        times->agents += forecast->agent_count;
        for (size_t i = 0; i < forecast->timing_count; i++)
            for (int stage = 0; stage <= STAGES; stage++)
                if (strcmp(forecast->timings[i].stage, STAGE_NAMES[stage]) == 0)
                    samples_add(&times->stages[stage], forecast->timings[i].duration_ns);
    }
    trajd_forecast_free(forecast);
}

void timings_free(timings_t *times) {
    free(times->round_trips.ns);
    for (int stage = 0; stage <= STAGES; stage++)
        free(times->stages[stage].ns);
}

void send_timed(trajd_client *client, wire_message_t frame, timings_t *times) {
    trajd_forecast *forecast;
    trajd_error error;
    if (client_send(client, wire_copy(frame), &error) != TRAJD_OK ||
        trajd_receive(client, PATIENCE_MS, &forecast, &error) != TRAJD_OK)
        give_up("%s", error.message);
    timings_add(times, forecast);
}

void playback_send(const playback_t *playback, trajd_client *client, int first, int last, int64_t period_ns,
                   timings_t *times) {
    int64_t start_ns = clock_now_ns();
    for (int step = first; step <= last && step < playback->count; step++) {
        if (period_ns > 0)
            sleep_until(start_ns + (step - first + 1) * period_ns);
        send_timed(client, playback->frames[step], times);
    }
}

trajd_client *playback_warm_up(const playback_t *playback, const test_daemon *daemon) {
    trajd_client *client = daemon_connect(daemon, &playback->options);
    /* The steps between the map and a short warm-up go in one frame, which halves a pass. */
    enum { WARM_UP = 3 };
    pool_t pool = {0};
    wire_message_t history = wire_pack(&playback_history(playback, FIRST_TIMED - WARM_UP - 1, &pool)->base);
    playback_send(playback, client, 0, 0, 0, NULL);
    send_timed(client, history, NULL);
    free(history.bytes);
    pool_release(&pool);
    playback_send(playback, client, FIRST_TIMED - WARM_UP, FIRST_TIMED - 1, 0, NULL);
    return client;
}

void playback_time(const playback_t *playback, const test_daemon *daemon, timings_t *times) {
    trajd_client *client = playback_warm_up(playback, daemon);
    playback_send(playback, client, FIRST_TIMED, LAST_TIMED, 0, times);
    trajd_close(client);
}
