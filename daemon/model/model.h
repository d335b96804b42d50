/* QCNet, one step at a time: everything between a session's scene and its forecast.
 *
 * To start, call model_create, model_layout with measuring arenas, model_layout with real ones, model_start,
 * model_load and model_switch. After that only model_load allocates, and only it may run at the same time as
 * another call. A call that is waiting in its pace does not count as running. */
#ifndef TRAJD_MODEL_MODEL_H
#define TRAJD_MODEL_MODEL_H

#include "model/load/model_file.h"
#include "model/pace/pace.h"
#include "scene/scene.h"

typedef struct model model_t;

typedef struct {
    arena_t *host;
    arena_t *backend; /* over k_backend.memory */
    arena_t *staging; /* over k_backend.staging */
} model_arenas_t;

/* Each array has num_future_steps items, in the world frame. */
typedef struct {
    int index;
    float probability;
    double *x, *y;
    float *heading, *scale_along, *scale_across;
    float *concentration; /* NULL unless the model has output_head */
} mode_forecast_t;

typedef struct {
    const track_state_t *state; /* its id and origin pose; valid until the scene next changes */
    int history_steps;
    mode_forecast_t *modes; /* [num_modes], likeliest first */
    bool is_kinematic;      /* then `modes` is NULL, and kinematic.h makes them */
} agent_forecast_t;

typedef struct {
    int64_t origin_ns;
    agent_forecast_t *agents; /* ordered by id; every number in them is finite */
    int agent_count;
    int64_t stage_ns[K_STAGES]; /* all 0 if the back end cannot tell its stages apart */
    int agents_present;         /* at the newest step */
    int agents_failed;          /* left out because their forecasts were not finite */
    int agents_kinematic;
    int steps_encoded;
    int64_t encoder_layers; /* attention layers that the agent encoder ran, summed over the states */
    int polygons_in_reach, polygons_encoded;
} forecast_t;

/* Returns NULL, with the reason, if the file's Fourier frequencies cannot be read or memory runs out. */
model_t *model_create(const model_file_t *file, failure_t *why);
void model_destroy(model_t *model);

/* Before model_layout: leaves out the second bank of weights. model_load may then be called only once. */
void model_disable_reloads(model_t *model);

/* Allocates the model's buffers from the arenas. It may be called again, with other limits or arenas, until
 * model_start. Each limit must be at least 1. */
void model_layout(model_t *model, const limits_t *limits, const k_options *options, model_arenas_t arenas);

/* Starts the back end, which the caller closes after model_destroy. */
bool model_start(model_t *model, k_backend *backend, failure_t *why);

/* The two halves of model_start. Between them the weights may be loaded, and a GPU's kernels chosen. */
bool model_prepare(model_t *model, k_backend *backend, failure_t *why);
bool model_record(model_t *model, failure_t *why);

/* Reads weights into the bank that is not serving. Their hyper-parameters must be those of the file that the
 * model was created from. It may run on another thread at the same time as model_forecast, but not at the
 * same time as model_switch. With precision = fast on the CPU it also runs precision_trial.h's trial. */
bool model_load(model_t *model, const model_file_t *file, failure_t *why);

/* After model_load has failed: whether the back end was the cause, and not the file. */
bool model_load_failed_in_backend(const model_t *model);

/* Starts to serve the weights that were loaded last. Each scene is encoded again on its next frame. A second
 * call goes back to the weights from before. */
void model_switch(model_t *model);

/* Forecasts a small made-up scene with the serving weights. It fails if the result is not finite, or is
 * absurd. Each scene is encoded again on its next frame. */
bool model_try(model_t *model, failure_t *why);

/* Whether the back end has failed and cannot recover. */
bool model_has_failed(const model_t *model);

/* Describes the weights that are serving. */
const model_info_t *model_describe(const model_t *model);

/* The fraction of the Fourier tables' planned range that passed its accuracy check at load. Values in the
 * rest are computed without a table, which is correct but slower. */
double model_table_coverage(const model_t *model);

/* Encodes the steps of the scene that have changed, and forecasts from the newest. At least one frame must
 * have been applied to the scene. The result is valid until the next call for that scene, or of model_try.
 * NULL means that the back end has failed and cannot recover.
 *
 * `pace` may be NULL. Otherwise the result has only the agents that it left time for, and the next call goes
 * on with the encoding that this one did not finish. */
const forecast_t *model_forecast(model_t *model, const scene_t *scene, const pace_t *pace,
                                 warnings_t *warnings, failure_t *why);

#endif
