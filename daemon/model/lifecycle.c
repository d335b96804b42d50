/* Everything in model.h that is not a frame: start-up, and changing the weights. */
#include "model/model.h"

#include <sodium.h>
#include <stdlib.h>

#include "base/numbers.h"
#include "model/buckets.h"
#include "model/slices.h"
#include "model/startup/precision_trial.h"

/* ---- Start-up ---- */

model_t *model_create(const model_file_t *file, failure_t *why) {
    model_t *model = sodium_init() < 0 ? NULL : calloc(1, sizeof *model);
    if (!model) {
        failure_set(why, "out of memory for the model");
        return NULL;
    }
    model->engine.hyper = file->info.hyper;
    randombytes_buf(model->map_store.secret, sizeof model->map_store.secret);
    if (weight_banks_plan(&model->weights, file, why))
        return model;
    free(model);
    return NULL;
}

void model_destroy(model_t *model) {
    free(model);
}

void model_disable_reloads(model_t *model) {
    model->weights.count = 1;
}

static const char POLYGON_LIMITS[] = "max_resident_polygons, max_lanes, max_sessions",
                  STEP_LIMITS[] = "max_sessions, max_agents",
                  FORECAST_LIMITS[] = "max_sessions, max_forecasts";

static void begin_part(model_arenas_t arenas, const char *name, const char *driven_by) {
    arena_begin_part(arenas.host, name, driven_by);
    arena_begin_part(arenas.backend, name, driven_by);
}

void model_layout(model_t *model, const limits_t *limits, const k_options *options, model_arenas_t arenas) {
    model->options = *options;
    model->weights.precision = precision_trial_is_needed(options) ? K_EXACT : options->precision;
    model->weights.has_narrow_tables = precision_trial_is_needed(options);
    weight_banks_layout(&model->weights, arenas.host, arenas.backend);
    model->weights_end = arenas.backend->used;
    model_layout_for_frames(model, limits, options, arenas);
    weights_trial_layout(&model->trial, &model->engine.hyper, limits, arenas.host);
}

static void session_layout(model_session_t *session, model_t *model, model_arenas_t arenas) {
    session->model = model;
    begin_part(arenas, "encoded polygons", POLYGON_LIMITS);
    map_cache_layout(&session->map_cache, &model->map_store, arenas.host);
    begin_part(arenas, "encoded steps", STEP_LIMITS);
    step_layout(&session->step, &model->engine, &session->map_cache, arenas.host);
    changes_layout(&session->changes, &model->engine.hyper, model->engine.limits.max_agents, arenas.host);
    begin_part(arenas, "forecasts", FORECAST_LIMITS);
    output_layout(&session->output, &model->engine, arenas.host);
}

void model_layout_for_frames(model_t *model, const limits_t *limits, const k_options *options,
                             model_arenas_t arenas) {
    engine_t *engine = &model->engine;
    engine_plan(engine, limits, options);

    begin_part(arenas, "encoded polygons", POLYGON_LIMITS);
    map_store_layout(&model->map_store, engine, arenas);
    model->sessions = ARENA_TAKE(arenas.host, model_session_t, limits->max_sessions);
    model_session_t measured = {0};
    for (int i = 0; i < limits->max_sessions; i++)
        session_layout(model->sessions ? &model->sessions[i] : &measured, model, arenas);
    const step_t *step = model->sessions ? &model->sessions->step : &measured.step;

    begin_part(arenas, "encoded steps", STEP_LIMITS);
    encoder_layout(&model->encoder, step, arenas.backend);

    begin_part(arenas, "workspaces", "decode_chunk, max_neighbours, threads");
    arena_begin_part(arenas.staging, "staging", "max_agents, max_forecasts");
    size_t step_bytes = step_upload_buffer_bytes(step), map_bytes = map_upload_buffer_bytes(engine);
    engine_layout(engine, step_bytes > map_bytes ? step_bytes : map_bytes, arenas);
    model->kernel_scratch =
        ARENA_TAKE(arenas.backend, char, k_scratch_bytes(options, &engine->shape, &engine->capacity));

    begin_part(arenas, "forecasts", FORECAST_LIMITS);
    decoder_layout(&model->decoder, engine, arenas);
}

bool model_prepare(model_t *model, k_backend *backend, failure_t *why) {
    engine_t *engine = &model->engine;
    engine->backend = backend;
    engine->op = &backend->op;
    return backend->start(backend, &engine->shape, &engine->capacity, model->kernel_scratch, why) &&
           decoder_start(&model->decoder, engine, why);
}

bool model_record(model_t *model, failure_t *why) {
    engine_t *engine = &model->engine;
    for (int i = 0; i < model->weights.count && engine->traits.replays; i++) {
        engine->weights = &model->weights.bank[i].weights;
        buckets_record(&model->sessions->step, i, slices_issue_step, model->sessions);
    }
    engine->weights = &weight_banks_serving(&model->weights)->weights;
    if (!engine_finish(engine))
        *why = engine->why;
    return !engine->failed;
}

bool model_start(model_t *model, k_backend *backend, failure_t *why) {
    return model_prepare(model, backend, why) && model_record(model, why);
}

/* ---- Changing the weights ---- */

bool model_load(model_t *model, const model_file_t *file, failure_t *why) {
    if (!weight_banks_load(&model->weights, model->engine.backend, file, why))
        return false;
    if (!precision_trial_is_needed(&model->options))
        return true;
    if (!precision_trial_run(model, file, why))
        return false;
    if (model->weights.count == 1)
        weight_banks_trim(&model->weights);
    return true;
}

bool model_load_failed_in_backend(const model_t *model) {
    return model->weights.backend_failed;
}

void model_switch(model_t *model) {
    weight_banks_switch(&model->weights);
    model_forget_encodings(model);
}

void model_forget_encodings(model_t *model) {
    model->engine.weights = &weight_banks_serving(&model->weights)->weights;
    model->generation++;
    map_store_clear(&model->map_store);
    for (int i = 0; i < model->engine.limits.max_sessions; i++) {
        map_cache_clear(&model->sessions[i].map_cache);
        model->sessions[i].revision = 0;
    }
}

/* The trial borrows the first session's buffers. */
bool model_try(model_t *model, failure_t *why) {
    model_forget_encodings(model);
    bool is_sound = weights_trial_run(&model->trial, model, why);
    model_forget_encodings(model);
    return is_sound;
}

bool model_has_failed(const model_t *model) {
    return model->engine.failed;
}

const model_info_t *model_describe(const model_t *model) {
    return &weight_banks_serving(&model->weights)->info;
}

double model_table_coverage(const model_t *model) {
    const fourier_table_coverage_t *coverage = &weight_banks_serving(&model->weights)->weights.coverage;
    return coverage->covered / max_int(coverage->branches, 1);
}
