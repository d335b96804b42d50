/* One frame's way through the model. Start-up and reloading are in lifecycle.c. */
#include "model/model.h"

#include <string.h>

#include "base/numbers.h"
#include "model/slices.h"

/* One call of model_forecast, with one set of weights. */
typedef struct {
    model_session_t *session;
    const scene_t *scene;
    warnings_t *warnings;
    pacer_t pacer;
    int decoded; /* the wanted agents that have been */
} attempt_t;

static bool encode_polygons(model_session_t *session) {
    return map_cache_encode_missing(&session->map_cache, session->step.polygons);
}

static bool select_newest(attempt_t *attempt, bool encodes, warnings_t *warnings) {
    return step_select(&attempt->session->step, attempt->scene, encodes, &attempt->pacer, warnings) &&
           encode_polygons(attempt->session);
}

/* Counts the work of the step that has just been encoded. */
static void count_step(model_session_t *session) {
    const step_t *step = &session->step;
    forecast_t *result = &session->result;
    result->polygons_in_reach = max_int(result->polygons_in_reach, step->polygons_in_reach);
    for (int i = 0; i < step->layers; i++)
        result->encoder_layers += 2 * step_running(step, i) + step_running(step, i + 1);
}

/* Encodes what a change has reached of a step. A step that has not changed only gets its first layer's keys
 * back. */
static bool encode_step(attempt_t *attempt, int64_t index) {
    model_session_t *session = attempt->session;
    const tracks_t *tracks = &attempt->scene->tracks;
    int age = (int)(tracks->steps.last - index);
    bool has_changed = index >= session->next_step;
    const uint8_t *first_phases = NULL;
    if (has_changed) {
        int layers = hyper_layers_needed(&session->model->engine.hyper, age);
        if (!(first_phases = changes_find(&session->changes, tracks, index, layers, &attempt->pacer)))
            return false;
    }
    session->first_keys = max_int64(session->first_keys, index + 1 - session->step.first_layer_steps);
    bool is_selected =
        age == 0 ? select_newest(attempt, has_changed, attempt->warnings)
                 : step_select_old(&session->step, attempt->scene, index, first_phases, &attempt->pacer) &&
                       encode_polygons(session);
    if (!is_selected || !slices_encode(session, &attempt->pacer, &attempt->decoded))
        return false;
    session->end_keys = index + 1;
    if (has_changed) {
        changes_settle(&session->changes, index);
        session->next_step = index + 1;
        session->result.steps_encoded++;
    }
    count_step(session);
    return true;
}

/* Encodes a step before the newest. Then it tells the pace how long the rest will take at least, so that a
 * frame which cannot be met is answered early. */
static bool encode_old_step(attempt_t *attempt, int64_t index) {
    const step_ring_t *steps = &attempt->scene->tracks.steps;
    int count = step_ring_at(steps, index)->count, later = 0;
    if (count == 0)
        return true;
    if (!encode_step(attempt, index))
        return false;
    while (++index <= steps->last)
        later += min_int(step_ring_at(steps, index)->count, count);
    return pacer_next(&attempt->pacer, slices_encoding_ns(attempt->session) * later / count / 2);
}

/* Moves `next_step` back to the first step that has changed. Returns the step to begin with, which is earlier
 * if the first layer no longer has the keys that it reads. */
static int64_t rewind_steps(model_session_t *session, const tracks_t *tracks) {
    /* The window's oldest step is not encoded: it only gives the next step its previous positions. */
    int64_t oldest = tracks->steps.last - (tracks->window_steps - 2);
    if (session->revision < tracks->restart_revision) {
        changes_forget(&session->changes);
        session->next_step = session->first_keys = session->end_keys = oldest;
    }
    session->next_step =
        max_int64(oldest, min_int64(session->next_step, tracks_first_changed(tracks, session->revision)));
    session->revision = tracks->revision;

    int64_t first_read = max_int64(oldest, session->next_step - session->model->engine.hyper.time_span);
    if (first_read < session->first_keys || first_read > session->end_keys)
        session->first_keys = session->end_keys = first_read;
    session->end_keys = min_int64(session->end_keys, session->next_step);
    return session->end_keys;
}

/* Encodes the steps that have changed or were left over, oldest first, and decodes the newest. It stops early
 * if the back end fails or the pacer says so. */
static void run_steps(attempt_t *attempt) {
    model_session_t *session = attempt->session;
    int64_t newest = attempt->scene->tracks.steps.last,
            first = rewind_steps(session, &attempt->scene->tracks);

    /* The newest step is decoded, so it reaches the most polygons. Encoding those first makes a few large
     * batches, instead of a small one for each step. */
    if (first < newest && !select_newest(attempt, true, NULL))
        return;
    for (int64_t index = first; index < newest; index++)
        if (!encode_old_step(attempt, index))
            return;
    if (encode_step(attempt, newest))
        slices_decode(session, &attempt->pacer, &attempt->decoded);
}

const forecast_t *model_forecast(model_t *model, const scene_t *scene, const pace_t *pace,
                                 warnings_t *warnings, failure_t *why) {
    engine_t *engine = &model->engine;
    const tracks_t *tracks = &scene->tracks;
    model_session_t *session = &model->sessions[scene->index];
    forecast_t *result = &session->result;
    attempt_t attempt;
    do {
        *result = (forecast_t){.origin_ns = tracks_newest_step_ns(tracks),
                               .agents_present = step_ring_at(&tracks->steps, tracks->steps.last)->count};
        session->map_cache.polygons_encoded = 0;
        attempt =
            (attempt_t){session, scene, warnings, pacer_begin(pace, &model->generation, engine->stage_ns), 0};
        attempt.pacer.cuts_only_for_others = engine->traits.replays;
        if (!engine->failed)
            run_steps(&attempt);
    } while (attempt.pacer.first_generation != model->generation);
    if (engine->failed) {
        *why = engine->why;
        return NULL;
    }
    if (result->polygons_in_reach > engine->limits.max_resident_polygons)
        warnings_add(warnings, WARNING_TOO_MANY_POLYGONS, NULL, 0,
                     "%d polygons are within reach of the agents, and max_resident_polygons is %d; the "
                     "nearest are kept.",
                     result->polygons_in_reach, engine->limits.max_resident_polygons);
    output_finish(&session->output, attempt.decoded, pace && pace->has_deadline, result, warnings);
    result->polygons_encoded = session->map_cache.polygons_encoded;
    memcpy(result->stage_ns, engine->stage_ns, sizeof engine->stage_ns);
    return result;
}
