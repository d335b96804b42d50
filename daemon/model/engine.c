#include "model/engine.h"

#include "base/numbers.h"

/* Two workers can then encode the default max_agents in one chunk each, and embed their edges only once. */
enum { MIN_CHUNK_ROWS = 128 };

static size_t larger(size_t a, size_t b) {
    return a > b ? a : b;
}

int engine_edge_cap(const engine_t *engine, int sources) {
    return max_int(1, min_int(engine->limits.max_neighbours, sources));
}

/* Returns a workspace's size in floats. It fits a usual chunk of the decoder. In every part of the network it
 * also fits one receiver that has the most edges possible. */
static size_t plan_workspace(const engine_t *engine) {
    const hyper_t *hyper = &engine->hyper;
    size_t width = (size_t)engine->shape.width, keys = (size_t)key_floats(engine, 2 * engine->shape.inner);
    size_t searched = (size_t)engine_edge_cap(engine, engine->limits.max_resident_polygons) +
                      engine_edge_cap(engine, engine->limits.max_agents);
    size_t max_edges = hyper->num_t2m_steps + searched, usual = (size_t)engine->traits.edges_per_agent;
    size_t chunk_edges =
        larger(max_edges, engine->capacity.agents * (usual > 0 && usual < max_edges ? usual : max_edges));

    size_t decoder = chunk_edges * (width + hyper->num_dec_layers * keys),
           encoder = (hyper->time_span + searched) * width;
    size_t map_encoder = MAP_MAX_POLYGON_POINTS * (2 * width + keys) +
                         (engine_edge_cap(engine, engine->limits.max_lanes) + MAP_MAX_LINKS) * width;
    return larger(larger(decoder, encoder), map_encoder);
}

void engine_plan(engine_t *engine, const limits_t *limits, const k_options *options) {
    engine->shape = hyper_shape(&engine->hyper);
    engine->limits = *limits;
    engine->traits = k_traits_of(options);
    k_capacity *capacity = &engine->capacity;
    capacity->agents = min_int(limits->decode_chunk, limits->max_forecasts);
    capacity->rows = max_int(capacity->agents * engine->shape.modes, MIN_CHUNK_ROWS);
    capacity->sources = max_int(limits->max_agents, limits->max_resident_polygons);
    capacity->fan_in = max_int(
        max_int(MAP_MAX_POLYGON_POINTS, max_int(engine->hyper.time_span, engine->hyper.num_t2m_steps)),
        engine_edge_cap(engine, max_int(limits->max_lanes, limits->max_agents)) + MAP_MAX_LINKS);
    engine->workspace_floats = plan_workspace(engine);
    size_t features = larger(engine->workspace_floats / (size_t)engine->shape.width, (size_t)capacity->rows);
    capacity->features = features < INT32_MAX ? (int)features : INT32_MAX;
}

void engine_layout(engine_t *engine, size_t upload_bytes, model_arenas_t arenas) {
    int receivers = min_int(engine->capacity.rows, engine->limits.max_agents);
    engine->workspaces = ARENA_TAKE(arenas.host, workspace_t, engine->traits.workers);
    for (int i = 0; i < engine->traits.workers; i++) {
        workspace_t workspace = {
            .x = ARENA_TAKE(arenas.backend, float, engine->capacity.rows * engine->shape.width)};
        workspace.edges = ARENA_TAKE(arenas.backend, float, engine->workspace_floats);
        for (int set = FROM_MAP; set < EDGE_SETS; set++) {
            int cap = engine_edge_cap(engine, set == FROM_MAP ? engine->limits.max_resident_polygons
                                                              : engine->limits.max_agents);
            /* Only a recording pads a chunk. Otherwise it has no more edges than its workspace holds. */
            size_t found = (size_t)receivers * cap;
            if (!engine->traits.replays && found > (size_t)engine->capacity.features)
                found = (size_t)engine->capacity.features;
            workspace.found[set].features = ARENA_TAKE(arenas.backend, k_feature, found);
            workspace.found[set].spans = ARENA_TAKE(arenas.backend, k_span, receivers);
            workspace.found[set].count = ARENA_TAKE(arenas.backend, int32_t, 1);
        }
        if (engine->workspaces)
            engine->workspaces[i] = workspace;
    }
    engine->input = (upload_buffer_t){.capacity = upload_bytes};
    engine->input.staged = ARENA_TAKE(arenas.staging, char, upload_bytes);
    engine->input.device =
        engine->traits.is_host ? engine->input.staged : ARENA_TAKE(arenas.backend, char, upload_bytes);
}

bool engine_finish(engine_t *engine) {
    engine->input.used = 0;
    engine->failed =
        engine->failed || !engine->backend->finish(engine->backend, engine->stage_ns, &engine->why);
    return !engine->failed;
}

void engine_upload(engine_t *engine) {
    engine->backend->upload(engine->backend, engine->input.device, engine->input.staged, engine->input.used);
}
