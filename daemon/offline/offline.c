#include "offline/offline.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "base/numbers.h"
#include "wire/request.h"

enum { FIRST_POOL_BYTES = 1 << 20 };

struct offline_scene {
    scene_t scene;
    warnings_t warnings;
    pool_t pool;
    arena_t arena;
    bool reads_maps;
    int64_t restarts;
};

static void offline_layout(offline_scene_t *offline, const offline_options_t *options, arena_t *arena) {
    limits_t limits = {.max_agents = options->max_agents,
                       .max_lanes = max_int(options->max_lanes, 1),
                       .max_map_points = options->max_map_points};
    scene_layout(&offline->scene, 0, &limits, options->step_ns, options->window_steps, arena);
    warnings_layout(&offline->warnings, &limits, arena);
}

offline_scene_t *offline_open(const offline_options_t *options) {
    offline_scene_t *offline = calloc(1, sizeof *offline);
    if (!offline)
        return NULL;
    arena_t plan = {0};
    offline_layout(offline, options, &plan);
    void *memory = mmap(NULL, plan.used, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) {
        free(offline);
        return NULL;
    }
    madvise(memory, plan.used, MADV_NOHUGEPAGE); /* most of each buffer is never used */
    offline->arena = arena_over(memory, plan.used);
    offline_layout(offline, options, &offline->arena);
    offline->reads_maps = options->max_lanes > 0;
    scene_open(&offline->scene, &(scene_options_t){.has_origin = options->has_origin,
                                                   .origin_is_provisional = options->origin_is_provisional,
                                                   .origin_ns = options->origin_ns,
                                                   .max_gap_ns = options->max_gap_ns,
                                                   .is_live = options->is_live});
    return offline;
}

void offline_close(offline_scene_t *offline) {
    arena_unmap(&offline->arena);
    free(offline->pool.base);
    free(offline);
}

static bool grow_pool(pool_t *pool) {
    size_t capacity = pool->capacity ? 2 * pool->capacity : FIRST_POOL_BYTES;
    free(pool->base);
    char *base = malloc(capacity);
    *pool = (pool_t){.base = base, .capacity = base ? capacity : 0};
    return base != NULL;
}

static offline_outcome_t take_frame(offline_scene_t *offline, frame_t *frame) {
    scene_t *scene = &offline->scene;
    if (!offline->reads_maps)
        frame->map = NULL;
    if (!scene_check(scene, frame, &offline->warnings))
        return OFFLINE_REFUSED;
    offline->restarts += !scene->has_frame || frame->stamp_ns < scene->tracks.newest_ns;
    scene_apply(scene, frame, &offline->warnings);
    return OFFLINE_ACCEPTED;
}

offline_outcome_t offline_take(offline_scene_t *offline, const uint8_t *bytes, size_t size) {
    request_t request;
    rejection_t rejection;
    warnings_clear(&offline->warnings);
    while (!request_unpack(&request, (inbox_message_t){.bytes = bytes, .size = size}, &offline->pool,
                           &rejection)) {
        if (!offline->pool.ran_out)
            return OFFLINE_MALFORMED;
        if (!grow_pool(&offline->pool))
            return OFFLINE_NO_MEMORY;
    }
    if (request.kind == TRAJD__V1__REQUEST__BODY_RESET)
        scene_reset(&offline->scene);
    return request.kind == TRAJD__V1__REQUEST__BODY_FRAME ? take_frame(offline, &request.frame)
                                                          : OFFLINE_OTHER;
}

const warning_t *offline_warning(const offline_scene_t *offline, int index) {
    return index < offline->warnings.count ? &offline->warnings.items[index] : NULL;
}

void offline_summarise(const offline_scene_t *offline, offline_summary_t *summary) {
    const tracks_t *tracks = &offline->scene.tracks;
    const map_t *map = offline->scene.map;
    *summary = (offline_summary_t){.step = tracks->steps.last,
                                   .step_stamp_ns = tracks_newest_step_ns(tracks),
                                   .restarts = offline->restarts,
                                   .map_version = map->version,
                                   .polygons = map->polygon_count,
                                   .vertices = map->vertex_count};
    for (int i = 0; i < tracks->steps.length && offline->scene.has_frame; i++)
        summary->states += tracks->steps.ring[i].count;
    for (int i = 0; i < map->polygon_count; i++)
        summary->links += map->polygons[i].links.count;
}

/* The track of the state before this one, or -1. `step_start` is where this state's step begins in the
 * output. */
static int32_t earlier_track(const step_ring_t *ring, const track_state_t *state, int64_t step,
                             const offline_state_t *step_start) {
    int64_t earlier = step;
    if (!step_ring_previous(ring, state, &earlier))
        return -1;
    for (; earlier < step; earlier++)
        step_start -= step_ring_at(ring, earlier)->count;
    return step_start[state->previous].track;
}

void offline_read_window(const offline_scene_t *offline, offline_state_t *states) {
    const step_ring_t *ring = &offline->scene.tracks.steps;
    int32_t tracks = 0;
    for (int64_t step = step_ring_first(ring); step <= ring->last && offline->scene.has_frame; step++) {
        const track_step_t *present = step_ring_at(ring, step);
        for (int i = 0; i < present->count; i++) {
            const track_state_t *state = &present->states[i];
            int32_t track = earlier_track(ring, state, step, states);
            states[i] = (offline_state_t){.motion = state->motion,
                                          .track = track < 0 ? tracks++ : track,
                                          .step = (int32_t)(step - step_ring_first(ring)),
                                          .type = state->type,
                                          .is_forecast = state->priority != PRIORITY_CONTEXT_ONLY,
                                          .is_carried = state->is_carried};
            memcpy(states[i].id, state->id, sizeof state->id);
        }
        states += present->count;
    }
}

void offline_read_map(const offline_scene_t *offline, offline_polygon_t *polygons, vertex_t *vertices,
                      offline_link_t *links) {
    const map_t *map = offline->scene.map;
    memcpy(vertices, map->vertices, (size_t)map->vertex_count * sizeof *vertices);
    for (int i = 0; i < map->polygon_count; i++) {
        const polygon_t *polygon = &map->polygons[i];
        offline_polygon_t *out = &polygons[map->nodes[i].rank];
        *out = (offline_polygon_t){.type = polygon->kind.type, .intersection = polygon->kind.intersection};
        for (int side = 0; side < SIDES; side++) {
            out->vertex_count[side] = polygon->kind.vertex_count[side];
            out->mark[side] = polygon->kind.mark[side];
        }
        for (int k = 0; k < polygon->links.count; k++) {
            polygon_link_t link = map->links[polygon->links.first + k];
            *links++ = (offline_link_t){map->nodes[link.polygon].rank, map->nodes[i].rank, link.type};
        }
    }
}
