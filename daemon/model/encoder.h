/* The agent encoder, and its cache of the keys and values of past steps. */
#ifndef TRAJD_MODEL_ENCODER_H
#define TRAJD_MODEL_ENCODER_H

#include "model/step.h"

/* Tables of keys and values, in the back end's memory. A state's row follows from its scene, its step and its
 * index within the step. Each table holds only the steps that can still be read. */
typedef struct {
    float *t_keys[MAX_LAYERS]; /* of each state as it entered the layer */
    float *t2m_keys;           /* of the final x, over num_t2m_steps */
    float *a2m_keys;           /* of the final x at the newest step */
    float *a2a_keys[MAX_LAYERS];
    /* Each state's x just before the layer's a2a attention. The next phase starts from it, even if that runs
     * again for a later frame. */
    float *x[MAX_LAYERS];
    float *rows; /* [max_agents][width]: x during a phase */
} encoder_t;

void encoder_layout(encoder_t *encoder, const step_t *step, arena_t *arena);

/* Issues the encoding of a step that has been packed. */
void encoder_issue(const encoder_t *encoder, const step_t *step);

/* Issues some chunks of one phase, from 0 to step->layers. A phase needs all of the one before. Other scenes
 * may be encoded between two parts. */
void encoder_issue_part(const encoder_t *encoder, const step_t *step, int phase, int first_chunk,
                        int chunk_count);

#endif
