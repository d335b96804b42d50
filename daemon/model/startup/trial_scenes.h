/* The made-up scenes on which weights are tried, and a GPU is checked and tuned at start-up. */
#ifndef TRAJD_MODEL_STARTUP_TRIAL_SCENES_H
#define TRAJD_MODEL_STARTUP_TRIAL_SCENES_H

#include "base/arena.h"
#include "base/limits.h"
#include "model/hyper.h"
#include "scene/frame.h"

typedef struct {
    limits_t limits;
    /* Takes the frame's memory from the arena, and fills it in unless the arena only measures. */
    frame_t (*make)(const hyper_t *hyper, const limits_t *limits, arena_t *arena);
} trial_scene_t;

/* A small scene that reaches the kernels' edge cases. It fills its limits exactly, so that a write past the
 * end of an output leaves that output's buffer. */
trial_scene_t trial_scene_for_check(void);

/* The typical scene, as far as the daemon's limits allow. Its steady frame has the same graph as the daemon's
 * would. */
trial_scene_t trial_scene_for_tuning(const limits_t *serving);

/* A few agents among lanes, from standing to motorway speed, whatever the daemon's limits are. */
trial_scene_t trial_scene_for_precision(void);

/* An agent of each type and lanes with each mark, as far as the daemon's limits allow. */
trial_scene_t trial_scene_for_weights(const limits_t *serving);

#endif
