#include "session/metrics.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/numbers.h"
#include "wire/inbox.h"

static const int64_t BUCKET_BOUNDS_US[HISTOGRAM_BOUNDS] = {100,    250,    500,     1000,   2000,  5000,
                                                           10000,  15000,  20000,   30000,  50000, 100000,
                                                           250000, 500000, 1000000, 5000000};

void metrics_raise(metrics_t *metrics, peak_kind_t kind, uint64_t value) {
    if (value > metrics->peaks[kind])
        metrics->peaks[kind] = value;
}

static void observe(histogram_t *histogram, int64_t duration_ns) {
    int bucket = 0;
    while (bucket < HISTOGRAM_BOUNDS && duration_ns > BUCKET_BOUNDS_US[bucket] * 1000)
        bucket++;
    histogram->counts[bucket]++;
    histogram->sum_ns += duration_ns;
}

static void count_forecast(metrics_t *metrics, const frame_answer_t *answer, int window_steps) {
    const forecast_t *result = answer->result;
    const frame_receipt_t *receipt = answer->receipt;
    metrics->frames_late += answer->is_late;
    metrics->kinematic_forecasts += (uint64_t)result->agents_kinematic;
    metrics->steps_encoded += (uint64_t)result->steps_encoded;
    metrics->steps_reused += (uint64_t)max_int(window_steps - result->steps_encoded, 0);
    metrics->encoder_layers += (uint64_t)result->encoder_layers;
    metrics->polygons_encoded += (uint64_t)result->polygons_encoded;
    metrics->polygons_reused += (uint64_t)max_int(result->polygons_in_reach - result->polygons_encoded, 0);
    metrics_raise(metrics, PEAK_AGENTS, (uint64_t)result->agents_present);
    metrics_raise(metrics, PEAK_FORECASTS, (uint64_t)(result->agent_count - result->agents_kinematic));
    metrics_raise(metrics, PEAK_RESIDENT_POLYGONS, (uint64_t)result->polygons_in_reach);
    observe(&metrics->latency, clock_now_ns() - receipt->arrived_ns);
    for (int stage = 0, known = stages_known(receipt->stage_ns); stage < known; stage++)
        observe(&metrics->stages[stage], receipt->stage_ns[stage]);
}

void metrics_count_frame(metrics_t *metrics, const frame_answer_t *answer, const map_t *map,
                         int window_steps) {
    metrics->frames[answer->status]++;
    for (int i = 0; i < answer->warnings.count; i++)
        metrics->warnings[answer->warnings.items[i].code]++;
    metrics->warnings_dropped += (uint64_t)answer->warnings.dropped;
    metrics_raise(metrics, PEAK_LANES, (uint64_t)map->polygon_count);
    metrics_raise(metrics, PEAK_MAP_POINTS, (uint64_t)map->vertex_count);
    if (answer->result)
        count_forecast(metrics, answer, window_steps);
}

uint64_t metrics_warnings(const metrics_t *metrics) {
    uint64_t total = metrics->warnings_dropped;
    for (int code = 0; code < WARNING_CODES; code++)
        total += metrics->warnings[code];
    return total;
}

static void print_heading(FILE *out, const char *name, const char *type, const char *help) {
    fprintf(out, "# HELP trajd_%s %s\n# TYPE trajd_%s %s\n", name, help, name, type);
}

static void print_gauge(FILE *out, const char *name, const char *help, double value) {
    print_heading(out, name, "gauge", help);
    fprintf(out, "trajd_%s %.15g\n", name, value);
}

static void print_counter(FILE *out, const char *name, const char *help, uint64_t value) {
    print_heading(out, name, "counter", help);
    fprintf(out, "trajd_%s %" PRIu64 "\n", name, value);
}

/* One series for each value of a protocol enum but "unknown". Their names start as that one's does. */
static void print_by_enum(FILE *out, const char *name, const char *help, const char *label,
                          const ProtobufCEnumDescriptor *names, const uint64_t *counts, int count) {
    size_t prefix = strlen(names->values[0].name) - strlen("UNKNOWN");
    print_heading(out, name, "counter", help);
    for (int value = 1; value < count; value++) {
        fprintf(out, "trajd_%s{%s=\"", name, label);
        for (const char *letter = protobuf_c_enum_descriptor_get_value(names, value)->name + prefix; *letter;
             letter++)
            fputc(tolower((unsigned char)*letter), out);
        fprintf(out, "\"} %" PRIu64 "\n", counts[value]);
    }
}

/* `stage` is NULL for a histogram without labels. */
static void print_histogram(FILE *out, const char *name, const char *stage, const histogram_t *histogram) {
    char before_bound[32] = "", alone[32] = "";
    if (stage) {
        snprintf(before_bound, sizeof before_bound, "stage=\"%s\",", stage);
        snprintf(alone, sizeof alone, "{stage=\"%s\"}", stage);
    }
    uint64_t total = 0;
    for (int i = 0; i <= HISTOGRAM_BOUNDS; i++) {
        char bound[16] = "+Inf";
        if (i < HISTOGRAM_BOUNDS)
            snprintf(bound, sizeof bound, "%g", (double)BUCKET_BOUNDS_US[i] / 1e6);
        total += histogram->counts[i];
        fprintf(out, "trajd_%s_bucket{%sle=\"%s\"} %" PRIu64 "\n", name, before_bound, bound, total);
    }
    fprintf(out, "trajd_%s_sum%s %.9f\n", name, alone, (double)histogram->sum_ns / 1e9);
    fprintf(out, "trajd_%s_count%s %" PRIu64 "\n", name, alone, total);
}

static void print_label(FILE *out, char before, const char *name, const char *text) {
    fprintf(out, "%c%s=\"", before, name);
    for (; *text; text++) {
        if (strchr("\\\"\n", *text))
            fputc('\\', out);
        fputc(*text == '\n' ? 'n' : *text, out);
    }
    fputc('"', out);
}

static void print_identity(FILE *out, const snapshot_t *snapshot) {
    print_heading(out, "info", "gauge", "What is serving.");
    fputs("trajd_info{version=\"" TRAJD_VERSION "\"", out);
    print_label(out, ',', "model", snapshot->model.name);
    print_label(out, ',', "model_hash", snapshot->model.hash);
    print_label(out, ',', "backend", snapshot->facts.backend);
    print_label(out, ',', "device", snapshot->facts.device);
    print_label(out, ',', "precision", snapshot->facts.precision);
    fputs("} 1\n", out);
}

static void print_fallback(FILE *out, const char *reason) {
    print_heading(out, "gpu_fallback", "gauge",
                  "1 if the CPU serves because this machine's GPU cannot be used.");
    fputs("trajd_gpu_fallback", out);
    if (*reason)
        print_label(out, '{', "reason", reason);
    fputs(*reason ? "} 1\n" : " 0\n", out);
}

static void print_limits(FILE *out, const snapshot_t *snapshot) {
    const limits_t *limits = &snapshot->facts.limits;
    const struct {
        const char *name;
        size_t value;
    } series[PEAKS] = {
        [PEAK_SESSIONS] = {"max_sessions", (size_t)limits->max_sessions},
        [PEAK_AGENTS] = {"max_agents", (size_t)limits->max_agents},
        [PEAK_FORECASTS] = {"max_forecasts", (size_t)limits->max_forecasts},
        [PEAK_LANES] = {"max_lanes", (size_t)limits->max_lanes},
        [PEAK_MAP_POINTS] = {"max_map_points", (size_t)limits->max_map_points},
        [PEAK_RESIDENT_POLYGONS] = {"max_resident_polygons", (size_t)limits->max_resident_polygons},
        [PEAK_MESSAGE_BYTES] = {"max_message_bytes", snapshot->facts.max_message_bytes},
        [PEAK_UNPACKED_BYTES] = {"unpacked_bytes", snapshot->facts.max_unpacked_bytes},
        [PEAK_QUEUED_MESSAGES] = {"queued_messages", INBOX_DEPTH},
    };
    print_heading(out, "limit", "gauge", "The value of each limit.");
    for (int i = 0; i < PEAKS; i++)
        fprintf(out, "trajd_limit{limit=\"%s\"} %zu\n", series[i].name, series[i].value);
    print_heading(out, "limit_high_water", "gauge", "The most of each limit that has been used.");
    for (int i = 0; i < PEAKS; i++)
        fprintf(out, "trajd_limit_high_water{limit=\"%s\"} %" PRIu64 "\n", series[i].name,
                snapshot->metrics.peaks[i]);
}

static void print_counters(FILE *out, const metrics_t *metrics) {
    print_by_enum(out, "frames_total", "Frames answered.", "status", &trajd__v1__frame_status__descriptor,
                  metrics->frames, FRAME_STATUSES);
    print_counter(out, "frames_late_total", "Forecasts that were finished after their deadline.",
                  metrics->frames_late);
    print_counter(out, "kinematic_forecasts_total", "Agents that the model did not reach by the deadline.",
                  metrics->kinematic_forecasts);
    print_by_enum(out, "warnings_total", "Warnings sent.", "code", &trajd__v1__warning_code__descriptor,
                  metrics->warnings, WARNING_CODES);
    print_counter(out, "warnings_dropped_total", "Warnings that did not fit in a reply.",
                  metrics->warnings_dropped);
    print_by_enum(out, "errors_total", "Connections that the daemon ended.", "code",
                  &trajd__v1__error_code__descriptor, metrics->errors, ERROR_CODES);
    print_counter(out, "connections_total", "Connections accepted.", metrics->connections);
    print_counter(out, "model_reloads_total", "Model files loaded on SIGHUP.", metrics->reloads);
    print_counter(out, "model_reload_failures_total", "Model files refused on SIGHUP.",
                  metrics->reload_failures);
    print_counter(out, "steps_encoded_total", "Steps of history that were encoded.", metrics->steps_encoded);
    print_counter(out, "steps_reused_total", "Steps of the history window that needed no encoding.",
                  metrics->steps_reused);
    print_counter(out, "encoder_layers_total", "Attention layers that the agent encoder ran, for each state.",
                  metrics->encoder_layers);
    print_counter(out, "polygons_encoded_total", "Polygons that were encoded.", metrics->polygons_encoded);
    print_counter(out, "polygons_reused_total", "Polygons within reach that needed no encoding.",
                  metrics->polygons_reused);
}

void metrics_print(FILE *out, const snapshot_t *snapshot) {
    print_identity(out, snapshot);
    print_fallback(out, snapshot->facts.fallback_reason);
    print_gauge(out, "healthy",
                "1 unless inference is stuck, its forecasts keep failing or the back end has failed.",
                snapshot->is_healthy);
    print_gauge(out, "uptime_seconds", "Time since start-up.", (double)snapshot->uptime_ns / 1e9);
    print_gauge(out, "sessions", "Sessions that are open.", snapshot->sessions);
    print_gauge(out, "plan_host_bytes", "The memory plan on the host.", (double)snapshot->facts.host_bytes);
    print_gauge(out, "plan_device_bytes", "The memory plan on the GPU.",
                (double)snapshot->facts.device_bytes);
    print_gauge(out, "device_free_bytes", "Free memory on the GPU, as of the last frame.",
                (double)snapshot->device.free_bytes);
    print_limits(out, snapshot);
    print_counters(out, &snapshot->metrics);
    print_heading(out, "frame_duration_seconds", "histogram", "From a frame's arrival to its forecast.");
    print_histogram(out, "frame_duration_seconds", NULL, &snapshot->metrics.latency);
    print_heading(out, "stage_duration_seconds", "histogram", "Each stage of the frames that were forecast.");
    for (int stage = 0; stage < STAGES; stage++)
        print_histogram(out, "stage_duration_seconds", STAGE_NAMES[stage], &snapshot->metrics.stages[stage]);
}
