#include "model/encoder.h"

void encoder_layout(encoder_t *encoder, const step_t *step, arena_t *arena) {
    const engine_t *engine = step->engine;
    size_t step_rows = (size_t)engine->limits.max_sessions * engine->limits.max_agents,
           keys = (size_t)key_floats(engine, 2 * engine->shape.inner);
    size_t decoder_keys = 2 * keys * engine->hyper.num_dec_layers;
    for (int i = 0; i < engine->hyper.num_agent_layers; i++) {
        encoder->t_keys[i] = ARENA_TAKE(arena, float, step->encoded.ring_steps *step_rows *keys);
        encoder->a2a_keys[i] = ARENA_TAKE(arena, float, step_rows *keys);
    }
    encoder->t2m_keys = ARENA_TAKE(arena, float, step->decoded.ring_steps *step_rows *decoder_keys);
    encoder->a2m_keys = ARENA_TAKE(arena, float, step_rows *decoder_keys);
    encoder->x = ARENA_TAKE(arena, float, (size_t)engine->limits.max_agents * engine->shape.width);
    encoder->parts_x = ARENA_TAKE(arena, float, step_rows * engine->shape.width);
}

/* An a2a layer reads every agent, so all chunks must reach it before any runs it. The encoder therefore runs
 * in phases: phase i starts with a2a layer i - 1, and ends just before a2a layer i. */
typedef struct {
    const encoder_t *encoder;
    const step_t *step;
    int index, first_chunk;
    float *x;
    bool edges_persist; /* they stay in a worker's workspace from phase to phase */
} phase_t;

/* The state of one chunk during a phase. */
typedef struct {
    const engine_t *engine;
    k_worker *worker;
    const chunk_t *chunk;
    chunk_edges_t sets[EDGE_SETS];
    float *x;
} encoding_t;

static void attend(const encoding_t *e, const k_attention *layer, edge_set_t set, const float *rows,
                   int stride) {
    k_keys keys = {.rows = rows, .stride = stride, .embedding = e->sets[set].embedded};
    e->engine->op->attend(e->worker, layer, &e->sets[set].edges, &keys, 1, e->x);
}

/* Projects the chunk's rows to keys and values, and writes them to their slots of `table`. */
static void store_keys(const encoding_t *e, const k_matrix *keys, const int32_t *slots, float *table) {
    e->engine->op->project(e->worker, keys, e->x, e->chunk->count,
                           upload_buffer_on_device(&e->engine->input, slots + e->chunk->first), table,
                           keys->out);
}

static void find_edges(encoding_t *e, const phase_t *phase, const workspace_t *workspace) {
    const step_t *step = phase->step;
    float *cursor = workspace->edges;
    for (int set = 0; set < EDGE_SETS; set++) {
        e->sets[set] = step_locate_edges(step, &step->encoded, e->chunk, set, workspace, &cursor);
        bool is_read = set == FROM_OTHERS ? phase->index > 0 : phase->index < step->layers;
        if (phase->edges_persist ? phase->index == 0 && step->layers > 0 : is_read)
            step_issue_edges(step, &step->encoded, e->chunk, set, workspace, e->worker, &e->sets[set]);
    }
}

static void encode_chunk(void *context, int task, k_worker *worker, int worker_index) {
    const phase_t *phase = context;
    const step_t *step = phase->step;
    const encoder_t *encoder = phase->encoder;
    const engine_t *engine = step->engine;
    const weights_t *weights = engine->weights;
    const chunk_t *chunk = &step->encoded.chunks[phase->first_chunk + task];
    encoding_t e = {.engine = engine,
                    .worker = worker,
                    .chunk = chunk,
                    .x = phase->x + (size_t)chunk->first * engine->shape.width};
    int i = phase->index, keys = 2 * engine->shape.inner;
    engine->op->mark(worker, K_STAGE_ENCODE);
    engine->op->batch(worker, K_BATCH_EDGES, chunk->count);
    find_edges(&e, phase, &engine->workspaces[worker_index]);
    if (i == 0)
        engine->op->embed(worker, &weights->embeddings[EMBED_AGENT],
                          (k_features){upload_buffer_on_device(&engine->input, step->motions + chunk->first),
                                       chunk->count, NULL},
                          false, e.x);

    engine->op->batch(worker, K_BATCH_RECEIVERS, chunk->count);
    if (i > 0)
        attend(&e, &weights->agents[i - 1].a2a, FROM_OTHERS, encoder->a2a_keys[i - 1], keys);

    if (i == engine->hyper.num_agent_layers) {
        store_keys(&e, &weights->keys[FROM_SELF], step->t2m_slots, encoder->t2m_keys);
        if (step->is_newest)
            store_keys(&e, &weights->keys[FROM_OTHERS], step->agent_slots, encoder->a2m_keys);
        return;
    }
    store_keys(&e, &weights->agents[i].t_keys, step->t_slots, encoder->t_keys[i]);
    if (i == step->layers)
        return;
    const float *polygon_keys = map_store_keys(step->map_cache->store) +
                                (2 * engine->hyper.num_dec_layers + i) * key_floats(engine, keys);
    attend(&e, &weights->agents[i].t, FROM_SELF, encoder->t_keys[i], keys);
    attend(&e, &weights->agents[i].pl2a, FROM_MAP, polygon_keys, weights->keys[FROM_MAP].out);
    store_keys(&e, &weights->agents[i].a2a_keys, step->agent_slots, encoder->a2a_keys[i]);
}

void encoder_issue(const encoder_t *encoder, const step_t *step) {
    const engine_t *engine = step->engine;
    bool edges_persist = step->encoded.chunk_count <= engine->traits.workers;
    for (int i = 0; i <= step->layers; i++)
        engine->backend->run(engine->backend, step->encoded.chunk_count, encode_chunk,
                             &(phase_t){encoder, step, i, 0, encoder->x, edges_persist});
}

void encoder_issue_part(const encoder_t *encoder, const step_t *step, int phase, int first_chunk,
                        int chunk_count) {
    const engine_t *engine = step->engine;
    float *x =
        encoder->parts_x + (size_t)step->scene->index * engine->limits.max_agents * engine->shape.width;
    engine->backend->run(engine->backend, chunk_count, encode_chunk,
                         &(phase_t){encoder, step, phase, first_chunk, x, false});
}
