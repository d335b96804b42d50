/* What the map encoder, the agent encoder and the decoder share: the back end, the weights that are serving,
 * and scratch memory.
 *
 *   chunk      A range of receivers that one worker takes through the layers together.
 *   workspace  A worker's buffers in the back end, reused by each of its chunks.
 *   issue      To queue an operation on the back end. Its result is ready after engine_finish. */
#ifndef TRAJD_MODEL_ENGINE_H
#define TRAJD_MODEL_ENGINE_H

#include "model/load/weights.h"
#include "model/model.h"
#include "model/upload_buffer.h"

typedef struct {
    float *x;     /* [capacity.rows][width] */
    float *edges; /* [workspace_floats]: whatever a chunk keeps for each of its edges */
    struct {
        k_feature *features;
        k_span *spans;
        int32_t *count;
    } found[EDGE_SETS]; /* the results of a radius search; FROM_SELF needs none */
} workspace_t;

typedef struct {
    hyper_t hyper;
    k_shape shape;
    limits_t limits;
    k_traits traits;
    k_capacity capacity;
    size_t workspace_floats;
    workspace_t *workspaces; /* [traits.workers] */
    upload_buffer_t input;

    k_backend *backend;
    const k_operations *op;
    const weights_t *weights;
    int64_t stage_ns[K_STAGES];
    bool failed; /* the back end has failed and cannot recover; `why` has the cause */
    failure_t why;
} engine_t;

/* Derives the capacities from the limits. */
void engine_plan(engine_t *engine, const limits_t *limits, const k_options *options);
void engine_layout(engine_t *engine, size_t upload_bytes, model_arenas_t arenas);

/* The most edges that one receiver can get from a search among this many sources. It is at least 1. */
int engine_edge_cap(const engine_t *engine, int sources);

/* Waits for everything that has been issued, and empties the upload buffer. Returns false if the back end has
 * failed. */
bool engine_finish(engine_t *engine);

/* Issues the copy of the upload buffer to the back end. */
void engine_upload(engine_t *engine);

/* The floats that this many keys or values take up; see k_keys. */
static inline int key_floats(const engine_t *engine, int count) {
    return engine->traits.half_keys ? count / 2 : count;
}

/* Allocates rows from a workspace's `edges`, and advances `cursor` past them. */
static inline float *take_rows(float **cursor, int rows, int columns) {
    float *taken = *cursor;
    *cursor += (size_t)rows * (size_t)columns;
    return taken;
}

#endif
