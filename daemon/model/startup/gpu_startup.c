#include "model/startup/gpu_startup.h"

#include "base/clock.h"
#include "base/log.h"
#include "model/startup/comparison.h"
#include "model/startup/gpu_check.h"
#include "model/startup/tuning.h"

static const k_options REFERENCE = {
    .kind = K_CPU, .precision = K_EXACT, .threads = 1, .instruction_set = "auto"};

typedef struct {
    trial_t checked, reference, timed;
    char *first_output;
    char *reference_weights;
    k_backend *cpu; /* NULL until the reference needs it */
    /* How much of the back end's memory and of the staging memory the GPU's trials reach. */
    size_t backend_bytes, staging_bytes;
} trials_t;

static size_t larger(size_t a, size_t b) {
    return a > b ? a : b;
}

/* `gpu` is NULL to measure. */
static void lay_on_gpu(trials_t *trials, trial_t *trial, const model_t *model, const trial_scene_t *scene,
                       const k_options *options, const k_backend *gpu, arena_t *host) {
    arena_t backend = arena_over(gpu ? gpu->memory : NULL, SIZE_MAX),
            staging = arena_over(gpu ? gpu->staging : NULL, SIZE_MAX);
    backend.used = model->weights_end;
    trial_layout(trial, model, scene, options, (model_arenas_t){host, &backend, &staging});
    trials->backend_bytes = larger(trials->backend_bytes, backend.used);
    trials->staging_bytes = larger(trials->staging_bytes, staging.used);
}

/* The CPU's back end works on any host memory, so the reference takes all of its own from `host`. */
static void lay_out(trials_t *trials, const model_t *model, const gpu_startup_t *startup,
                    const k_backend *gpu, arena_t *host) {
    trial_scene_t typical = trial_scene_for_tuning(&model->engine.limits), hard = trial_scene_for_check();
    trials->backend_bytes = trials->staging_bytes = 0;
    lay_on_gpu(trials, &trials->timed, model, &typical, &startup->options, gpu, host);
    if (!startup->checks)
        return;
    lay_on_gpu(trials, &trials->checked, model, &hard, &startup->options, gpu, host);
    trials->first_output = ARENA_TAKE(host, char, trials->staging_bytes);

    arena_t backend = {0}, unused = {0};
    trial_layout(&trials->reference, model, &hard, &REFERENCE, (model_arenas_t){&unused, &backend, &unused});
    backend = arena_over(ARENA_TAKE(host, char, backend.used), backend.used);
    trial_layout(&trials->reference, model, &hard, &REFERENCE, (model_arenas_t){host, &backend, host});
    trials->reference_weights = ARENA_TAKE(host, char, model->weights.bank_bytes);
}

/* Returns the bytes of host memory that the trials take, themselves included. */
static size_t measure(const model_t *model, const gpu_startup_t *startup, size_t *backend_bytes,
                      size_t *staging_bytes) {
    arena_t host = {0};
    trials_t measured;
    ARENA_TAKE(&host, trials_t, 1);
    lay_out(&measured, model, startup, NULL, &host);
    *backend_bytes = measured.backend_bytes, *staging_bytes = measured.staging_bytes;
    return host.used;
}

static void extend_to(arena_t *arena, size_t bytes) {
    if (bytes <= arena->used)
        return;
    arena_begin_part(arena, "start-up check", "model");
    ARENA_TAKE(arena, char, bytes - arena->used);
}

void gpu_startup_layout(const model_t *model, const gpu_startup_t *startup, model_arenas_t arenas,
                        arena_t *temporary) {
    size_t backend_bytes, staging_bytes;
    extend_to(temporary, measure(model, startup, &backend_bytes, &staging_bytes));
    extend_to(arenas.backend, backend_bytes);
    extend_to(arenas.staging, staging_bytes);
}

/* The reference reads the file itself, so weights that reach the GPU damaged fail the check too. */
static bool forecast_on(k_backend *cpu, trials_t *trials, const model_file_t *file, failure_t *why) {
    trial_t *trial = &trials->reference;
    weight_banks_spare(&trial->model.weights)->memory = trials->reference_weights;
    if (!trial_start(trial, cpu, why) || !model_load(&trial->model, file, why))
        return false;
    model_switch(&trial->model);
    const forecast_t *forecast = trial_clear(trial, POISON_BYTE, why) ? trial_forecast(trial, why) : NULL;
    const limits_t *limits = &trial->model.engine.limits;
    return forecast && ((forecast->agent_count == limits->max_forecasts &&
                         forecast->polygons_in_reach == limits->max_lanes) ||
                        FAIL(why,
                             "the start-up check has nothing to compare with: the CPU forecast %d of its %d "
                             "agents, with %d of its %d polygons",
                             forecast->agent_count, limits->max_forecasts, forecast->polygons_in_reach,
                             limits->max_lanes));
}

static bool forecast_reference(trials_t *trials, const model_file_t *file, failure_t *why) {
    int64_t started_ns = clock_now_ns();
    if (!(trials->cpu = k_open(&REFERENCE, why)) || !forecast_on(trials->cpu, trials, file, why))
        return false;
    LOG(LEVEL_INFO, "cuda check: the CPU's results took %.2f s", (double)(clock_now_ns() - started_ns) / 1e9);
    return true;
}

static bool check_and_tune(trials_t *trials, k_backend *gpu, const model_file_t *file,
                           const gpu_startup_t *startup, selection_t *selection, failure_t *why) {
    candidates_t candidates = candidates_from(&startup->pins, gpu);
    gpu_check_t check = {
        .gpu = &trials->checked, .cpu = &trials->reference, .first_output = trials->first_output};
    if (startup->checks && !(forecast_reference(trials, file, why) && trial_start(check.gpu, gpu, why) &&
                             gpu_check_variants(&check, &startup->pins, &candidates, why)))
        return false;
    *selection = candidates_default(&candidates, gpu);
    if (tuning_is_needed(&candidates)) {
        if (!trial_start(&trials->timed, gpu, why) ||
            !tuning_run(&trials->timed, &candidates, startup->times_all, selection, why) ||
            (startup->checks && !trial_start(check.gpu, gpu, why)))
            return false;
    }
    return !startup->checks || gpu_check_selection(&check, selection, startup->options.precision, why);
}

static bool run_trials(model_t *model, const model_file_t *file, const gpu_startup_t *startup,
                       selection_t *selection, failure_t *why) {
    k_backend *gpu = model->engine.backend;
    arena_t host;
    if (!arena_map(&host, measure(model, startup, &(size_t){0}, &(size_t){0}), why))
        return false;
    trials_t *trials = ARENA_TAKE(&host, trials_t, 1);
    lay_out(trials, model, startup, gpu, &host);
    bool is_usable = check_and_tune(trials, gpu, file, startup, selection, why);
    if (trials->cpu)
        trials->cpu->close(trials->cpu);
    arena_unmap(&host);
    return is_usable && model_prepare(model, gpu, why);
}

bool gpu_startup_run(model_t *model, const model_file_t *file, const gpu_startup_t *startup,
                     selection_text_t *chosen, failure_t *why) {
    k_backend *gpu = model->engine.backend;
    candidates_t candidates = candidates_from(&startup->pins, gpu);
    selection_t selection = candidates_default(&candidates, gpu);
    if (!startup->checks)
        LOG(LEVEL_WARNING, "cuda_check is off, so the GPU's results are not compared with the CPU's");
    if ((startup->checks || tuning_is_needed(&candidates)) &&
        !run_trials(model, file, startup, &selection, why))
        return false;
    selection_apply(&selection, gpu);
    *chosen = selection_text(&selection, gpu);
    LOG(LEVEL_INFO, "cuda_variants = %s", chosen->text);
    return true;
}
