#include "model/startup/trial_scenes.h"

#include <math.h>

#include "base/numbers.h"
#include "scene/map/polyline.h"

enum { LANE_VERTICES = 3, LANE_POINTS = 3 * LANE_VERTICES };

typedef struct {
    char id[12];
} agent_storage_t;

typedef struct {
    double x[3][LANE_VERTICES], y[3][LANE_VERTICES]; /* the centre, the left and the right */
} lane_storage_t;

/* A frame that is being made. */
typedef struct {
    frame_t frame;
    frame_map_t *map;
    frame_lane_t *lanes;
    lane_storage_t *lane_storage;
    agent_storage_t *agent_storage;
    frame_state_t *free_states;
    int64_t step_ns;
} draft_t;

static draft_t begin_draft(const hyper_t *hyper, const limits_t *limits, arena_t *arena) {
    draft_t draft = {.frame = {.has_stamp = true}, .step_ns = hyper->step_ns};
    draft.frame.agents = ARENA_TAKE(arena, frame_agent_t, limits->max_agents);
    draft.agent_storage = ARENA_TAKE(arena, agent_storage_t, limits->max_agents);
    draft.free_states = ARENA_TAKE(arena, frame_state_t, limits->max_agents * hyper_window_steps(hyper));
    draft.lanes = ARENA_TAKE(arena, frame_lane_t, limits->max_lanes);
    draft.lane_storage = ARENA_TAKE(arena, lane_storage_t, limits->max_lanes);
    draft.frame.map = draft.map = ARENA_TAKE(arena, frame_map_t, 1);
    if (draft.map)
        *draft.map = (frame_map_t){.lanes = draft.lanes};
    return draft;
}

/* The agent has been driving along a curve, and is now at `at`. Returns its states, the newest first. */
static frame_state_t *add_agent(draft_t *draft, vertex_t at, double speed_mps, int steps, int priority) {
    int index = draft->frame.agent_count++;
    agent_storage_t *storage = &draft->agent_storage[index];
    frame_state_t *states = draft->free_states;
    draft->free_states += steps;
    for (int age = 0; age < steps; age++) {
        double heading = 0.3 + 0.9 * index - 0.02 * age, step_s = (double)draft->step_ns / 1e9;
        vertex_t velocity = {speed_mps * cos(heading + 0.05), speed_mps * sin(heading + 0.05)};
        states[age] =
            (frame_state_t){-age * draft->step_ns, {at.x, at.y, heading, velocity.x, velocity.y}, 0};
        at = (vertex_t){at.x - velocity.x * step_s, at.y - velocity.y * step_s};
    }
    int id_bytes = snprintf(storage->id, sizeof storage->id, "%d", index);
    draft->frame.agents[index] =
        (frame_agent_t){storage->id, (size_t)id_bytes, index % AGENT_TYPES, priority, states, steps};
    return states;
}

static void add_lane_along(draft_t *draft, vertex_t start, double first_heading, int shape, double length_m) {
    int index = draft->map->lane_count++;
    lane_storage_t *storage = &draft->lane_storage[index];
    frame_polyline_t lines[3];
    for (int side = 0; side < 3; side++) {
        for (int i = 0; i < LANE_VERTICES; i++) {
            double heading = first_heading + 0.1 * i, along_m = length_m * i / (LANE_VERTICES - 1);
            double left_m = side == 0 ? 0 : side == 1 ? 1.75 : -1.75;
            storage->x[side][i] = start.x + along_m * cos(heading) - left_m * sin(heading);
            storage->y[side][i] = start.y + along_m * sin(heading) + left_m * cos(heading);
        }
        lines[side] = (frame_polyline_t){storage->x[side], storage->y[side], LANE_VERTICES, LANE_VERTICES};
    }
    draft->lanes[index] = (frame_lane_t){.has_id = true,
                                         .id = index,
                                         .centre = lines[0],
                                         .left = lines[1],
                                         .right = lines[2],
                                         .left_mark = shape % LANE_MARKS,
                                         .right_mark = (shape + 5) % LANE_MARKS,
                                         .type = shape % LANE_TYPES};
}

/* Lanes that have the same start, shape and length are copies of each other. */
static void add_lane(draft_t *draft, vertex_t start, int shape, double length_m) {
    add_lane_along(draft, start, 0.7 + 1.3 * shape, shape, length_m);
}

/* ---- The check's scene ----
 *
 * It has five sites, out of each other's reach, with one forecast agent and 0, 1, 128, 129 and 300 polygons
 * each. Most polygons are copies, which the map's cache encodes once, so that many edges cost little. Five
 * forecasts and nine agents leave the last block of every kernel partly filled. */

enum { SITES = 5, CHECK_AGENTS = 9, CHECK_CAP = 300, TIED_LANES = 10 };
enum { CHECK_LANES = 1 + 128 + 129 + CHECK_CAP + TIED_LANES };

/* Three shapes take turns, so an edge that is read in place of one a power of two away is another. */
static void add_copies(draft_t *draft, double site_x, double unit_m, int count) {
    for (int i = 0; i < count; i++)
        add_lane(draft,
                 i % 3 ? (vertex_t){site_x + 2 * unit_m, unit_m} : (vertex_t){site_x + unit_m, -unit_m / 2},
                 i % 3, 12);
}

/* Its speeds, its lane's length and the jump in one track lie outside the Fourier tables. */
static void add_extreme_site(draft_t *draft, const hyper_t *hyper, double site_x, double unit_m) {
    int steps = min_int(4, hyper_window_steps(hyper));
    add_lane(draft, (vertex_t){site_x + unit_m, unit_m}, 4, 100);
    frame_state_t *states = add_agent(draft, (vertex_t){site_x, 0}, 45, steps, PRIORITY_NORMAL);
    double jump_m = 45 * (double)hyper->step_ns / 1e9 * max_int(hyper->time_span, hyper->num_t2m_steps);
    for (int age = 2; age < steps; age++)
        states[age].value[STATE_Y] += jump_m;
    for (int i = 0; i < 3; i++)
        add_agent(draft, (vertex_t){site_x - unit_m * (i - 0.7), unit_m * (2 - 1.5 * i)}, 0.5 + 3 * i, steps,
                  PRIORITY_CONTEXT_ONLY);
}

static frame_t make_for_check(const hyper_t *hyper, const limits_t *limits, arena_t *arena) {
    draft_t draft = begin_draft(hyper, limits, arena);
    if (!draft.map)
        return draft.frame;
    const double radii[] = {hyper->pl2pl_radius, hyper->pl2a_radius, hyper->a2a_radius, hyper->pl2m_radius,
                            hyper->a2m_radius};
    double shortest_m = radii[0], longest_m = radii[0];
    for (int i = 1; i < COUNT_OF(radii); i++)
        shortest_m = fmin(shortest_m, radii[i]), longest_m = fmax(longest_m, radii[i]);
    /* Powers of two keep tied distances exactly tied, and put each site on a corner of the search's grid. */
    double unit_m = exp2(floor(log2(shortest_m / 8))), apart_m = exp2(ceil(log2(2 * longest_m + 256)));

    add_agent(&draft, (vertex_t){-2 * apart_m, 0}, 3, 1, PRIORITY_NORMAL);
    add_extreme_site(&draft, hyper, -apart_m, unit_m);
    const int lanes[] = {128, 129, CHECK_CAP};
    for (int i = 0; i < COUNT_OF(lanes); i++) {
        add_copies(&draft, i * apart_m, unit_m, lanes[i]);
        add_agent(&draft, (vertex_t){i * apart_m, 0}, 2 + 4 * i, 2, PRIORITY_NORMAL);
    }
    /* These tie with the farthest polygons of the last site, and lose by their ranks. The agent beside them
     * keeps them among the search's sources. */
    for (int i = 0; i < TIED_LANES; i++)
        add_lane(&draft, (vertex_t){2 * apart_m - 2 * unit_m, -unit_m}, 3, 12);
    add_agent(&draft, (vertex_t){2 * apart_m - 2 * unit_m, unit_m / 2}, 1, 2, PRIORITY_CONTEXT_ONLY);
    return draft.frame;
}

trial_scene_t trial_scene_for_check(void) {
    return (trial_scene_t){.limits = {.max_sessions = 1,
                                      .max_agents = CHECK_AGENTS,
                                      .max_forecasts = SITES,
                                      .max_neighbours = CHECK_CAP,
                                      .max_lanes = CHECK_LANES,
                                      .max_map_points = CHECK_LANES * LANE_POINTS,
                                      .max_resident_polygons = CHECK_LANES,
                                      .decode_chunk = SITES},
                           .make = make_for_check};
}

/* ---- The typical scene ---- */

enum { TYPICAL_AGENTS = 25, TYPICAL_LANES = 83, BUCKET_AGENTS = 32, BUCKET_POLYGONS = 128 };

/* Point `index` of a spiral that spreads `count` points evenly over the scene. */
static vertex_t spiral_point(int index, int count, double turn_rad) {
    const double radius_m = 80, golden_angle_rad = 2.399963229728653;
    double distance_m = radius_m * sqrt((index + 0.5) / count),
           angle_rad = turn_rad + index * golden_angle_rad;
    return (vertex_t){distance_m * cos(angle_rad), distance_m * sin(angle_rad)};
}

static frame_t make_for_tuning(const hyper_t *hyper, const limits_t *limits, arena_t *arena) {
    draft_t draft = begin_draft(hyper, limits, arena);
    for (int i = 0; draft.map && i < min_int(TYPICAL_AGENTS, limits->max_agents); i++)
        add_agent(&draft, spiral_point(i, TYPICAL_AGENTS, 0), 5, hyper_window_steps(hyper), PRIORITY_NORMAL);
    for (int i = 0; draft.map && i < min_int(TYPICAL_LANES, limits->max_lanes); i++)
        add_lane(&draft, spiral_point(i, TYPICAL_LANES, 1), i, 20);
    return draft.frame;
}

trial_scene_t trial_scene_for_tuning(const limits_t *serving) {
    int polygons = min_int(BUCKET_POLYGONS, serving->max_resident_polygons);
    return (trial_scene_t){.limits = {.max_sessions = 1,
                                      .max_agents = min_int(BUCKET_AGENTS, serving->max_agents),
                                      .max_forecasts = min_int(BUCKET_AGENTS, serving->max_forecasts),
                                      .max_neighbours = serving->max_neighbours,
                                      .max_lanes = polygons,
                                      .max_map_points = polygons * LANE_POINTS,
                                      .max_resident_polygons = polygons,
                                      .decode_chunk = min_int(BUCKET_AGENTS, serving->decode_chunk)},
                           .make = make_for_tuning};
}

/* ---- The scene for choosing precisions ---- */

enum { PRECISION_AGENTS = 8, PRECISION_FORECASTS = 6, PRECISION_LANES = 16, PRECISION_STEPS = 6 };

/* Each agent has a lane under it and another ahead. */
static frame_t make_for_precision(const hyper_t *hyper, const limits_t *limits, arena_t *arena) {
    static const double speeds_mps[PRECISION_AGENTS] = {9, 1.4, 22, 0, 36, 4, 14, 0.5};
    draft_t draft = begin_draft(hyper, limits, arena);
    for (int i = 0; draft.map && i < PRECISION_AGENTS; i++) {
        vertex_t at = spiral_point(i, TYPICAL_AGENTS, 0);
        const double *state =
            add_agent(&draft, at, speeds_mps[i], min_int(PRECISION_STEPS, hyper_window_steps(hyper)),
                      i < PRECISION_FORECASTS ? PRIORITY_NORMAL : PRIORITY_CONTEXT_ONLY)
                ->value;
        double heading = state[STATE_HEADING];
        for (int ahead_m = -5; ahead_m < 20; ahead_m += 20)
            add_lane_along(&draft, (vertex_t){at.x + ahead_m * cos(heading), at.y + ahead_m * sin(heading)},
                           heading, i, 20);
    }
    return draft.frame;
}

trial_scene_t trial_scene_for_precision(void) {
    return (trial_scene_t){.limits = {.max_sessions = 1,
                                      .max_agents = PRECISION_AGENTS,
                                      .max_forecasts = PRECISION_FORECASTS,
                                      .max_neighbours = PRECISION_LANES,
                                      .max_lanes = PRECISION_LANES,
                                      .max_map_points = PRECISION_LANES * LANE_POINTS,
                                      .max_resident_polygons = PRECISION_LANES,
                                      .decode_chunk = PRECISION_FORECASTS},
                           .make = make_for_precision};
}

/* ---- The scene for new weights ---- */

/* Only two agents are forecast, to save time. They attend to the others, so a fault in any shows. */
static frame_t make_for_weights(const hyper_t *hyper, const limits_t *limits, arena_t *arena) {
    draft_t draft = begin_draft(hyper, limits, arena);
    if (!draft.map)
        return draft.frame;
    double unit_m =
        fmin(fmin(hyper->pl2a_radius, hyper->a2a_radius), fmin(hyper->pl2m_radius, hyper->a2m_radius)) / 40;
    for (int i = 0; i < limits->max_lanes; i++) {
        add_lane(&draft, (vertex_t){i * unit_m, (i % 3) * unit_m}, i, 12);
        draft.lanes[i].has_intersection = i % 3 > 0;
        draft.lanes[i].is_intersection = i % 3 > 1;
    }
    for (int i = 0; i < limits->max_agents; i++)
        add_agent(&draft, (vertex_t){(i % 4) * 3 * unit_m, (i - 4) * unit_m}, 1 + i,
                  min_int(3, hyper_window_steps(hyper)),
                  i < limits->max_forecasts ? PRIORITY_NORMAL : PRIORITY_CONTEXT_ONLY);
    return draft.frame;
}

trial_scene_t trial_scene_for_weights(const limits_t *serving) {
    limits_t limits = *serving;
    limits.max_agents = min_int(AGENT_TYPES, serving->max_agents);
    limits.max_forecasts = min_int(2, serving->max_forecasts);
    limits.max_lanes = min_int(LANE_MARKS - 5, serving->max_lanes);
    limits.max_map_points = limits.max_lanes * LANE_POINTS;
    return (trial_scene_t){limits, make_for_weights};
}
