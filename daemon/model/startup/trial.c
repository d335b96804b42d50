#include "model/startup/trial.h"

#include <assert.h>
#include <string.h>

#include "model/buckets.h"
#include "model/slices.h"

static void note_buffer(void *observer, char *start, size_t bytes, size_t gap_bytes) {
    trial_t *trial = observer;
    assert(trial->buffer_count < TRIAL_MAX_BUFFERS);
    trial_buffer_t *buffer = &trial->buffers[trial->buffer_count++];
    buffer->start = start, buffer->bytes = bytes, buffer->gap_bytes = gap_bytes;
}

void trial_layout(trial_t *trial, const model_t *serving, const trial_scene_t *scene,
                  const k_options *options, model_arenas_t arenas) {
    const hyper_t *hyper = &serving->engine.hyper;
    memset(trial, 0, sizeof *trial);
    trial->model.engine.hyper = *hyper;
    trial->model.weights = serving->weights;
    arenas.backend->observe = note_buffer;
    arenas.backend->observer = trial;
    model_layout_for_frames(&trial->model, &scene->limits, options, arenas);
    arenas.backend->observe = NULL;
    trial->staged_copy = ARENA_TAKE(arenas.staging, char, TRIAL_COPY_BYTES);

    scene_layout(&trial->scene, 0, &scene->limits, hyper->step_ns, hyper_window_steps(hyper), arenas.host);
    warnings_layout(&trial->warnings, &scene->limits, arenas.host);
    trial->frame = scene->make(hyper, &scene->limits, arenas.host);
}

bool trial_start(trial_t *trial, k_backend *backend, failure_t *why) {
    scene_t *scene = &trial->scene;
    if (!scene->has_frame) {
        scene_open(scene, &(scene_options_t){0});
        if (!scene_check(scene, &trial->frame, &trial->warnings))
            return FAIL(why, "a made-up scene was refused: %s", trial->warnings.items[0].message);
        scene_apply(scene, &trial->frame, &trial->warnings);
    }
    return model_prepare(&trial->model, backend, why);
}

static bool finish(trial_t *trial, failure_t *why) {
    if (!engine_finish(&trial->model.engine))
        *why = trial->model.engine.why;
    return !trial->model.engine.failed;
}

void trial_fill(trial_t *trial, char *start, size_t bytes, int byte) {
    k_backend *backend = trial->model.engine.backend;
    memset(trial->staged_copy, byte, bytes < TRIAL_COPY_BYTES ? bytes : TRIAL_COPY_BYTES);
    for (size_t at = 0; at < bytes; at += TRIAL_COPY_BYTES)
        backend->upload(backend, start + at, trial->staged_copy,
                        bytes - at < TRIAL_COPY_BYTES ? bytes - at : TRIAL_COPY_BYTES);
    engine_finish(&trial->model.engine);
}

bool trial_clear(trial_t *trial, int byte, failure_t *why) {
    model_t *model = &trial->model;
    for (const trial_buffer_t *buffer = trial->buffers; buffer < trial->buffers + trial->buffer_count;
         buffer++) {
        size_t kept = buffer->start == model->kernel_scratch ? buffer->bytes : 0;
        trial_fill(trial, buffer->start + kept, buffer->bytes - kept + buffer->gap_bytes, byte);
    }
    model_forget_encodings(model);
    return finish(trial, why) && decoder_start(&model->decoder, &model->engine, why);
}

const void *trial_read(trial_t *trial, const char *start, size_t bytes, failure_t *why) {
    k_backend *backend = trial->model.engine.backend;
    assert(bytes <= TRIAL_COPY_BYTES);
    backend->download(backend, trial->staged_copy, start, bytes);
    return finish(trial, why) ? trial->staged_copy : NULL;
}

const forecast_t *trial_forecast(trial_t *trial, failure_t *why) {
    warnings_clear(&trial->warnings);
    return model_forecast(&trial->model, &trial->scene, NULL, &trial->warnings, why);
}

bool trial_record(trial_t *trial, failure_t *why) {
    model_t *model = &trial->model;
    model_session_t *session = model->sessions;
    pacer_t pacer = pacer_begin(NULL, &model->generation, model->engine.stage_ns);
    step_select(&session->step, &trial->scene, true, &pacer, NULL);
    map_cache_encode_missing(&session->map_cache, session->step.polygons);
    bucket_t bucket;
    if (!bucket_find(&session->step, &bucket))
        return FAIL(why, "a made-up scene has no graph");
    step_pack(&session->step, bucket_size(bucket, &model->engine.limits));
    trial->graph_key = bucket_key(bucket, model->weights.serving);
    model->engine.backend->record(model->engine.backend, trial->graph_key, slices_issue_step, session);
    return finish(trial, why);
}

/* The packed step is still in the staging memory, from which the graph uploads it. */
bool trial_replay(trial_t *trial, failure_t *why) {
    k_backend *backend = trial->model.engine.backend;
    backend->replay(backend, trial->graph_key, slices_issue_step, trial->model.sessions);
    return finish(trial, why);
}
