/* Chooses how narrow each stage's products can be, for precision = fast on the CPU. Trained weights differ
 * widely in how they bear rounding, so it is measured whenever weights are loaded, on a made-up scene.
 *
 * The choice depends on the weights and the instruction set, and on nothing else. The trial has a model, a
 * back end and memory of its own, so frames can be served meanwhile. */
#ifndef TRAJD_MODEL_STARTUP_PRECISION_TRIAL_H
#define TRAJD_MODEL_STARTUP_PRECISION_TRIAL_H

#include "model/model.h"

bool precision_trial_is_needed(const k_options *options);

/* The host memory that precision_trial_run maps while it runs. Call it after model_layout. */
size_t precision_trial_bytes(const model_t *model);

/* Narrows the bank that is not serving, which must have been loaded from `file` as K_EXACT, and logs the
 * result. */
bool precision_trial_run(model_t *model, const model_file_t *file, failure_t *why);

#endif
