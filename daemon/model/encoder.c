#include "model/encoder.h"

void encoder_layout(encoder_t *encoder, const step_t *step, arena_t *arena) {
    const engine_t *engine = step->engine;
    size_t step_rows = (size_t)engine->limits.max_sessions * engine->limits.max_agents,
           keys = (size_t)key_floats(engine, 2 * engine->shape.inner);
    size_t decoder_keys = 2 * keys * engine->hyper.num_dec_layers;
    for (int i = 0; i < engine->hyper.num_agent_layers; i++) {
        size_t t_steps = (size_t)(i == 0 ? step->first_layer_steps : step->encoded.ring_steps);
        size_t x_rows = hyper_steps_needing(&engine->hyper, i + 1) * step_rows + engine->limits.max_agents;
        encoder->t_keys[i] = ARENA_TAKE(arena, float, t_steps *step_rows *keys);
        encoder->x[i] = ARENA_TAKE(arena, float, x_rows * engine->shape.width);
        encoder->a2a_keys[i] = ARENA_TAKE(arena, float, step_rows *keys);
    }
    encoder->t2m_keys = ARENA_TAKE(arena, float, step->decoded.ring_steps *step_rows *decoder_keys);
    encoder->a2m_keys = ARENA_TAKE(arena, float, step_rows *decoder_keys);
    encoder->rows = ARENA_TAKE(arena, float, (size_t)engine->limits.max_agents * engine->shape.width);
}

/* An a2a layer reads every agent, so all chunks must reach it before any runs it. The encoder therefore runs
 * in phases: phase i starts with a2a layer i - 1, and ends just before a2a layer i. */
typedef struct {
    const encoder_t *encoder;
    const step_t *step;
    int index, first_chunk;
    bool edges_persist; /* they stay in a worker's workspace from phase to phase */
} phase_t;

/* The state of some of a chunk's agents during a phase. */
typedef struct {
    const engine_t *engine;
    const encoder_t *encoder;
    const step_t *step;
    k_worker *worker;
    int first, count;
    chunk_edges_t sets[EDGE_SETS];
    float *x; /* [count][width] */
} encoding_t;

static const int32_t *slots_of(const encoding_t *e, const int32_t *slots) {
    return upload_buffer_on_device(&e->engine->input, slots + e->first);
}

static void attend(const encoding_t *e, const k_attention *layer, chunk_edges_t set, const float *rows,
                   int stride) {
    set.edges.receivers = e->count;
    e->engine->op->attend(e->worker, layer, &set.edges,
                          &(k_keys){.rows = rows, .stride = stride, .embedding = set.embedded}, 1, e->x);
}

/* Projects the rows to keys and values, and writes them to their slots of `table`. */
static void store_keys(const encoding_t *e, const k_matrix *keys, const int32_t *slots, float *table) {
    e->engine->op->project(e->worker, keys, e->x, e->count, slots_of(e, slots), table, keys->out);
}

static void store_t_keys(const encoding_t *e, int layer) {
    store_keys(e, &e->engine->weights->agents[layer].t_keys,
               layer == 0 ? e->step->first_layer_slots : e->step->t_slots, e->encoder->t_keys[layer]);
}

static void store_a2a_keys(const encoding_t *e, int layer) {
    store_keys(e, &e->engine->weights->agents[layer].a2a_keys, e->step->agent_slots,
               e->encoder->a2a_keys[layer]);
}

static void load_x(const encoding_t *e, int layer) {
    e->engine->op->copy_rows(e->worker, e->encoder->x[layer], slots_of(e, e->step->x_slots[layer]), e->count,
                             e->x, NULL);
}

static void find_edges(encoding_t *e, const phase_t *phase, const chunk_t *chunk,
                       const workspace_t *workspace) {
    const step_t *step = phase->step;
    float *cursor = workspace->edges;
    for (int set = 0; set < EDGE_SETS && step->layers > 0; set++) {
        int first_reader = set == FROM_OTHERS, last_reader = step->layers - 1 + first_reader;
        chunk_t readers = chunk_before(chunk, step->encoded.edges,
                                       step->running[phase->edges_persist ? last_reader : phase->index]);
        e->sets[set] = step_locate_edges(step, &step->encoded, &readers, set, workspace, &cursor);
        bool is_read = phase->index >= first_reader && phase->index <= last_reader;
        if (readers.count > 0 && (phase->edges_persist ? phase->index == 0 : is_read))
            step_issue_edges(step, &step->encoded, &readers, set, workspace, e->worker, &e->sets[set]);
    }
    if (phase->index == 0)
        e->sets[FROM_SELF].edges.features.items = upload_buffer_on_device(
            &e->engine->input, step->first_layer_edges + chunk->first_edges.of[FROM_SELF]);
}

static void run_phase(const encoding_t *e, int i) {
    const engine_t *engine = e->engine;
    const encoder_t *encoder = e->encoder;
    const step_t *step = e->step;
    const weights_t *weights = engine->weights;
    int keys = 2 * engine->shape.inner;
    engine->op->batch(e->worker, K_BATCH_RECEIVERS, e->count);
    if (i > 0) {
        load_x(e, i - 1);
        attend(e, &weights->agents[i - 1].a2a, e->sets[FROM_OTHERS], encoder->a2a_keys[i - 1], keys);
    }
    if (i == engine->hyper.num_agent_layers) {
        store_keys(e, &weights->keys[FROM_SELF], step->t2m_slots, encoder->t2m_keys);
        if (step->is_newest)
            store_keys(e, &weights->keys[FROM_OTHERS], step->agent_slots, encoder->a2m_keys);
        return;
    }
    store_t_keys(e, i);
    if (i == step->layers)
        return;
    const float *polygon_keys = map_store_keys(step->map_cache->store) +
                                (2 * engine->hyper.num_dec_layers + i) * key_floats(engine, keys);
    attend(e, &weights->agents[i].t, e->sets[FROM_SELF], encoder->t_keys[i], keys);
    attend(e, &weights->agents[i].pl2a, e->sets[FROM_MAP], polygon_keys, weights->keys[FROM_MAP].out);
    store_a2a_keys(e, i);
    engine->op->copy_rows(e->worker, e->x, NULL, e->count, encoder->x[i], slots_of(e, step->x_slots[i]));
}

/* Agents that no change has reached skip the phase. They only make again the keys that are not kept. */
static void skip_phase(const encoding_t *e, int i) {
    e->engine->op->batch(e->worker, K_BATCH_RECEIVERS, e->count);
    if (i == 0)
        store_t_keys(e, 0);
    if (i < e->step->layers && e->step->running[i + 1] > 0) {
        load_x(e, i);
        store_a2a_keys(e, i);
    }
}

static void encode_chunk(void *context, int task, k_worker *worker, int worker_index) {
    const phase_t *phase = context;
    const step_t *step = phase->step;
    const engine_t *engine = step->engine;
    const chunk_t *chunk = &step->encoded.chunks[phase->first_chunk + task];
    int running = chunk_before(chunk, step->encoded.edges, step->running[phase->index]).count;
    encoding_t e = {engine,
                    phase->encoder,
                    step,
                    worker,
                    chunk->first,
                    running,
                    .x = phase->encoder->rows + (size_t)chunk->first * engine->shape.width};
    engine->op->mark(worker, K_STAGE_ENCODE);
    engine->op->batch(worker, K_BATCH_EDGES, chunk->count);
    find_edges(&e, phase, chunk, &engine->workspaces[worker_index]);
    if (phase->index == 0)
        engine->op->embed(worker, &engine->weights->embeddings[EMBED_AGENT],
                          (k_features){upload_buffer_on_device(&engine->input, step->motions + chunk->first),
                                       chunk->count, NULL},
                          false, e.x);
    if (e.count > 0)
        run_phase(&e, phase->index);
    e.first += running;
    e.count = chunk->count - running;
    e.x += running * engine->shape.width;
    if (e.count > 0)
        skip_phase(&e, phase->index);
}

void encoder_issue(const encoder_t *encoder, const step_t *step) {
    const engine_t *engine = step->engine;
    bool edges_persist = step->encoded.chunk_count <= engine->traits.workers;
    for (int i = 0; i <= step->layers; i++)
        engine->backend->run(engine->backend, step->encoded.chunk_count, encode_chunk,
                             &(phase_t){encoder, step, i, 0, edges_persist});
}

void encoder_issue_part(const encoder_t *encoder, const step_t *step, int phase, int first_chunk,
                        int chunk_count) {
    k_backend *backend = step->engine->backend;
    backend->run(backend, chunk_count, encode_chunk, &(phase_t){encoder, step, phase, first_chunk, false});
}
