#include "app/service.h"

#include <string.h>
#include <unistd.h>

#include "app/cores.h"
#include "app/machine.h"
#include "app/synthetic_frame.h"
#include "base/install_prefix.h"
#include "base/log.h"
#include "base/numbers.h"
#include "base/text.h"
#include "model/startup/gpu_startup.h"
#include "model/startup/precision_trial.h"

#define DEFAULT_MODEL "share/trajd/starter.safetensors"

/* A usual scene has too few agents to keep more threads busy, and each costs memory. */
enum { MAX_AUTO_THREADS = 4 };

/* With `fast`, wider keys and values are float16. In a small model that would save little, and be its largest
 * error, which no trial could take back. */
enum { MAX_FLOAT_KEY_COLUMNS = 64 };

static bool find_default_model(char path[PATH_MAX], failure_t *failure) {
    char prefix[PATH_MAX];
    if (!install_prefix(prefix) || snprintf(path, PATH_MAX, "%s/" DEFAULT_MODEL, prefix) >= PATH_MAX)
        return FAIL(failure,
                    "cannot tell where this program lies, to find its default model: name one with --model");
    if (access(path, F_OK) != 0)
        return FAIL(failure,
                    "no model is named, and the default one, %.600s, is missing: name one with --model",
                    path);
    return true;
}

static k_options options_for(service_t *service, k_kind kind) {
    const config_t *config = service->config;
    return (k_options){
        .kind = kind,
        .precision = config->precision == PRECISION_FAST ? K_FAST : K_EXACT,
        .threads = config->threads ? config->threads : min_int(cores_usable(config), MAX_AUTO_THREADS),
        .instruction_set = config_instruction_set(config),
        .device = config->device,
        .cuda_library = config->cuda_library,
        .has_seen_gpu = &service->has_seen_gpu,
    };
}

/* Most machines have no GPU, and there the CPU is what the user expects. */
static void report_fallback(service_t *service, bool has_seen_gpu, const failure_t *cause) {
    if (!has_seen_gpu && !machine_has_nvidia_gpu("")) {
        LOG(LEVEL_INFO, "using the CPU, since CUDA is not available: %s", cause->text);
        return;
    }
    LOG(LEVEL_WARNING, "using the CPU, since this machine's GPU cannot be used: %s", cause->text);
    text_printable(service->fallback_reason, sizeof service->fallback_reason, cause->text,
                   strlen(cause->text));
}

static bool blame_model_file(service_t *service, failure_t *failure) {
    failure_t cause = *failure;
    service->is_input_bad = true;
    return FAIL(failure, "cannot load the model %.300s: %.440s", service->model_path, cause.text);
}

static bool open_for(service_t *service, const config_t *config, k_kind kind, failure_t *failure) {
    *service = (service_t){.config = config};
    service->options = options_for(service, kind);
    snprintf(service->model_path, sizeof service->model_path, "%s", config->model);
    if (!config->model[0] && !find_default_model(service->model_path, failure))
        return false;
    service->has_file = model_file_open(&service->file, service->model_path, failure);
    if (!service->has_file || !(service->model = model_create(&service->file, failure)))
        return blame_model_file(service, failure);
    if (!config->reload)
        model_disable_reloads(service->model);
    service->first_model = service->file.info;
    service->options.half_keys = service->options.precision == K_FAST &&
                                 hyper_shape(&service->first_model.hyper).inner > MAX_FLOAT_KEY_COLUMNS;
    service->scheduler = scheduler_create(&service->facts, config->inference_timeout_ms * 1000000);
    return service->scheduler || FAIL(failure, "out of memory for the scheduler");
}

/* Only `auto` opens the GPU here, so a plan for `cpu` or `cuda` can be made on any machine. */
bool service_open(service_t *service, const config_t *config, failure_t *failure) {
    if (!open_for(service, config, config->backend == BACKEND_CPU ? K_CPU : K_CUDA, failure))
        return false;
    if (config->backend == BACKEND_AUTO && !(service->backend = k_open(&service->options, failure))) {
        report_fallback(service, service->has_seen_gpu, failure);
        service->options.kind = K_CPU;
    }
    return true;
}

/* A failure can leave any part half made, so everything is closed and made again. */
bool service_fall_back(service_t *service, failure_t *failure) {
    const config_t *config = service->config;
    if (config->backend != BACKEND_AUTO || service->options.kind == K_CPU || service->is_input_bad)
        return false;
    failure_t cause = *failure;
    service_close(service);
    bool is_open = open_for(service, config, K_CPU, failure);
    report_fallback(service, true, &cause);
    return is_open;
}

static int or_default(int value, int otherwise) {
    return value ? value : otherwise;
}

static limits_t complete_limits(limits_t wanted, const k_options *options) {
    limits_t limits = {.max_sessions = or_default(wanted.max_sessions, 4),
                       .max_agents = or_default(wanted.max_agents, max_int(256, wanted.max_forecasts)),
                       .max_neighbours = or_default(wanted.max_neighbours, 300),
                       .max_lanes =
                           or_default(wanted.max_lanes, max_int(8192, wanted.max_resident_polygons))};
    limits.max_forecasts = min_int(or_default(wanted.max_forecasts, limits.max_agents), limits.max_agents);
    limits.max_map_points = or_default(wanted.max_map_points, 40 * limits.max_lanes);
    limits.max_resident_polygons = min_int(or_default(wanted.max_resident_polygons, 2048), limits.max_lanes);
    limits.decode_chunk =
        min_int(or_default(wanted.decode_chunk, k_traits_of(options).decode_chunk), limits.max_forecasts);
    return limits;
}

static gpu_startup_t gpu_startup_of(const service_t *service) {
    return (gpu_startup_t){.options = service->options,
                           .checks = service->config->cuda_check,
                           .times_all = service->times_all_variants};
}

/* Runs on measuring arenas for the plan, and then on real ones for the allocation. */
static void lay_out(service_t *service, limits_t limits, arenas_t *memory) {
    const hyper_t *hyper = &service->first_model.hyper;
    buffer_sizes_t sizes = buffer_sizes_for(&limits, hyper, (size_t)service->config->max_message_bytes);
    bool is_on_gpu = service->options.kind == K_CUDA;
    model_arenas_t model_arenas = {&memory->host, &memory->backend, &memory->staging};
    gpu_startup_t startup = gpu_startup_of(service);
    model_layout(service->model, &limits, &service->options, model_arenas);
    if (is_on_gpu)
        gpu_startup_layout(service->model, &startup, model_arenas, &memory->temporary);
    if (precision_trial_is_needed(&service->options)) {
        arena_begin_part(&memory->temporary, "precision trial", "model, precision");
        ARENA_TAKE(&memory->temporary, char, precision_trial_bytes(service->model));
    }
    daemon_facts_t *facts = &service->facts;
    *facts = (daemon_facts_t){
        .limits = limits, .max_message_bytes = sizes.message, .max_unpacked_bytes = sizes.unpacked};
    scheduler_layout(service->scheduler, &sizes, &memory->host);
    inference_layout(&service->inference, &limits, hyper, &sizes, &memory->host);
    connections_layout(&service->connections, service->scheduler, facts, &memory->host);

    facts->device_bytes = is_on_gpu ? memory->backend.used : 0;
    facts->host_bytes = memory->host.used + memory->staging.used + memory->temporary.used +
                        (is_on_gpu ? 0 : memory->backend.used);
    facts->backend = is_on_gpu ? "cuda" : "cpu";
    facts->precision = service->options.precision == K_FAST ? "fast" : "exact";
    facts->fallback_reason = service->fallback_reason;
    facts->cuda_variants = service->cuda_variants.text;
    facts->threads = k_traits_of(&service->options).workers;
}

void service_measure(service_t *service, limits_t wanted) {
    service->plan = (arenas_t){0};
    lay_out(service, complete_limits(wanted, &service->options), &service->plan);
}

static bool allocate(service_t *service, failure_t *failure) {
    const arenas_t *plan = &service->plan;
    if (!arena_map(&service->memory.host, plan->host.used, failure))
        return false;
    service->memory.backend = arena_over(service->backend->memory, plan->backend.used);
    service->memory.staging = arena_over(service->backend->staging, plan->staging.used);
    lay_out(service, service->facts.limits, &service->memory);
    service->inference.scheduler = service->scheduler;
    service->inference.model = service->model;
    service->inference.backend = service->backend;
    service->facts.device = service->backend->device;
    return true;
}

/* Linux overcommits memory, so too large a plan would get the process killed when it touches its pages. */
static bool fits_machine(const service_t *service, failure_t *failure) {
    uint64_t cgroup_bytes = machine_memory_cap(), installed_bytes = uv_get_total_memory();
    uint64_t available_bytes = cgroup_bytes < installed_bytes ? cgroup_bytes : installed_bytes;
    if (available_bytes == 0 || service->facts.host_bytes <= available_bytes)
        return true;
    return FAIL(
        failure,
        "the plan needs %.1f MB of memory, and %s %.1f MB; `trajd --plan` shows which limits to lower",
        (double)service->facts.host_bytes / (1 << 20),
        available_bytes == installed_bytes ? "the machine has" : "this process may use",
        (double)available_bytes / (1 << 20));
}

bool service_reserve(service_t *service, failure_t *failure) {
    if (!fits_machine(service, failure) ||
        (!service->backend && !(service->backend = k_open(&service->options, failure))))
        return false;
    return service->backend->reserve(service->backend, service->plan.backend.used, service->plan.staging.used,
                                     failure);
}

void service_log_model(const service_t *service, const model_info_t *info) {
    LOG(LEVEL_INFO, "model \"%s\" from %s, SHA-256 %s", info->name, service->model_path, info->hash);
    if (info->notice[0])
        LOG(LEVEL_WARNING, "%s", info->notice);
    if (model_table_coverage(service->model) < 0.9)
        LOG(LEVEL_INFO,
            "the Fourier tables cover %.0f%% of their range; the rest is computed directly, and slower",
            100 * model_table_coverage(service->model));
}

/* Sends a small scene down a frame's whole path, so that every page and kernel is loaded in advance. */
static bool warm_up(service_t *service, failure_t *failure) {
    const limits_t *limits = &service->facts.limits;
    int lanes =
        min_int(4, min_int(limits->max_resident_polygons, limits->max_map_points / SYNTHETIC_LANE_POINTS));
    synthetic_frame_t spec = {.agents = min_int(4, limits->max_agents),
                              .history_steps = 2,
                              .lanes = lanes,
                              .near_lanes = lanes,
                              .points = lanes * SYNTHETIC_LANE_POINTS,
                              .has_map = true,
                              .spread_m = 5};
    session_t *session = synthetic_frame_open_session(service->scheduler);
    failure_t cause;
    bool has_run =
        synthetic_frame_run(&service->inference, session, &spec, &(synthetic_frame_result_t){0}, &cause);
    session_close(session);
    return has_run || FAIL(failure, "the warm-up failed: %.740s", cause.text);
}

static bool load_weights(service_t *service, failure_t *failure) {
    if (!model_load(service->model, &service->file, failure))
        return model_load_failed_in_backend(service->model) ? false : blame_model_file(service, failure);
    model_switch(service->model);
    service_log_model(service, model_describe(service->model));
    if (service->backend->remark[0])
        LOG(LEVEL_INFO, "%s", service->backend->remark);
    return true;
}

static bool prove_gpu(service_t *service, failure_t *failure) {
    gpu_startup_t startup = gpu_startup_of(service);
    service->is_input_bad =
        !selection_parse(&startup.pins, service->backend, service->config->cuda_variants, failure);
    return !service->is_input_bad &&
           gpu_startup_run(service->model, &service->file, &startup, &service->cuda_variants, failure);
}

/* On a GPU the fault may be the GPU's, so `auto` lets the CPU try the weights too. */
static bool try_weights(service_t *service, failure_t *failure) {
    if (model_try(service->model, failure))
        return true;
    if (!model_has_failed(service->model))
        blame_model_file(service, failure);
    service->is_input_bad &= service->options.kind == K_CPU;
    return false;
}

bool service_start(service_t *service, failure_t *failure) {
    if (!allocate(service, failure) || !model_prepare(service->model, service->backend, failure) ||
        !load_weights(service, failure) ||
        (service->options.kind == K_CUDA && !prove_gpu(service, failure)) ||
        !model_record(service->model, failure))
        return false;
    model_file_close(&service->file);
    service->has_file = false;
    if (!warm_up(service, failure) || !try_weights(service, failure))
        return false;
    scheduler_start(service->scheduler, model_describe(service->model)); /* the warm-up is not counted */
    return true;
}

void service_close(service_t *service) {
    if (service->model)
        model_destroy(service->model);
    if (service->backend)
        service->backend->close(service->backend);
    if (service->has_file)
        model_file_close(&service->file);
    scheduler_destroy(service->scheduler);
    arena_unmap(&service->memory.host);
}
