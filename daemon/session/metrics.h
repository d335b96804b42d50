/* What the daemon counts, and its text for Prometheus. */
#ifndef TRAJD_SESSION_METRICS_H
#define TRAJD_SESSION_METRICS_H

#include "wire/reply.h"

typedef enum {
    PEAK_SESSIONS,
    PEAK_AGENTS,
    PEAK_FORECASTS,
    PEAK_LANES,
    PEAK_MAP_POINTS,
    PEAK_RESIDENT_POLYGONS,
    PEAK_MESSAGE_BYTES,
    PEAK_UNPACKED_BYTES,
    PEAK_QUEUED_MESSAGES,
    PEAKS,
} peak_kind_t;

enum {
    HISTOGRAM_BOUNDS = 16,
    FRAME_STATUSES = TRAJD__V1__FRAME_STATUS__FRAME_STATUS_REFUSED + 1,
    ERROR_CODES = TRAJD__V1__ERROR_CODE__ERROR_CODE_SHUTTING_DOWN + 1,
};

typedef struct {
    uint64_t counts[HISTOGRAM_BOUNDS + 1]; /* not cumulative */
    int64_t sum_ns;
} histogram_t;

typedef struct {
    uint64_t frames[FRAME_STATUSES], warnings[WARNING_CODES], warnings_dropped, errors[ERROR_CODES];
    uint64_t frames_late, kinematic_forecasts;
    uint64_t connections, reloads, reload_failures;
    uint64_t steps_encoded, steps_reused, encoder_layers, polygons_encoded, polygons_reused;
    uint64_t peaks[PEAKS];
    histogram_t stages[STAGES], latency;
} metrics_t;

/* What is settled at start-up. */
typedef struct {
    limits_t limits;
    size_t max_message_bytes, max_unpacked_bytes;
    size_t host_bytes, device_bytes;
    const char *backend, *device, *precision;
    const char *fallback_reason; /* why the CPU serves on a machine that has a GPU, or "" */
    const char *cuda_variants;   /* the kernels that serve, as that key would pin them; "" on the CPU */
    int threads;
} daemon_facts_t;

/* What the back end said after the last frame. Both are 0 on the CPU. */
typedef struct {
    size_t free_bytes;
    int graph_nodes;
} device_gauges_t;

/* The daemon at one moment. */
typedef struct {
    daemon_facts_t facts;
    device_gauges_t device;
    model_info_t model;
    metrics_t metrics;
    int64_t uptime_ns;
    int sessions;
    bool is_healthy;
    const char *unhealthy_reason; /* or NULL */
} snapshot_t;

/* Raises a high-water mark to the value, if that is higher. */
void metrics_raise(metrics_t *metrics, peak_kind_t kind, uint64_t value);

/* `map` is the session's, and `window_steps` the length of the model's history window. */
void metrics_count_frame(metrics_t *metrics, const frame_answer_t *answer, const map_t *map,
                         int window_steps);

uint64_t metrics_warnings(const metrics_t *metrics);

/* Prometheus's text format, version 0.0.4. */
void metrics_print(FILE *out, const snapshot_t *snapshot);

#endif
