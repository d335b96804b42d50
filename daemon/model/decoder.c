#include "model/decoder.h"

#include <assert.h>

#include "base/numbers.h"

/* A CPU thread's share of one slice. Larger slices would take more memory, and be no faster. */
enum { SLICE_AGENTS = 32 };

static decoded_rows_t decoded_rows_at(const decoder_t *decoder, const k_shape *shape, char *block,
                                      int agents) {
    size_t rows = (size_t)agents * shape->modes,
           proposal_bytes = upload_buffer_bytes(rows * shape->steps, sizeof(k_feature));
    return (decoded_rows_t){(k_feature *)block, block ? (float *)(block + proposal_bytes) : NULL,
                            proposal_bytes + rows * decoder->head_columns[HEADS] * sizeof(float)};
}

void decoder_layout(decoder_t *decoder, const engine_t *engine, model_arenas_t arenas) {
    int steps = engine->shape.steps, rows = engine->capacity.agents * engine->shape.modes,
        repeats = engine->hyper.num_recurrent_steps;
    int turns = engine->hyper.output_head ? steps : 0,
        outputs[HEADS] = {2 * steps, 2 * steps, 1, turns, turns};
    for (int head = 0; head < HEADS; head++)
        decoder->head_columns[head + 1] = decoder->head_columns[head] + round_up(outputs[head], K_PAD);
    decoder->move_stride = round_up(2 * steps / repeats, K_PAD);
    decoder->scratch = ARENA_TAKE(arenas.host, decoder_scratch_t, engine->traits.workers);
    for (int i = 0; i < engine->traits.workers; i++) {
        decoder_scratch_t scratch = {
            .m2m_keys =
                ARENA_TAKE(arenas.backend, float, key_floats(engine, 2 * rows * engine->shape.inner))};
        scratch.moves = ARENA_TAKE(arenas.backend, float, rows *repeats * decoder->move_stride);
        scratch.turns =
            turns ? ARENA_TAKE(arenas.backend, float, rows *repeats * decoder->move_stride) : NULL;
        if (decoder->scratch)
            decoder->scratch[i] = scratch;
    }
    decoder->mode_of_row = ARENA_TAKE(arenas.backend, int32_t, rows);
    decoder->m2m_spans = ARENA_TAKE(arenas.backend, k_span, engine->capacity.agents);
    decoder->max_agents = engine->limits.max_forecasts;
    if (engine->traits.is_host)
        decoder->max_agents = min_int(
            decoder->max_agents, engine->traits.workers * max_int(engine->capacity.agents, SLICE_AGENTS));
    size_t bytes = decoded_rows_at(decoder, &engine->shape, NULL, decoder->max_agents).bytes;
    decoder->output = ARENA_TAKE(arenas.backend, char, bytes);
    decoder->staged_output =
        engine->traits.is_host ? decoder->output : ARENA_TAKE(arenas.staging, char, bytes);
}

bool decoder_start(const decoder_t *decoder, const engine_t *engine, failure_t *why) {
    k_backend *backend = engine->backend;
    int32_t modes = engine->shape.modes, numbers[K_MAX_MODES];
    for (int i = 0; i < modes; i++)
        numbers[i] = i;
    for (int i = 0; i < engine->capacity.agents; i++)
        if (!backend->store(backend, decoder->mode_of_row + i * modes, numbers,
                            (size_t)modes * sizeof *numbers, why) ||
            !backend->store(backend, decoder->m2m_spans + i, &(k_span){i * modes, modes}, sizeof(k_span),
                            why))
            return false;
    return true;
}

typedef struct {
    const decoder_t *decoder;
    const encoder_t *encoder;
    const step_t *step;
} decoder_job_t;

/* The state of one chunk while it is being decoded. */
typedef struct {
    const engine_t *engine;
    const decoder_t *decoder;
    const decoder_scratch_t *scratch;
    k_worker *worker;
    int agents, rows;
    float *m; /* [agents][modes][width] */
    k_edges edges[EDGE_SETS];
    k_keys propose_keys[MAX_LAYERS][EDGE_SETS], refine_keys[MAX_LAYERS][EDGE_SETS];
} decoding_t;

/* Finds and embeds the chunk's edges. The propose pass reads each edge once for every mode and repeat, so its
 * keys and values are computed once, here. The refine pass reads an edge too few times for that to pay, so
 * `attend` adds the edge's part itself. */
static void prepare_edges(decoding_t *d, const decoder_job_t *job, const chunk_t *chunk,
                          const workspace_t *workspace) {
    const engine_t *engine = d->engine;
    const step_t *step = job->step;
    const float *tables[EDGE_SETS] = {job->encoder->t2m_keys, map_store_keys(step->map_cache->store),
                                      job->encoder->a2m_keys};
    int layers = engine->hyper.num_dec_layers, columns = 2 * engine->shape.inner,
        floats = key_floats(engine, columns);
    float *cursor = workspace->edges;
    engine->op->batch(d->worker, K_BATCH_EDGES, d->agents);
    for (int set = 0; set < EDGE_SETS; set++) {
        chunk_edges_t located = step_locate_edges(step, &step->decoded, chunk, set, workspace, &cursor);
        step_issue_edges(step, &step->decoded, chunk, set, workspace, d->worker, &located);
        d->edges[set] = located.edges;
        for (int i = 0; i < layers; i++) {
            k_keys sources = {tables[set] + i * floats, engine->weights->keys[set].out, false,
                              located.embedded};
            float *edge_keys = take_rows(&cursor, located.edges.features.capacity, floats);
            engine->op->project_edges(d->worker, &engine->weights->propose_edges[i][set],
                                      located.edges.features, &sources, edge_keys);
            d->propose_keys[i][set] = (k_keys){.rows = edge_keys, .stride = columns, .per_edge = true};
            sources.rows += layers * floats;
            d->refine_keys[i][set] = sources;
        }
    }
}

/* Runs t2m, pl2m and a2m attention for each decoder layer, and then m2m attention. */
static void attend_all(const decoding_t *d, const decoder_pass_t *pass, const k_keys keys[][EDGE_SETS]) {
    const k_operations *op = d->engine->op;
    int modes = d->engine->shape.modes, columns = 2 * d->engine->shape.inner;
    for (int i = 0; i < d->engine->hyper.num_dec_layers; i++)
        for (int set = 0; set < EDGE_SETS; set++)
            op->attend(d->worker, &pass->layers[i][set], &d->edges[set], &keys[i][set], modes, d->m);

    k_edges among_modes = {{.capacity = d->rows}, d->decoder->m2m_spans, d->agents};
    op->project(d->worker, &pass->m2m_keys, d->m, d->rows, NULL, d->scratch->m2m_keys, columns);
    op->attend(d->worker, &pass->m2m, &among_modes, &(k_keys){d->scratch->m2m_keys, columns, true, NULL},
               modes, d->m);
}

static void propose(const decoding_t *d, k_feature *proposal) {
    const k_operations *op = d->engine->op;
    const weights_t *weights = d->engine->weights;
    float *moves = d->scratch->moves, *turns = d->scratch->turns;
    int repeats = d->engine->hyper.num_recurrent_steps, stride = d->decoder->move_stride;
    op->batch(d->worker, K_BATCH_RECEIVERS, d->agents);
    op->copy_rows(d->worker, weights->modes, d->decoder->mode_of_row, d->rows, d->m, NULL);
    for (int repeat = 0; repeat < repeats; repeat++) {
        attend_all(d, &weights->propose, d->propose_keys);
        op->mlp(d->worker, &weights->propose.position, d->m, d->rows, moves + repeat * stride,
                repeats * stride);
        if (turns)
            op->mlp(d->worker, &weights->propose.heading, d->m, d->rows, turns + repeat * stride,
                    repeats * stride);
    }
    op->trace(d->worker, &(k_trace){moves, turns, d->rows, repeats, stride, proposal});
}

static void refine(const decoding_t *d, float *heads) {
    const weights_t *weights = d->engine->weights;
    const k_mlp *mlps[HEADS] = {&weights->refine.position, &weights->scale, &weights->probability,
                                &weights->refine.heading, &weights->concentration};
    const int *columns = d->decoder->head_columns;
    d->engine->op->batch(d->worker, K_BATCH_RECEIVERS, d->agents);
    attend_all(d, &weights->refine, d->refine_keys);
    for (int head = 0; head < HEADS; head++)
        if (columns[head + 1] > columns[head])
            d->engine->op->mlp(d->worker, mlps[head], d->m, d->rows, heads + columns[head], columns[HEADS]);
}

static void decode_chunk(void *context, int task, k_worker *worker, int worker_index) {
    const decoder_job_t *job = context;
    const engine_t *engine = job->step->engine;
    const chunk_t *chunk = &job->step->decoded.chunks[task];
    const workspace_t *workspace = &engine->workspaces[worker_index];
    decoding_t d = {.engine = engine,
                    .decoder = job->decoder,
                    .scratch = &job->decoder->scratch[worker_index],
                    .worker = worker,
                    .agents = chunk->count,
                    .rows = chunk->count * engine->shape.modes,
                    .m = workspace->x};
    decoded_rows_t out =
        decoded_rows_at(job->decoder, &engine->shape, job->decoder->output, job->step->decoded.rows);
    size_t first_row = (size_t)chunk->first * engine->shape.modes;
    k_feature *proposal = out.proposal + first_row * engine->shape.steps;

    engine->op->mark(worker, K_STAGE_EDGES);
    prepare_edges(&d, job, chunk, workspace);
    engine->op->mark(worker, K_STAGE_PROPOSE);
    propose(&d, proposal);
    engine->op->mark(worker, K_STAGE_GRU);
    const k_feature *given = job->decoder->given_proposal;
    engine->op->gru(worker, &engine->weights->gru, given ? given + first_row * engine->shape.steps : proposal,
                    d.rows, d.m);
    engine->op->mark(worker, K_STAGE_REFINE);
    refine(&d, out.heads + first_row * job->decoder->head_columns[HEADS]);
}

void decoder_issue(const decoder_t *decoder, const encoder_t *encoder, const step_t *step) {
    k_backend *backend = step->engine->backend;
    assert(step->decoded.count <= decoder->max_agents);
    backend->run(backend, step->decoded.chunk_count, decode_chunk, &(decoder_job_t){decoder, encoder, step});
    backend->download(backend, decoder->staged_output, decoder->output, decoder_result(decoder, step).bytes);
}

decoded_rows_t decoder_result(const decoder_t *decoder, const step_t *step) {
    return decoded_rows_at(decoder, &step->engine->shape, decoder->staged_output, step->decoded.rows);
}
