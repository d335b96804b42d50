/* Plays a recorded scene from memory to a daemon, and times its frames. */
#ifndef TRAJD_BENCH_PLAYBACK_H
#define TRAJD_BENCH_PLAYBACK_H

#include "client/ctl/samples.h"
#include "client/lib/codec/pool.h"
#include "tests/support/support.h"

/* The steps whose median round trip is a scene's time. */
enum { FIRST_TIMED = 40, LAST_TIMED = 59, MAX_FRAMES = 110 };

typedef struct {
    trajd_options options;
    wire_message_t frames[MAX_FRAMES]; /* one for each step; the first has the map */
    int count;
} playback_t;

/* The names of the model's stages, and then of its total, as a Forecast's timings give them. */
enum { STAGES = 6, STAGE_MODEL = STAGES };
extern const char *const STAGE_NAMES[STAGES + 1];

typedef struct {
    samples_t round_trips, stages[STAGES + 1];
    size_t agents; /* the agents forecast, summed over the frames */
} timings_t;

playback_t playback_read(const char *path);
void playback_free(playback_t *playback);

Trajd__V1__Request *playback_unpack(const playback_t *playback, int step, pool_t *pool);

/* The frame of step `last`, with every state up to it. */
Trajd__V1__Request *playback_history(const playback_t *playback, int last, pool_t *pool);

const char *instruction_set_of(const test_daemon *daemon);

/* Sends a Request that holds a frame, and waits for its forecast. `times` may be NULL. */
void send_timed(trajd_client *client, wire_message_t frame, timings_t *times);

/* Sends steps `first` to `last`, each at once or, with a period, when it is due. */
void playback_send(const playback_t *playback, trajd_client *client, int first, int last, int64_t period_ns,
                   timings_t *times);

/* Opens a new session, and plays the steps before FIRST_TIMED. */
trajd_client *playback_warm_up(const playback_t *playback, const test_daemon *daemon);

/* Opens a new session, plays the steps up to LAST_TIMED, and times those from FIRST_TIMED on. */
void playback_time(const playback_t *playback, const test_daemon *daemon, timings_t *times);

/* Adds the forecast's timings, unless `times` is NULL, and frees the forecast. */
void timings_add(timings_t *times, trajd_forecast *forecast);
void timings_free(timings_t *times);

static inline double median_ms(samples_t *samples) {
    return samples_percentile_ms(samples, 50);
}

#endif
