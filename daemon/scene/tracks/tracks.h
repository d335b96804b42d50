/* One session's agents on the time grid (docs/input.md has the rules).
 *
 * There is no table of tracks, so ids that churn use up nothing. Each step holds its own states, ordered by
 * id, and a state links to the one before it in its track. There are two rings of steps. `measured` has the
 * states that were sent. `steps` is what the model reads. It is a pure function of `measured` and of the
 * newest frame's timestamp, which is why it does not matter how the states arrived.
 *
 * A frame passes through intake.c, then repair.c if the input is live, then gaps.c. */
#ifndef TRAJD_SCENE_TRACKS_H
#define TRAJD_SCENE_TRACKS_H

#include <endian.h>
#include <string.h>

#include "scene/map/polyline.h"
#include "scene/warnings.h"

/* With live input, an agent that was measured at most this long before its frame is carried forwards. */
#define MAX_CARRY_NS INT64_C(150000000)

typedef struct {
    double x, y, heading, velocity_x, velocity_y;
} motion_t;

typedef struct {
    char id[MAX_ID_BYTES + 1]; /* padded with NULs */
    uint8_t type, priority;
    uint8_t warned;               /* the review's warnings that were sent at this state, as bits */
    bool lacks_heading : 1;       /* then it is 0 in `sent` */
    bool lacks_velocity : 1;      /* likewise */
    bool velocity_is_unknown : 1; /* it is lacking, and the track has no other state to derive it from */
    bool is_new : 1;              /* measured by the frame that is being applied */
    bool is_carried : 1;          /* moved to the newest step from another */
    bool is_reversing : 1; /* its velocity points backwards, fast enough to cast doubt on its heading */
    bool is_turned : 1;    /* a flip has been undone in `motion` */
    bool is_repaired : 1;  /* marks visited states during repair_tracks */
    /* The track's state before this one is `previous` of the step `steps_back` earlier. With steps_back 0 the
     * track starts here. */
    int32_t steps_back, previous;
    int64_t stamp_ns; /* of the measurement */
    int64_t
        asked_ns;  /* the timestamp of the last frame that had the agent, while this state could be carried */
    motion_t sent; /* at stamp_ns, as the client gave it */
    motion_t motion; /* at the step's time, and repaired if the input is live */
} track_state_t;

typedef struct {
    track_state_t *states; /* [max_agents] */
    int count;
    uint64_t revision; /* of the tracks, when what the model reads of this step last changed */
} track_step_t;

typedef struct {
    track_step_t *ring;
    int length;
    int64_t last;   /* it holds the `length` steps up to this one */
    int last_place; /* where that is: last modulo length, kept to save a division in each look-up */
} step_ring_t;

typedef struct {
    int max_agents, window_steps;
    int64_t step_ns, origin_ns, max_gap_ns;
    bool is_live;
    char ego_id[MAX_ID_BYTES + 1];
    int64_t newest_ns; /* the newest frame's timestamp */
    step_ring_t measured;
    step_ring_t steps;         /* the history window; its `last` is the newest step */
    uint64_t revision;         /* counts frames and restarts, and never goes back */
    uint64_t restart_revision; /* what it was after the last restart */
} tracks_t;

/* A measured state with its step, as part of a track that is laid out oldest first. */
typedef struct {
    track_state_t *state;
    int64_t step;
    motion_t repaired;
    bool is_flipped; /* its heading points the other way than that of the first state of its stretch */
} track_point_t;

typedef struct {
    track_state_t *states;        /* [max_agents] */
    const frame_state_t **chosen; /* [measured.length], all NULL between calls */
    track_point_t *points;        /* [measured.length] */
} tracks_scratch_t;

void tracks_layout(tracks_t *tracks, const limits_t *limits, int64_t step_ns, int window_steps,
                   arena_t *arena);
void tracks_scratch_layout(tracks_scratch_t *scratch, const limits_t *limits, int64_t step_ns,
                           int window_steps, arena_t *arena);

/* Forgets every state, and makes the step of `stamp_ns` the newest. */
void tracks_restart(tracks_t *tracks, int64_t origin_ns, int64_t stamp_ns);

/* Makes the step of `stamp_ns`, which is not before the newest frame, the newest. */
void tracks_advance(tracks_t *tracks, int64_t stamp_ns);

/* ---- What the model reads ---- */

/* The oldest step of the window that has changed since that revision, or INT64_MAX. */
int64_t tracks_first_changed(const tracks_t *tracks, uint64_t since_revision);

/* Whether the model reads a state of `steps`. QCNet needs the state one step before it. Where live input has
 * none, the same state stands in for it, moved back along its velocity. */
static inline bool tracks_is_valid(const tracks_t *tracks, const track_state_t *state) {
    return tracks->is_live || state->steps_back == 1;
}

/* How far a valid state has moved since the step before. */
vertex_t tracks_displacement(const tracks_t *tracks, const track_state_t *state, int64_t step);

/* At how many steps of the window the track of a state of the newest step is present. */
int tracks_history_steps(const tracks_t *tracks, const track_state_t *state);

/* Negative if `a` has the better claim to a limited place: by ego, priority, distance to the ego, then id.
 * `ego` is the ego's state at their step, or NULL. */
int tracks_rank(const tracks_t *tracks, const track_state_t *ego, const track_state_t *a,
                const track_state_t *b);

/* ---- Steps and time ---- */

int64_t tracks_step_of(const tracks_t *tracks, int64_t stamp_ns);

static inline int64_t tracks_newest_step_ns(const tracks_t *tracks) {
    return tracks->origin_ns + tracks->steps.last * tracks->step_ns;
}

/* How many steps apart two states can lie that are max_gap apart. */
int tracks_gap_steps(const tracks_t *tracks);

/* The oldest step whose measurements count: max_gap before the window. Clients restore from here. */
int64_t tracks_oldest_step(const tracks_t *tracks);

/* The oldest step that can hold a state which is carried to the newest. */
int64_t tracks_oldest_carried_step(const tracks_t *tracks);

/* `motion`, which holds at `stamp_ns`, moved along its velocity to the step's time. */
motion_t tracks_move_to_step(const tracks_t *tracks, motion_t motion, int64_t stamp_ns, int64_t step);

/* Whether two states are too close in time for the agent to have turned round between them. */
bool tracks_cannot_turn_round(const tracks_t *tracks, const track_state_t *from, const track_state_t *to);

/* A turn beyond this is a flip, unless there was time to turn round. */
#define FLIP_RAD (0.75 * M_PI)

/* Within +-pi. */
double motion_turn(const motion_t *from, const motion_t *to);
bool motion_equal(const motion_t *a, const motion_t *b);

/* ---- Rings, and the states of one step ---- */

static inline int64_t step_ring_first(const step_ring_t *ring) {
    return ring->last - ring->length + 1;
}

/* NULL if the ring does not hold that step. */
static inline track_step_t *step_ring_at(const step_ring_t *ring, int64_t step) {
    if (step < step_ring_first(ring) || step > ring->last)
        return NULL;
    int place = ring->last_place - (int)(ring->last - step);
    return &ring->ring[place < 0 ? place + ring->length : place];
}

/* The state before one at `*step`, whose step it leaves there; NULL if the ring holds none. */
static inline track_state_t *step_ring_previous(const step_ring_t *ring, const track_state_t *state,
                                                int64_t *step) {
    *step -= state->steps_back;
    const track_step_t *earlier = state->steps_back ? step_ring_at(ring, *step) : NULL;
    return earlier ? &earlier->states[state->previous] : NULL;
}

/* As strcmp, for ids that are padded with NULs. Most differ in their first eight bytes, or end there. */
static inline int id_compare(const char a[MAX_ID_BYTES + 1], const char b[MAX_ID_BYTES + 1]) {
    uint64_t first_a, first_b;
    memcpy(&first_a, a, sizeof first_a);
    memcpy(&first_b, b, sizeof first_b);
    if (first_a != first_b)
        return be64toh(first_a) < be64toh(first_b) ? -1 : 1;
    return a[sizeof first_a - 1] ? strcmp(a, b) : 0;
}

/* NULL if the step has no state of that id, which is padded with NULs. */
track_state_t *track_step_find(const track_step_t *step, const char id[MAX_ID_BYTES + 1]);

void track_step_remove(track_step_t *step, const track_state_t *state);

/* Adds a state whose id the step lacks, and returns whether it was added. A full step drops the state with
 * the worst claim, which may be the new one. Add the ego first, since the others are ranked by their distance
 * to it. `warnings` may be NULL. */
bool tracks_admit(const tracks_t *tracks, track_step_t *step, const track_state_t *state,
                  warnings_t *warnings);

void tracks_warn_of_full_step(const tracks_t *tracks, const track_state_t *left_out, warnings_t *warnings);

/* Links each state of the ring from that step on to the last one with its id, unless it jumped from there.
 * With `warnings`, it names the jumps and flips next to new states. */
void tracks_link(const tracks_t *tracks, const step_ring_t *ring, int64_t first_step, warnings_t *warnings);

bool tracks_is_ego(const tracks_t *tracks, const track_state_t *state);

#define WARN_ABOUT(warnings, code, state, ...) \
    warnings_add(warnings, code, (state)->id, strlen((state)->id), __VA_ARGS__)

#endif
