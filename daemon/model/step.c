#include "model/step.h"

#include <limits.h>
#include <string.h>

#include "base/numbers.h"
#include "base/sort.h"

typedef struct ranked_state {
    const tracks_t *tracks;
    const track_state_t *ego, *state;
} ranked_state_t;

static void receivers_layout(receivers_t *receivers, int capacity, arena_t *arena) {
    receivers->states = ARENA_TAKE(arena, const track_state_t *, capacity);
    receivers->edges = ARENA_TAKE(arena, edge_counts_t, capacity);
    receivers->chunks = ARENA_TAKE(arena, chunk_t, capacity);
}

void step_layout(step_t *step, engine_t *engine, map_cache_t *map_cache, arena_t *arena) {
    const hyper_t *hyper = &engine->hyper;
    int width = engine->shape.width,
        per_edge = width + hyper->num_dec_layers * key_floats(engine, 2 * engine->shape.inner);
    *step = (step_t){.engine = engine, .map_cache = map_cache};
    /* The first layer's keys cost little to make again, so they are kept only for a revision of the last few
     * steps. */
    step->first_layer_steps = min_int(hyper->time_span * 3 / 2 + 1, hyper_steps_needing(hyper, 0));
    /* The receiver costs, 50 and 400, are those of the standard model on a CPU. They only affect how evenly
     * the workers are loaded. */
    step->encoded = (receivers_t){.first_embedding = EMBED_T,
                                  .radius_m = {0, hyper->pl2a_radius, hyper->a2a_radius},
                                  .min_age = 1,
                                  .max_age = hyper->time_span,
                                  .ring_steps = hyper_steps_needing(hyper, 1),
                                  .rule = {engine->capacity.rows, {width, width, width}, 50, 0}};
    step->wanted = (receivers_t){.first_embedding = EMBED_T2M,
                                 .radius_m = {0, hyper->pl2m_radius, hyper->a2m_radius},
                                 .min_age = 0,
                                 .max_age = hyper->num_t2m_steps - 1,
                                 .ring_steps = hyper->num_t2m_steps,
                                 .rule = {engine->capacity.agents, {per_edge, per_edge, per_edge}, 400, 0}};
    receivers_layout(&step->encoded, engine->limits.max_agents, arena);
    receivers_layout(&step->wanted, engine->limits.max_forecasts, arena);
    step->decoded = step->wanted;
    step->agents = ARENA_TAKE(arena, k_node, engine->limits.max_agents);
    step->polygons = ARENA_TAKE(arena, k_node, engine->limits.max_resident_polygons);
    step->hits = ARENA_TAKE(arena, grid_hit_t, engine->limits.max_agents);
    step->ranking = ARENA_TAKE(arena, ranked_state_t, engine->limits.max_agents);
}

static int max_temporal_edges(const receivers_t *receivers) {
    return receivers->max_age - receivers->min_age + 1;
}

static size_t receivers_upload_buffer_bytes(const receivers_t *receivers, size_t rows) {
    return upload_buffer_bytes(rows, sizeof(k_node)) +
           upload_buffer_bytes(rows * max_temporal_edges(receivers), sizeof(k_feature)) +
           upload_buffer_bytes(rows, sizeof(k_span));
}

size_t step_upload_buffer_bytes(const step_t *step) {
    const limits_t *limits = &step->engine->limits;
    size_t agents = (size_t)limits->max_agents;
    return receivers_upload_buffer_bytes(&step->encoded, agents) +
           receivers_upload_buffer_bytes(&step->decoded, (size_t)limits->max_forecasts) +
           upload_buffer_bytes(EDGE_SETS, sizeof(int32_t)) + upload_buffer_bytes(agents, sizeof(k_node)) +
           upload_buffer_bytes((size_t)limits->max_resident_polygons, sizeof(k_node)) +
           upload_buffer_bytes(agents, sizeof(k_feature)) +
           upload_buffer_bytes(agents * max_temporal_edges(&step->encoded), sizeof(k_feature)) +
           (4 + step->engine->hyper.num_agent_layers) * upload_buffer_bytes(agents, sizeof(int32_t));
}

/* ---- Where a state's rows are ---- */

static const track_step_t *states_at(const step_t *step, int64_t index) {
    return step_ring_at(&step->scene->tracks.steps, index);
}

/* Returns a state's row in a table that has a ring buffer of `ring_steps` steps for each scene. */
static int32_t slot_of(const step_t *step, int ring_steps, int64_t index, const track_state_t *state) {
    int ring_row = step->scene->index * ring_steps + (int)modulo(index, ring_steps);
    return ring_row * step->engine->limits.max_agents + (int)(state - states_at(step, index)->states);
}

/* A step's states are ordered by id, so a state's index serves as its rank. */
static k_node node_of(const step_t *step, const track_state_t *state) {
    return (k_node){state->motion.x, state->motion.y, state->motion.heading,
                    slot_of(step, 1, step->index, state),
                    (int32_t)(state - states_at(step, step->index)->states)};
}

/* Counts the edges from the agent's own valid states. It writes them to `edges`, and again with the first
 * layer's slots to `first_layer_edges`, unless those are NULL. */
static int temporal_edges(const step_t *step, const receivers_t *receivers, const track_state_t *state,
                          k_feature *edges, k_feature *first_layer_edges) {
    geometry_view_t view = edges ? geometry_view_from(state->motion.x, state->motion.y, state->motion.heading)
                                 : (geometry_view_t){0};
    int count = 0;
    for (int64_t at = step->index; state && step->index - at <= receivers->max_age;
         state = step_ring_previous(&step->scene->tracks.steps, state, &at)) {
        if (!tracks_is_valid(&step->scene->tracks, state) || step->index - at < receivers->min_age)
            continue;
        if (edges) {
            k_node source = {state->motion.x, state->motion.y, state->motion.heading,
                             slot_of(step, receivers->ring_steps, at, state), 0};
            edges[count] = geometry_relate(&view, &source);
            edges[count].value[3] = (float)(at - step->index);
        }
        if (first_layer_edges)
            first_layer_edges[count].source = slot_of(step, step->first_layer_steps, at, state);
        count++;
    }
    return count;
}

/* ---- Choosing the agents ---- */

static void select_valid(step_t *step) {
    const track_step_t *present = states_at(step, step->index);
    receivers_t *receivers = &step->encoded;
    for (const track_state_t *state = present->states; state < present->states + present->count; state++)
        if (tracks_is_valid(&step->scene->tracks, state))
            step->agents[receivers->count++] = node_of(step, state);
    grid_sort(step->agents, receivers->count);
    for (int i = 0; i < receivers->count; i++)
        receivers->states[i] = &present->states[step->agents[i].rank];
}

/* Orders the agents by the first phase that they need, so that each phase runs the first so many. */
static void order_by_phase(step_t *step, const uint8_t *first_phases) {
    const track_step_t *present = states_at(step, step->index);
    int placed = 0;
    for (int phase = 0; phase <= step->layers + 1; phase++) {
        for (const k_node *agent = step->agents; agent < step->agents + step->encoded.count; agent++)
            if (min_int(first_phases[agent->rank], step->layers + 1) == phase)
                step->encoded.states[placed++] = &present->states[agent->rank];
        if (phase <= step->layers)
            step->running[phase] = placed;
    }
}

static int priority_order(const void *left, const void *right) {
    const ranked_state_t *a = left, *b = right;
    return tracks_rank(a->tracks, a->ego, a->state, b->state);
}

static int id_order(const void *left, const void *right) {
    return ORDER(((const ranked_state_t *)left)->state, ((const ranked_state_t *)right)->state);
}

static void select_forecasts(step_t *step, bool by_rank, warnings_t *warnings) {
    const tracks_t *tracks = &step->scene->tracks;
    const track_step_t *present = states_at(step, step->index);
    const track_state_t *ego = track_step_find(present, tracks->ego_id);
    int count = 0, max_forecasts = step->engine->limits.max_forecasts;
    for (const track_state_t *state = present->states; state < present->states + present->count; state++)
        if (state->priority != PRIORITY_CONTEXT_ONLY)
            step->ranking[count++] = (ranked_state_t){tracks, ego, state};
    if (count > max_forecasts || by_rank)
        sort(step->ranking, count, sizeof *step->ranking, priority_order);
    if (count > max_forecasts && !by_rank) {
        for (const ranked_state_t *left_out = step->ranking + max_forecasts;
             warnings && left_out < step->ranking + count; left_out++)
            warnings_add(warnings, WARNING_TOO_MANY_FORECASTS, left_out->state->id,
                         strlen(left_out->state->id),
                         "The agent is not forecast: %d agents ask to be, and max_forecasts is %d.", count,
                         max_forecasts);
        sort(step->ranking, count = max_forecasts, sizeof *step->ranking, id_order);
    }
    for (int i = 0; i < min_int(count, max_forecasts); i++)
        step->wanted.states[step->wanted.count++] = step->ranking[i].state;
}

int step_running(const step_t *step, int phase) {
    return step->encodes ? min_int(step->running[phase], step->encoded.count) : 0;
}

static bool find_polygons(step_t *step, receivers_t *receivers, int with_own_and_map, int with_others) {
    receivers->with_edges[FROM_SELF] = receivers->with_edges[FROM_MAP] = with_own_and_map;
    receivers->with_edges[FROM_OTHERS] = with_others;
    for (int i = 0; i < receivers->count; i++) {
        k_node node = node_of(step, receivers->states[i]);
        int count = i < with_own_and_map
                        ? map_cache_add_agent(step->map_cache, &node, receivers->radius_m[FROM_MAP])
                        : 0;
        if (count < 0)
            return false;
        receivers->edges[i] = (edge_counts_t){{[FROM_MAP] = count}};
    }
    return true;
}

static bool select_polygons(step_t *step, pacer_t *pacer) {
    int layers = step->layers;
    map_cache_begin_step(step->map_cache, step->scene, pacer);
    if (!find_polygons(step, &step->encoded, layers > 0 ? step_running(step, layers - 1) : 0,
                       layers > 0 ? step_running(step, layers) : 0) ||
        !find_polygons(step, &step->wanted, step->wanted.count, step->wanted.count))
        return false;
    step->polygon_count = map_cache_select(step->map_cache, &step->polygons_in_reach);
    step_choose_decoded(step, 0, step->wanted.count);
    return true;
}

/* Begins a selection with no agents, in which all that are added run every phase. */
static void begin_selection(step_t *step, int age, bool encodes) {
    step->layers = hyper_layers_needed(&step->engine->hyper, age);
    step->encodes = encodes;
    step->is_newest = age == 0;
    step->encoded.count = step->wanted.count = step->polygon_count = 0;
    step->encoded.rule.max_cost = 0;
    for (int phase = 0; phase <= step->layers; phase++)
        step->running[phase] = INT_MAX;
}

bool step_select(step_t *step, const scene_t *scene, bool encodes, pacer_t *pacer, warnings_t *warnings) {
    step->scene = scene;
    step->index = scene->tracks.steps.last;
    begin_selection(step, 0, encodes);
    select_valid(step);
    select_forecasts(step, pacer->pace && pacer->pace->has_deadline, warnings);
    return select_polygons(step, pacer);
}

bool step_select_old(step_t *step, const scene_t *scene, int64_t index, const uint8_t *first_phases,
                     pacer_t *pacer) {
    step->scene = scene;
    step->index = index;
    begin_selection(step, (int)(scene->tracks.steps.last - index), true);
    select_valid(step);
    if (first_phases)
        order_by_phase(step, first_phases);
    if (!first_phases || step->layers == 0 || step->running[step->layers] == 0) {
        step->layers = 0;
        step->running[0] = INT_MAX;
    }
    return select_polygons(step, pacer);
}

void step_choose_decoded(step_t *step, int first, int count) {
    step->decoded = step->wanted;
    step->decoded.states += first;
    step->decoded.edges += first;
    step->decoded.count = count;
}

void step_select_empty(step_t *step) {
    begin_selection(step, 0, true);
    step_choose_decoded(step, 0, 0);
}

/* The most edges that an agent can get from the others. Among a few agents that is all of them, which needs
 * no search. In a crowd it would be far too many to size the chunks and to predict their cost. */
static int most_neighbours(const step_t *step, const receivers_t *receivers, const track_state_t *state) {
    enum { FEW_AGENTS = 32 };
    if (step->encoded.count <= FEW_AGENTS)
        return step->encoded.count - (tracks_is_valid(&step->scene->tracks, state) ? 1 : 0);
    k_node node = node_of(step, state);
    return grid_within(step->agents, step->encoded.count, node.x, node.y, receivers->radius_m[FROM_OTHERS],
                       node.rank, step->hits);
}

static bool count_agent_edges(const step_t *step, const receivers_t *receivers, pacer_t *pacer) {
    for (int i = 0; i < receivers->with_edges[FROM_OTHERS]; i++) {
        int *count = receivers->edges[i].of, others = most_neighbours(step, receivers, receivers->states[i]);
        if (i < receivers->with_edges[FROM_SELF])
            count[FROM_SELF] = temporal_edges(step, receivers, receivers->states[i], NULL, NULL);
        count[FROM_OTHERS] = min_int(others, step->engine->limits.max_neighbours);
        if (!pacer_after(pacer, 500 + 4 * others))
            return false;
    }
    return true;
}

bool step_count_edges(step_t *step, pacer_t *pacer) {
    return count_agent_edges(step, &step->encoded, pacer) && count_agent_edges(step, &step->wanted, pacer);
}

/* ---- Packing ---- */

static int cap_of(const step_t *step, edge_set_t set) {
    return engine_edge_cap(step->engine, set == FROM_MAP ? step->size.polygons : step->size.agents);
}

static void pack_receivers(step_t *step, receivers_t *receivers, int rows) {
    edge_counts_t caps = {{max_temporal_edges(receivers), cap_of(step, FROM_MAP), cap_of(step, FROM_OTHERS)}};
    size_t temporal_total = 0;
    for (int i = 0; i < rows; i++) {
        for (int set = 0; set < EDGE_SETS; set++)
            receivers->edges[i].of[set] =
                step->size.is_bucket ? caps.of[set] : min_int(receivers->edges[i].of[set], caps.of[set]);
        temporal_total += (size_t)receivers->edges[i].of[FROM_SELF];
    }
    receivers->rows = rows;
    receivers->chunk_count =
        chunks_split(step->engine, &receivers->rule, receivers->edges, rows, receivers->chunks);
    receivers->nodes = UPLOAD_BUFFER_TAKE(&step->engine->input, k_node, rows);
    receivers->temporal_edges = UPLOAD_BUFFER_TAKE(&step->engine->input, k_feature, temporal_total);
    receivers->temporal_spans = UPLOAD_BUFFER_TAKE(&step->engine->input, k_span, rows);
    bool is_encoder = receivers == &step->encoded;
    if (is_encoder)
        step->first_layer_edges = UPLOAD_BUFFER_TAKE(&step->engine->input, k_feature, temporal_total);

    for (const chunk_t *chunk = receivers->chunks; chunk < receivers->chunks + receivers->chunk_count;
         chunk++)
        for (int i = chunk->first, first = 0; i < chunk->first + chunk->count;
             first += receivers->edges[i++].of[FROM_SELF]) {
            receivers->nodes[i] =
                i < receivers->count ? node_of(step, receivers->states[i]) : (k_node){.slot = -1, .rank = -1};
            int at = chunk->first_edges.of[FROM_SELF] + first;
            if (i < receivers->count && receivers->edges[i].of[FROM_SELF] > 0)
                receivers->temporal_spans[i] =
                    (k_span){first, temporal_edges(step, receivers, receivers->states[i],
                                                   receivers->temporal_edges + at,
                                                   is_encoder ? step->first_layer_edges + at : NULL)};
        }
}

static k_feature motion_of(const step_t *step, const track_state_t *state) {
    const motion_t *motion = &state->motion;
    vertex_t displacement = tracks_displacement(&step->scene->tracks, state, step->index);
    geometry_view_t view = geometry_view_from(motion->x, motion->y, motion->heading);
    /* "Unknown" is the first agent type in the protocol, and the last in the checkpoint. */
    k_feature feature = {.category = (state->type + AGENT_TYPES - 1) % AGENT_TYPES};
    geometry_polar(&view, displacement.x, displacement.y, feature.value);
    geometry_polar_velocity(&view, motion->velocity_x, motion->velocity_y, feature.value + 2);
    return feature;
}

/* The encoded agents' rows in a table with a ring buffer of that length. Rows of padding get -1. */
static int32_t *pack_slots(const step_t *step, int ring_steps, int rows) {
    int32_t *slots = UPLOAD_BUFFER_TAKE(&step->engine->input, int32_t, rows);
    for (int i = 0; i < rows; i++)
        slots[i] =
            i < step->encoded.count ? slot_of(step, ring_steps, step->index, step->encoded.states[i]) : -1;
    return slots;
}

static void pack_motions(step_t *step, int rows) {
    const engine_t *engine = step->engine;
    step->motions = UPLOAD_BUFFER_TAKE(&step->engine->input, k_feature, rows);
    for (int i = 0; i < min_int(rows, step->encoded.count); i++)
        step->motions[i] = motion_of(step, step->encoded.states[i]);
    step->first_layer_slots = pack_slots(step, step->first_layer_steps, rows);
    step->t_slots = pack_slots(step, step->encoded.ring_steps, rows);
    step->t2m_slots = pack_slots(step, step->decoded.ring_steps, rows);
    step->agent_slots = pack_slots(step, 1, rows);
    for (int layer = 0; layer < step->layers; layer++) {
        int ring_steps = hyper_steps_needing(&engine->hyper, layer + 1);
        step->x_slots[layer] = pack_slots(step, ring_steps, rows);
        /* copy_rows skips no row, so padding goes to the spare ones after the last scene's. */
        for (int i = step->encoded.count; i < rows; i++)
            step->x_slots[layer][i] =
                engine->limits.max_sessions * ring_steps * engine->limits.max_agents + i;
    }
}

static const k_node *pack_sources(upload_buffer_t *input, const k_node *sources, int count, int rows) {
    return memcpy(UPLOAD_BUFFER_TAKE(input, k_node, rows), sources, (size_t)count * sizeof *sources);
}

void step_pack(step_t *step, step_size_t size) {
    upload_buffer_t *input = &step->engine->input;
    step->size = size;
    int32_t *counts = UPLOAD_BUFFER_TAKE(input, int32_t, EDGE_SETS);
    counts[FROM_MAP] = step->polygon_count;
    counts[FROM_OTHERS] = step->encoded.count;
    step->source_counts = counts;
    step->sources[FROM_MAP] = pack_sources(input, step->polygons, step->polygon_count, size.polygons);
    step->sources[FROM_OTHERS] = pack_sources(input, step->agents, step->encoded.count, size.agents);
    pack_motions(step, step->encodes ? size.agents : 0);
    pack_receivers(step, &step->encoded, step->encodes ? size.agents : 0);
    pack_receivers(step, &step->decoded, size.forecasts);
}

/* ---- A chunk's edges, in the back end ---- */

chunk_edges_t step_locate_edges(const step_t *step, const receivers_t *receivers, const chunk_t *chunk,
                                edge_set_t set, const workspace_t *workspace, float **cursor) {
    const upload_buffer_t *input = &step->engine->input;
    int capacity = chunk->edges.of[set];
    chunk_edges_t located = {{{workspace->found[set].features, capacity, workspace->found[set].count},
                              workspace->found[set].spans,
                              chunk->count},
                             take_rows(cursor, capacity, step->engine->shape.width)};
    if (set == FROM_SELF) {
        located.edges.features.items =
            upload_buffer_on_device(input, receivers->temporal_edges + chunk->first_edges.of[set]);
        located.edges.spans = upload_buffer_on_device(input, receivers->temporal_spans + chunk->first);
    }
    return located;
}

void step_issue_edges(const step_t *step, const receivers_t *receivers, const chunk_t *chunk, edge_set_t set,
                      const workspace_t *workspace, k_worker *worker, const chunk_edges_t *located) {
    const engine_t *engine = step->engine;
    if (set != FROM_SELF)
        engine->op->search(
            worker,
            &(k_search){.receivers = upload_buffer_on_device(&engine->input, receivers->nodes + chunk->first),
                        .receiver_count = chunk->count,
                        .sources = upload_buffer_on_device(&engine->input, step->sources[set]),
                        .source_count = upload_buffer_on_device(&engine->input, step->source_counts + set),
                        .radius_m = receivers->radius_m[set],
                        .cap = cap_of(step, set),
                        .skip_self = set == FROM_OTHERS,
                        .features = workspace->found[set].features,
                        .count = workspace->found[set].count,
                        .spans = workspace->found[set].spans,
                        .is_tight = !engine->traits.replays});
    engine->op->embed(worker, &engine->weights->embeddings[receivers->first_embedding + set],
                      located->edges.features, true, located->embedded);
}
