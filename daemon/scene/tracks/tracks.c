#include "scene/tracks/tracks.h"

#include <string.h>

#include "base/numbers.h"
#include "base/yield.h"
#include "kernels/geometry.h"

static const double JUMP_SLACK_M = 5, JUMP_SPEED_MPS = 60;
static const int64_t TURNING_ROUND_NS = 1000000000;

/* ---- Rings ---- */

static void ring_layout(step_ring_t *ring, int length, int max_agents, arena_t *arena) {
    *ring = (step_ring_t){.ring = ARENA_TAKE(arena, track_step_t, length), .length = length};
    for (int i = 0; i < length; i++) {
        track_state_t *states = ARENA_TAKE(arena, track_state_t, max_agents);
        if (ring->ring)
            ring->ring[i] = (track_step_t){.states = states};
    }
}

static void ring_advance(step_ring_t *ring, int64_t last) {
    int64_t first_new = ring->last + 1;
    ring->last = last;
    ring->last_place = (int)modulo(last, ring->length);
    for (int64_t step = max_int64(first_new, step_ring_first(ring)); step <= last; step++)
        step_ring_at(ring, step)->count = 0;
}

/* ---- Steps and time ---- */

/* It has one step after the newest, since a state may be stamped a little after its frame. */
static int measured_length(int64_t step_ns, int window_steps) {
    return window_steps + gap_steps(MAX_GAP_NS, step_ns) + 1;
}

void tracks_layout(tracks_t *tracks, const limits_t *limits, int64_t step_ns, int window_steps,
                   arena_t *arena) {
    *tracks = (tracks_t){.max_agents = limits->max_agents, .window_steps = window_steps, .step_ns = step_ns};
    ring_layout(&tracks->measured, measured_length(step_ns, window_steps), limits->max_agents, arena);
    ring_layout(&tracks->steps, window_steps, limits->max_agents, arena);
}

void tracks_scratch_layout(tracks_scratch_t *scratch, const limits_t *limits, int64_t step_ns,
                           int window_steps, arena_t *arena) {
    int length = measured_length(step_ns, window_steps);
    scratch->states = ARENA_TAKE(arena, track_state_t, limits->max_agents);
    scratch->chosen = ARENA_TAKE(arena, const frame_state_t *, length);
    scratch->points = ARENA_TAKE(arena, track_point_t, length);
}

int64_t tracks_step_of(const tracks_t *tracks, int64_t stamp_ns) {
    return nearest_step(stamp_ns - tracks->origin_ns, tracks->step_ns);
}

int tracks_gap_steps(const tracks_t *tracks) {
    return gap_steps(tracks->max_gap_ns, tracks->step_ns);
}

int64_t tracks_oldest_step(const tracks_t *tracks) {
    return step_ring_first(&tracks->steps) - tracks_gap_steps(tracks);
}

int64_t tracks_oldest_carried_step(const tracks_t *tracks) {
    return max_int64(tracks_step_of(tracks, tracks->newest_ns - MAX_CARRY_NS), tracks_oldest_step(tracks));
}

void tracks_advance(tracks_t *tracks, int64_t stamp_ns) {
    int64_t newest = tracks_step_of(tracks, stamp_ns);
    tracks->newest_ns = stamp_ns;
    tracks->revision++;
    ring_advance(&tracks->steps, newest);
    ring_advance(&tracks->measured, newest + 1);
}

void tracks_restart(tracks_t *tracks, int64_t origin_ns, int64_t stamp_ns) {
    tracks->origin_ns = origin_ns;
    tracks->steps.last = tracks->measured.last = INT64_MIN;
    tracks_advance(tracks, stamp_ns);
    tracks->restart_revision = tracks->revision;
    for (int i = 0; i < tracks->steps.length; i++)
        tracks->steps.ring[i].revision = tracks->revision;
}

int64_t tracks_first_changed(const tracks_t *tracks, uint64_t since_revision) {
    for (int64_t step = step_ring_first(&tracks->steps); step <= tracks->steps.last; step++)
        if (step_ring_at(&tracks->steps, step)->revision > since_revision)
            return step;
    return INT64_MAX;
}

int tracks_history_steps(const tracks_t *tracks, const track_state_t *state) {
    int count = 0;
    for (int64_t step = tracks->steps.last; state; state = step_ring_previous(&tracks->steps, state, &step))
        count++;
    return count;
}

/* ---- Motion ---- */

motion_t tracks_move_to_step(const tracks_t *tracks, motion_t motion, int64_t stamp_ns, int64_t step) {
    double ahead_s = (double)(step * tracks->step_ns - (stamp_ns - tracks->origin_ns)) / 1e9;
    motion.x += ahead_s * motion.velocity_x;
    motion.y += ahead_s * motion.velocity_y;
    if (fabs(motion.heading) > M_PI)
        motion.heading = remainder(motion.heading, 2 * M_PI);
    return motion;
}

vertex_t tracks_displacement(const tracks_t *tracks, const track_state_t *state, int64_t step) {
    const motion_t *motion = &state->motion;
    if (state->steps_back != 1) {
        double step_s = (double)tracks->step_ns / 1e9;
        return (vertex_t){step_s * motion->velocity_x, step_s * motion->velocity_y};
    }
    const motion_t *before = &step_ring_previous(&tracks->steps, state, &step)->motion;
    return (vertex_t){motion->x - before->x, motion->y - before->y};
}

double motion_turn(const motion_t *from, const motion_t *to) {
    double turn = to->heading - from->heading;
    return fabs(turn) > M_PI ? remainder(turn, 2 * M_PI) : turn;
}

bool motion_equal(const motion_t *a, const motion_t *b) {
    return a->x == b->x && a->y == b->y && a->heading == b->heading && a->velocity_x == b->velocity_x &&
           a->velocity_y == b->velocity_y;
}

static double distance_squared(const motion_t *a, const motion_t *b) {
    return geometry_distance_squared(a->x - b->x, a->y - b->y);
}

bool tracks_cannot_turn_round(const tracks_t *tracks, const track_state_t *from, const track_state_t *to) {
    return to->stamp_ns - from->stamp_ns <= max_int64(TURNING_ROUND_NS, tracks->max_gap_ns);
}

/* ---- The states of one step ---- */

/* Where the id is, or would go. */
static int place_of(const track_step_t *step, const char *id) {
    int low = 0, high = step->count;
    while (low < high) {
        int middle = low + (high - low) / 2;
        if (id_compare(step->states[middle].id, id) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

track_state_t *track_step_find(const track_step_t *step, const char id[MAX_ID_BYTES + 1]) {
    int place = place_of(step, id);
    return place < step->count && id_compare(step->states[place].id, id) == 0 ? &step->states[place] : NULL;
}

void track_step_remove(track_step_t *step, const track_state_t *state) {
    size_t place = (size_t)(state - step->states);
    memmove(step->states + place, state + 1, ((size_t)--step->count - place) * sizeof *state);
}

bool tracks_is_ego(const tracks_t *tracks, const track_state_t *state) {
    return id_compare(state->id, tracks->ego_id) == 0;
}

int tracks_rank(const tracks_t *tracks, const track_state_t *ego, const track_state_t *a,
                const track_state_t *b) {
    int order = ORDER(tracks_is_ego(tracks, b), tracks_is_ego(tracks, a));
    if (order == 0)
        order = ORDER(b->priority, a->priority);
    if (order == 0 && ego)
        order = ORDER(distance_squared(&a->motion, &ego->motion), distance_squared(&b->motion, &ego->motion));
    return order ? order : id_compare(a->id, b->id);
}

/* A carried state may be that of a track which has ended, so only the ego's may displace a measured one. */
static bool has_worse_claim(const tracks_t *tracks, const track_state_t *ego, const track_state_t *a,
                            const track_state_t *b) {
    if (a->is_carried != b->is_carried && a != ego && b != ego)
        return a->is_carried;
    return tracks_rank(tracks, ego, a, b) > 0;
}

void tracks_warn_of_full_step(const tracks_t *tracks, const track_state_t *left_out, warnings_t *warnings) {
    WARN_ABOUT(warnings, WARNING_TOO_MANY_AGENTS, left_out,
               "The agent is left out of a step that has more agents than max_agents, %d.",
               tracks->max_agents);
}

bool tracks_admit(const tracks_t *tracks, track_step_t *step, const track_state_t *state,
                  warnings_t *warnings) {
    yield_after(10 * step->count);
    if (step->count == tracks->max_agents) {
        const track_state_t *ego =
            tracks_is_ego(tracks, state) ? state : track_step_find(step, tracks->ego_id);
        const track_state_t *worst = state;
        for (int i = 0; i < step->count; i++)
            if (has_worse_claim(tracks, ego, &step->states[i], worst))
                worst = &step->states[i];
        if (warnings && (!worst->is_carried || worst->asked_ns == tracks->newest_ns))
            tracks_warn_of_full_step(tracks, worst, warnings);
        if (worst == state)
            return false;
        track_step_remove(step, worst);
    }
    int place = place_of(step, state->id);
    memmove(step->states + place + 1, step->states + place, (size_t)(step->count++ - place) * sizeof *state);
    step->states[place] = *state;
    return true;
}

/* ---- Joining states into tracks ---- */

/* Measured states are linked by what was sent, since the repairs depend on the links. */
static motion_t motion_to_link(const tracks_t *tracks, const step_ring_t *ring, const track_state_t *state,
                               int64_t step) {
    return ring == &tracks->measured ? tracks_move_to_step(tracks, state->sent, state->stamp_ns, step)
                                     : state->motion;
}

static void link_state(const tracks_t *tracks, const step_ring_t *ring, int64_t step, track_state_t *state,
                       warnings_t *warnings) {
    const track_step_t *earlier = NULL;
    const track_state_t *before = NULL;
    int back = 0;
    while (!before && (earlier = step_ring_at(ring, step - ++back)) != NULL)
        before = track_step_find(earlier, state->id);
    yield_after(100 * back);
    state->steps_back = 0;
    if (!before)
        return;

    motion_t from = motion_to_link(tracks, ring, before, step - back),
             to = motion_to_link(tracks, ring, state, step);
    bool warns = warnings && (state->is_new || before->is_new);
    double gap_s = (double)(back * tracks->step_ns) / 1e9, reach_m = JUMP_SLACK_M + JUMP_SPEED_MPS * gap_s;
    if (distance_squared(&from, &to) > reach_m * reach_m) {
        if (warns)
            WARN_ABOUT(
                warnings, WARNING_TRACK_JUMPED, state,
                "The position moves %.1f m in %.2f s, and the limit is %.1f m, so the track starts again.",
                sqrt(distance_squared(&from, &to)), gap_s, reach_m);
        return;
    }
    state->steps_back = back;
    state->previous = (int32_t)(before - earlier->states);
    double turn = fabs(motion_turn(&from, &to));
    if (warns && turn > FLIP_RAD && !before->lacks_heading && !state->lacks_heading &&
        tracks_cannot_turn_round(tracks, before, state))
        WARN_ABOUT(warnings, WARNING_HEADING_FLIPPED, state,
                   "The heading turns %.2f rad in %.2f s. Beyond %.2f rad that is a flip, and is %s.", turn,
                   gap_s, FLIP_RAD, tracks->is_live ? "undone" : "not interpolated");
}

void tracks_link(const tracks_t *tracks, const step_ring_t *ring, int64_t first_step, warnings_t *warnings) {
    for (int64_t step = max_int64(first_step, step_ring_first(ring)); step <= ring->last; step++) {
        const track_step_t *present = step_ring_at(ring, step);
        for (int i = 0; i < present->count; i++)
            link_state(tracks, ring, step, &present->states[i], warnings);
    }
}
