/* Finds the states that a change of history reaches, so that only those are encoded again.
 *
 * A change spreads as the encoder's edges do. In each agent layer it goes forwards along the agent's own
 * track for time_span steps, and from there to the agents within a2a_radius. So a state that it reaches has a
 * first phase of the encoder (see encoder.c) that must run again, and every later one must too.
 *
 * States are compared by their place within the step, as their rows in the encoder's tables are. One that has
 * moved to another place counts as changed. */
#ifndef TRAJD_MODEL_CHANGES_H
#define TRAJD_MODEL_CHANGES_H

#include "kernels/grid.h"
#include "model/hyper.h"
#include "model/pace/pace.h"
#include "scene/tracks/tracks.h"

/* The first phase of a state whose encoding is still right. */
enum { NO_PHASE = UINT8_MAX };

/* One session's record of what has been encoded. */
typedef struct {
    const hyper_t *hyper;
    struct seen_step *steps; /* a ring buffer of `length` */
    int length;
    uint64_t clock; /* counts the calls of changes_find */

    /* Scratch for one step. */
    uint8_t *reached; /* [max_agents]: the first phase that the newest changes reach */
    k_node *sources;  /* [2 * max_agents]: where changed states were, and where reached ones are */
    grid_hit_t *hits; /* likewise */
} changes_t;

void changes_layout(changes_t *changes, const hyper_t *hyper, int max_agents, arena_t *arena);

/* Makes every state count as changed. Call it before the first use. */
void changes_forget(changes_t *changes);

/* Returns the first phase that each state of a step needs, by its place in the step, or NULL if the pacer
 * stops. All of the newest step's are 0. The steps before it must be up to date. `layers` is how many agent
 * layers the step runs. */
const uint8_t *changes_find(changes_t *changes, const tracks_t *tracks, int64_t index, int layers,
                            pacer_t *pacer);

/* Notes that the step has been encoded. Until then, changes_find goes on asking for the same phases. */
void changes_settle(changes_t *changes, int64_t index);

#endif
