/* libtrajd-scene: the daemon's handling of input, without a model or a socket. It lets trajkit see a
 * recording exactly as the model would. python/trajd/data/model_input.py is its only user, and repeats these
 * structures. */
#ifndef TRAJD_OFFLINE_H
#define TRAJD_OFFLINE_H

#include "scene/scene.h"

typedef struct offline_scene offline_scene_t;

typedef struct {
    int64_t step_ns, origin_ns, max_gap_ns;
    int32_t window_steps, max_agents, max_lanes, max_map_points; /* with max_lanes 0, maps are ignored */
    int32_t has_origin, origin_is_provisional, is_live;
} offline_options_t;

typedef struct {
    int64_t step, step_stamp_ns; /* the newest step, counted from the grid's origin, and its time */
    int64_t restarts;            /* how often the tracks have been started afresh */
    uint64_t map_version;
    int32_t states, polygons, vertices, links;
} offline_summary_t;

typedef struct {
    motion_t motion;
    int32_t track, step; /* both from 0; the window's oldest step comes first */
    uint8_t type, is_forecast, is_carried;
    char id[MAX_ID_BYTES + 1];
} offline_state_t;

typedef struct {
    int32_t vertex_count[SIDES], mark[SIDES], type, intersection;
} offline_polygon_t;

typedef struct {
    int32_t source, receiver, type;
} offline_link_t;

typedef enum {
    OFFLINE_ACCEPTED,  /* a frame */
    OFFLINE_REFUSED,   /* a frame; offline_warning has the reason */
    OFFLINE_OTHER,     /* another request */
    OFFLINE_MALFORMED, /* no request */
    OFFLINE_NO_MEMORY,
} offline_outcome_t;

/* NULL if there is no memory. Pages are touched only as they are used. */
offline_scene_t *offline_open(const offline_options_t *options);
void offline_close(offline_scene_t *offline);

/* Takes one packed Request. */
offline_outcome_t offline_take(offline_scene_t *offline, const uint8_t *bytes, size_t size);

/* The last request's warning of this index, or NULL past the last. */
const warning_t *offline_warning(const offline_scene_t *offline, int index);

void offline_summarise(const offline_scene_t *offline, offline_summary_t *summary);

/* These fill arrays of the summary's sizes. Polygons and their vertices are in the order of their ranks. */
void offline_read_window(const offline_scene_t *offline, offline_state_t *states);
void offline_read_map(const offline_scene_t *offline, offline_polygon_t *polygons, vertex_t *vertices,
                      offline_link_t *links);

#endif
