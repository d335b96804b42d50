#include "model/changes.h"

#include "base/numbers.h"

/* All that the encoder reads of a state. */
typedef struct {
    motion_t motion;
    vertex_t displacement;
    int32_t steps_back, previous;
    uint8_t type;
} seen_state_t;

/* A step as changes_find last saw it. Times are those of changes_t.clock. */
typedef struct seen_step {
    bool is_known;
    int64_t index;
    uint64_t seen_at;
    int count;
    seen_state_t *states;  /* [max_agents] */
    uint8_t *first_phases; /* [max_agents]: what has yet to be encoded */
    uint64_t
        *changed_at; /* [max_agents][num_agent_layers]: when the row that enters each layer last changed */
} seen_step_t;

void changes_layout(changes_t *changes, const hyper_t *hyper, int max_agents, arena_t *arena) {
    *changes = (changes_t){.hyper = hyper, .length = hyper_window_steps(hyper) - 1};
    changes->steps = ARENA_TAKE(arena, seen_step_t, changes->length);
    for (int i = 0; i < changes->length; i++) {
        seen_step_t step = {.states = ARENA_TAKE(arena, seen_state_t, max_agents)};
        step.first_phases = ARENA_TAKE(arena, uint8_t, max_agents);
        step.changed_at = ARENA_TAKE(arena, uint64_t, (size_t)max_agents * hyper->num_agent_layers);
        if (changes->steps)
            changes->steps[i] = step;
    }
    changes->reached = ARENA_TAKE(arena, uint8_t, max_agents);
    changes->sources = ARENA_TAKE(arena, k_node, 2 * max_agents);
    changes->hits = ARENA_TAKE(arena, grid_hit_t, 2 * max_agents);
}

void changes_forget(changes_t *changes) {
    for (int i = 0; i < changes->length; i++)
        changes->steps[i].is_known = false;
}

static seen_step_t *seen_step(const changes_t *changes, int64_t index) {
    return &changes->steps[modulo(index, changes->length)];
}

static uint64_t *changed_at(const changes_t *changes, int64_t index, int place, int layer) {
    return &seen_step(changes, index)->changed_at[place * changes->hyper->num_agent_layers + layer];
}

static bool is_same(const seen_state_t *a, const seen_state_t *b) {
    return motion_equal(&a->motion, &b->motion) && a->displacement.x == b->displacement.x &&
           a->displacement.y == b->displacement.y && a->steps_back == b->steps_back &&
           a->previous == b->previous && a->type == b->type;
}

static k_node source_at(const motion_t *motion, int rank) {
    return (k_node){.x = motion->x, .y = motion->y, .rank = rank};
}

/* Marks the states that differ from the record, and brings that up to date. A state that has moved or gone
 * also changes its old neighbours, so it lists the old positions in `sources`, and returns their number. */
static int compare_states(changes_t *changes, const tracks_t *tracks, int64_t index) {
    const track_step_t *present = step_ring_at(&tracks->steps, index);
    seen_step_t *seen = seen_step(changes, index);
    int sources = 0;
    for (int i = 0; i < max_int(present->count, seen->count); i++) {
        seen_state_t now = {0};
        if (i < present->count) {
            const track_state_t *state = &present->states[i];
            now = (seen_state_t){state->motion, tracks_displacement(tracks, state, index), state->steps_back,
                                 state->steps_back ? state->previous : 0, state->type};
        }
        changes->reached[i] = NO_PHASE;
        if (i < min_int(present->count, seen->count) && is_same(&now, &seen->states[i]))
            continue;
        if (i < seen->count) {
            changes->sources[sources] = source_at(&seen->states[i].motion, sources);
            sources++;
        }
        seen->states[i] = now;
        changes->reached[i] = 0;
        *changed_at(changes, index, i, 0) = changes->clock;
    }
    seen->count = present->count;
    return sources;
}

/* Whether a source of the state's temporal edges has changed since its step was last seen. */
static bool has_changed_past(const changes_t *changes, const tracks_t *tracks, int64_t index,
                             const track_state_t *state, int layer) {
    int64_t at = index;
    while ((state = step_ring_previous(&tracks->steps, state, &at)) &&
           index - at <= changes->hyper->time_span) {
        int place = (int)(state - step_ring_at(&tracks->steps, at)->states);
        if (*changed_at(changes, at, place, layer) > seen_step(changes, index)->seen_at)
            return true;
    }
    return false;
}

/* Takes the changes through one agent layer, and adds the states that they reach to the `*sources`. */
static bool spread(changes_t *changes, const tracks_t *tracks, int64_t index, int layer, int *sources,
                   pacer_t *pacer) {
    const hyper_t *hyper = changes->hyper;
    const track_step_t *present = step_ring_at(&tracks->steps, index);
    uint8_t *reached = changes->reached;
    int unreached = 0;
    for (int i = 0; i < present->count; i++) {
        if (reached[i] == NO_PHASE && has_changed_past(changes, tracks, index, &present->states[i], layer))
            reached[i] = (uint8_t)layer;
        if (reached[i] == layer) {
            changes->sources[*sources] = source_at(&present->states[i].motion, *sources);
            ++*sources;
        }
        unreached += reached[i] == NO_PHASE;
    }
    if (unreached > 0)
        grid_sort(changes->sources, *sources);
    for (int i = 0; i < present->count; i++) {
        const motion_t *motion = &present->states[i].motion;
        int near = reached[i] != NO_PHASE ? 0
                                          : grid_within(changes->sources, *sources, motion->x, motion->y,
                                                        hyper->a2a_radius, -1, changes->hits);
        if (near > 0)
            reached[i] = (uint8_t)(layer + 1);
        if (reached[i] != NO_PHASE && layer + 1 < hyper->num_agent_layers)
            *changed_at(changes, index, i, layer + 1) = changes->clock;
        if (!pacer_after(pacer, 200 + 4 * near))
            return false;
    }
    return true;
}

const uint8_t *changes_find(changes_t *changes, const tracks_t *tracks, int64_t index, int layers,
                            pacer_t *pacer) {
    seen_step_t *seen = seen_step(changes, index);
    if (!seen->is_known || seen->index != index || index == tracks->steps.last)
        seen->count = 0;
    seen->is_known = false; /* in case the pacer stops halfway */
    changes->clock++;
    int sources = compare_states(changes, tracks, index);
    for (int layer = 0; layer < layers; layer++)
        if (!spread(changes, tracks, index, layer, &sources, pacer))
            return NULL;
    for (int i = 0; i < seen->count; i++)
        seen->first_phases[i] = (uint8_t)min_int(seen->first_phases[i], changes->reached[i]);
    seen->is_known = true;
    seen->index = index;
    seen->seen_at = changes->clock;
    return seen->first_phases;
}

void changes_settle(changes_t *changes, int64_t index) {
    seen_step_t *seen = seen_step(changes, index);
    memset(seen->first_phases, NO_PHASE, (size_t)seen->count);
}
