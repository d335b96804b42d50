/* The model's state, which lifecycle.c sets up and model.c runs frames on. */
#ifndef TRAJD_MODEL_INTERNAL_H
#define TRAJD_MODEL_INTERNAL_H

#include "model/changes.h"
#include "model/load/weight_banks.h"
#include "model/output/output.h"
#include "model/startup/weights_trial.h"

/* What the model keeps for one session's scene, from frame to frame and from slice to slice. */
typedef struct {
    model_t *model;
    /* The serving weights have encoded the steps before `next_step`, as they were at this revision of the
     * tracks. The revision is 0 if they have encoded none. */
    uint64_t revision;
    int64_t next_step;
    int64_t first_keys, end_keys; /* the range of steps whose temporal keys the first layer has */
    changes_t changes;

    map_cache_t map_cache;
    step_t step;
    output_t output;
    forecast_t result;
} model_session_t;

struct model {
    k_options options; /* those of model_layout */
    engine_t engine;
    weight_banks_t weights;
    uint64_t generation; /* counts how often the encodings have been forgotten */
    size_t weights_end;  /* the offset in the back end's memory at which the other buffers begin */
    void *kernel_scratch;

    map_store_t map_store;
    encoder_t encoder;
    decoder_t decoder;
    cost_curve_t encoder_cost, edgeless_cost, decoder_cost;
    model_session_t *sessions; /* [max_sessions] */
    weights_trial_t trial;
};

/* model_layout without the weights. */
void model_layout_for_frames(model_t *model, const limits_t *limits, const k_options *options,
                             model_arenas_t arenas);

/* Makes the next frame of each scene encode its map and its history again, with the serving weights. */
void model_forget_encodings(model_t *model);

#endif
