#include "ros2/predictor.h"

#include <math.h>
#include <string.h>

#include "ros2/memory.h"

/* An earlier frame's forecast is used for this long, while the object stays this near to it. */
static const int64_t MAX_AGE_NS = 1000000000;
static const double MAX_MISS_M = 1;

/* The leading mode is the one that is published as the likeliest. It stays so until the model finds another
 * this many times as likely. */
static const double TAKEOVER_RATIO = 2;

struct track {
    char id[OBJECT_ID_BYTES]; /* first, so that tracks compare as strings */
    int64_t stamp_ns;
    answer_t *answer; /* holds `forecast` */
    const trajd_agent_forecast *forecast;
    uint32_t leader;          /* a mode's index */
    route_t route;            /* of the first path */
    const path_point_t *path; /* the first, in `predictions`; NULL unless it came from a forecast */
};

static int compare_ids(const void *a, const void *b) {
    return strcmp(a, b);
}

/* ---- Choosing the forecast and its leading mode ---- */

static size_t rank_of_leader(const track_t *track, const trajd_agent_forecast *forecast) {
    for (size_t rank = 0; track->path && rank < forecast->mode_count; rank++)
        if (forecast->modes[rank].index == track->leader)
            return rank;
    return 0;
}

static bool still_holds(const track_t *track, const trajd_agent_forecast *forecast, int64_t step_ns,
                        const trajd_state *state) {
    trajd_sample expected;
    return llabs(state->timestamp_ns - forecast->origin_timestamp_ns) <= MAX_AGE_NS &&
           trajd_sample_mode(forecast, rank_of_leader(track, forecast), step_ns, state->timestamp_ns,
                             &expected) == TRAJD_OK &&
           hypot(expected.x - state->x, expected.y - state->y) <= MAX_MISS_M;
}

/* The daemon's kinematic forecasts are passed over: a recent one by the model says more, and a path from the
 * object's motion also follows its lane. */
static source_t choose_forecast(track_t *track, const object_t *object, answer_t *newest, uint64_t frame_id) {
    const trajd_agent_forecast *found = newest ? trajd_find_agent(newest->forecast, object->id) : NULL;
    if (found && found->source == TRAJD_SOURCE_MODEL && found->mode_count > 0 &&
        (newest->frame_id == frame_id || still_holds(track, found, newest->step_ns, &object->state))) {
        track->answer = newest;
        track->forecast = found;
        return newest->frame_id == frame_id ? SOURCE_MODEL : SOURCE_LAST_FORECAST;
    }
    if (track->forecast && still_holds(track, track->forecast, track->answer->step_ns, &object->state))
        return SOURCE_LAST_FORECAST;
    track->answer = NULL;
    track->forecast = NULL;
    return isfinite(object->state.x) && isfinite(object->state.y) ? SOURCE_MOTION : SOURCE_NONE;
}

/* Returns the leading mode's rank. */
static size_t choose_leader(const track_t *track) {
    const trajd_mode *modes = track->forecast->modes;
    size_t rank = rank_of_leader(track, track->forecast);
    return modes[0].probability > TAKEOVER_RATIO * modes[rank].probability ? 0 : rank;
}

/* ---- Paths ---- */

static prediction_t new_prediction(const predictor_t *predictor, source_t source, size_t path_count) {
    return (prediction_t){source, (int)path_count, ALLOCATE(float, path_count),
                          ALLOCATE(path_point_t, path_count * predictor->path_length)};
}

/* The leading mode moves to the front, and the probabilities stay in their order. */
static prediction_t predict_from_forecast(const predictor_t *predictor, track_t *track, const path_job_t *job,
                                          source_t source) {
    const trajd_agent_forecast *forecast = track->forecast;
    prediction_t prediction = new_prediction(predictor, source, forecast->mode_count);
    double elapsed_s = (double)(job->object->state.timestamp_ns - track->stamp_ns) / 1e9;
    bool is_steadied = predictor->is_steadying && track->path;
    size_t leader = is_steadied ? choose_leader(track) : 0;
    for (size_t k = 0; k < forecast->mode_count; k++) {
        path_mode_t mode = {forecast, k == 0 ? leader : k - (k <= leader), track->answer->step_ns,
                            source != SOURCE_MODEL};
        path_from_mode(job, &mode, k == 0 ? &track->route : &(route_t){0},
                       &prediction.points[k * job->length]);
        prediction.confidences[k] = forecast->modes[k].probability;
    }
    if (is_steadied)
        path_steady(job, track->path, elapsed_s, prediction.points);
    track->leader = forecast->modes[leader].index;
    track->path = prediction.points;
    return prediction;
}

static prediction_t predict(const predictor_t *predictor, track_t *track, const object_t *object,
                            source_t source) {
    path_job_t job = {predictor->lanes, object, predictor->time_step_ns, predictor->path_length};
    if (track->forecast)
        return predict_from_forecast(predictor, track, &job, source);
    track->path = NULL;
    if (source == SOURCE_NONE)
        return (prediction_t){.source = source};
    prediction_t prediction = new_prediction(predictor, source, 1);
    prediction.confidences[0] = 1;
    path_from_motion(&job, &track->route, prediction.points);
    return prediction;
}

/* ---- Frames ---- */

/* The object's track as the last frame left it, or a new one if there is none or time has jumped. */
static track_t continue_track(const predictor_t *predictor, const object_t *object) {
    int64_t stamp_ns = object->state.timestamp_ns;
    const track_t *known = predictor->count ? bsearch(object->id, predictor->tracks, predictor->count,
                                                      sizeof *known, compare_ids)
                                            : NULL;
    if (known && stamp_ns >= known->stamp_ns && stamp_ns - known->stamp_ns <= MAX_AGE_NS)
        return *known;
    track_t track = {.stamp_ns = stamp_ns};
    memcpy(track.id, object->id, sizeof track.id);
    return track;
}

const prediction_t *predictor_run(predictor_t *predictor, const shared_frame_t *frame, answer_t *newest) {
    size_t count = frame->object_count;
    track_t *tracks = ALLOCATE(track_t, count);
    prediction_t *predictions = ALLOCATE(prediction_t, count);
    for (size_t i = 0; i < count; i++) {
        const object_t *object = &frame->objects[i];
        track_t *track = &tracks[i];
        *track = continue_track(predictor, object);
        predictions[i] =
            predict(predictor, track, object, choose_forecast(track, object, newest, frame->frame.id));
        track->stamp_ns = object->state.timestamp_ns;
        answer_retain(track->answer);
    }
    qsort(tracks, count, sizeof *tracks, compare_ids);
    predictor_free(predictor);
    predictor->tracks = tracks;
    predictor->predictions = predictions;
    predictor->count = count;
    return predictions;
}

predictor_t predictor_make(const lanes_t *lanes, int64_t horizon_ns, int64_t time_step_ns,
                           bool is_steadying) {
    return (predictor_t){.lanes = lanes,
                         .is_steadying = is_steadying,
                         .time_step_ns = time_step_ns,
                         .path_length = 1 + (int)((horizon_ns + time_step_ns - 1) / time_step_ns)};
}

void predictor_free(predictor_t *predictor) {
    for (size_t i = 0; i < predictor->count; i++) {
        answer_release(predictor->tracks[i].answer);
        free(predictor->predictions[i].confidences);
        free(predictor->predictions[i].points);
    }
    free(predictor->tracks);
    free(predictor->predictions);
}
