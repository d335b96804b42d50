#include "model/slices.h"

#include "base/clock.h"
#include "base/numbers.h"
#include "model/buckets.h"

void slices_issue_step(void *context) {
    model_session_t *session = context;
    model_t *model = session->model;
    engine_upload(&model->engine);
    if (session->step.encoded.rows > 0)
        encoder_issue(&model->encoder, &session->step);
    if (session->step.decoded.rows > 0)
        decoder_issue(&model->decoder, &model->encoder, &session->step);
}

static int64_t units_of(const receivers_t *receivers, int first, int count) {
    return chunks_cost(&receivers->rule, receivers->edges + first, count);
}

/* A phase of the encoder reads only some of the edges. An agent that skips it only makes some keys. */
static int64_t units_of_phase(const step_t *step, int phase, int first, int count) {
    int running = max_int(min_int(step->running[phase] - first, count), 0);
    int64_t cost = step->encoded.rule.receiver_cost, units = running * cost + (count - running) * cost / 10;
    for (const edge_counts_t *edges = step->encoded.edges + first;
         edges < step->encoded.edges + first + running; edges++)
        units += (phase > 0 ? edges->of[FROM_OTHERS] : 0) +
                 (phase < step->layers ? edges->of[FROM_SELF] + edges->of[FROM_MAP] : 0);
    return units;
}

static void pack_exactly(step_t *step) {
    step_pack(step, (step_size_t){step->encoded.count, step->decoded.count, step->polygon_count, false});
}

/* An old step without edges costs far less for each unit, and has a curve of its own. */
static cost_curve_t *encoder_cost_of(const model_session_t *session) {
    return session->step.layers > 0 ? &session->model->encoder_cost : &session->model->edgeless_cost;
}

/* Runs the encoder and the decoder as they were chosen, and teaches the curve how long that took. */
static bool run_timed(model_session_t *session, cost_curve_t *curve, int64_t units) {
    int64_t started_ns = clock_now_ns();
    pack_exactly(&session->step);
    slices_issue_step(session);
    if (!engine_finish(&session->model->engine))
        return false;
    if (session->step.decoded.count > 0)
        output_add(&session->output, &session->model->decoder, &session->step);
    cost_observe(curve, units, clock_now_ns() - started_ns);
    return true;
}

/* ---- Encoding and decoding at once, from a recording ---- */

static bool replay(model_session_t *session, bucket_t bucket, int *decoded) {
    model_t *model = session->model;
    engine_t *engine = &model->engine;
    step_pack(&session->step, bucket_size(bucket, &engine->limits));
    engine->backend->replay(engine->backend, bucket_key(bucket, model->weights.serving), slices_issue_step,
                            session);
    if (!engine_finish(engine))
        return false;
    output_add(&session->output, &model->decoder, &session->step);
    *decoded = session->step.wanted.count;
    return true;
}

typedef struct {
    int64_t encoder_units, decoder_units, encoder_ns, decoder_ns;
} estimate_t;

static estimate_t estimate_step(const model_session_t *session) {
    const step_t *step = &session->step;
    estimate_t estimate = {.decoder_units = units_of(&step->wanted, 0, step->wanted.count)};
    for (int phase = 0; phase <= step->layers; phase++)
        estimate.encoder_units += units_of_phase(step, phase, 0, step->encoded.count);
    estimate.encoder_ns = cost_predict_ns(encoder_cost_of(session), estimate.encoder_units);
    estimate.decoder_ns = cost_predict_ns(&session->model->decoder_cost, estimate.decoder_units);
    return estimate;
}

/* A recording cannot time its parts, so each is taken to have had its expected share. */
static bool replay_timed(model_session_t *session, bucket_t bucket, estimate_t estimate, int *decoded) {
    int64_t started_ns = clock_now_ns();
    if (!replay(session, bucket, decoded))
        return false;
    double ratio =
        (double)(clock_now_ns() - started_ns) / (double)(estimate.encoder_ns + estimate.decoder_ns + 1);
    cost_observe(encoder_cost_of(session), estimate.encoder_units,
                 (int64_t)(ratio * (double)estimate.encoder_ns));
    cost_observe(&session->model->decoder_cost, estimate.decoder_units,
                 (int64_t)(ratio * (double)estimate.decoder_ns));
    return true;
}

/* ---- Encoding ---- */

static int64_t units_of_chunks(const step_t *step, int phase, int first, int count) {
    const chunk_t *chunks = step->encoded.chunks + first, *last = chunks + count - 1;
    return units_of_phase(step, phase, chunks->first, last->first + last->count - chunks->first);
}

/* Each slice gives every worker one chunk of one phase. */
static bool encode_in_parts(model_session_t *session, pacer_t *pacer) {
    model_t *model = session->model;
    engine_t *engine = &model->engine;
    step_t *step = &session->step;
    receivers_t *receivers = &step->encoded;
    int workers = engine->traits.workers, packed_at = pacer->interruptions;
    receivers->rule.max_cost =
        max_int64(cost_units_within(encoder_cost_of(session), pacer_slice_ns(pacer)) / workers, 1);
    pack_exactly(step);
    engine_upload(engine);
    if (!engine_finish(engine))
        return false;
    for (int phase = 0; phase <= step->layers; phase++)
        for (int first = 0; first < receivers->chunk_count; first += workers) {
            int count = min_int(workers, receivers->chunk_count - first);
            int64_t units = units_of_chunks(step, phase, first, count);
            if (!pacer_next(pacer, cost_predict_ns(encoder_cost_of(session), units)))
                return false;
            if (pacer->interruptions != packed_at) {
                packed_at = pacer->interruptions;
                pack_exactly(step);
                engine_upload(engine);
            }
            int64_t started_ns = clock_now_ns();
            encoder_issue_part(&model->encoder, step, phase, first, count);
            if (!engine_finish(engine))
                return false;
            cost_observe(encoder_cost_of(session), units, clock_now_ns() - started_ns);
        }
    return true;
}

bool slices_encode(model_session_t *session, pacer_t *pacer, int *decoded) {
    step_t *step = &session->step;
    bucket_t bucket;
    bool has_recording = bucket_find(step, &bucket);
    if (!pacer_next(pacer, 0))
        return false;
    if (has_recording && pacer->allowance.is_alone)
        return replay(session, bucket, decoded);
    if (!step_count_edges(step, pacer))
        return false;
    if (!step->encodes || step->encoded.count == 0)
        return true;

    estimate_t estimate = estimate_step(session);
    if (has_recording && pacer->allowance.left_ns > 0 &&
        pacer_fits(pacer, estimate.encoder_ns + estimate.decoder_ns))
        return replay_timed(session, bucket, estimate, decoded);
    step_choose_decoded(step, 0, 0);
    /* Parts are slower in all, so a deadline is a reason for them only if the whole might miss it. */
    const allowance_t *allowance = &pacer->allowance;
    if (estimate.encoder_ns <= allowance->slice_ns &&
        (allowance->left_ns == 0 || with_margin(estimate.encoder_ns) <= allowance->left_ns))
        return run_timed(session, encoder_cost_of(session), estimate.encoder_units);
    return encode_in_parts(session, pacer);
}

int64_t slices_encoding_ns(const model_session_t *session) {
    return estimate_step(session).encoder_ns;
}

/* ---- Decoding ---- */

/* How many agents the next slice takes: none if there is no time for any. */
static int choose_batch(const model_session_t *session, const pacer_t *pacer, int first) {
    const receivers_t *wanted = &session->step.wanted;
    const cost_curve_t *curve = &session->model->decoder_cost;
    int workers = session->model->engine.traits.workers, waiting = wanted->count - first;
    int least = min_int(workers, waiting);
    if (with_margin(cost_predict_ns(curve, units_of(wanted, first, least))) > pacer->allowance.left_ns)
        return 0;
    if (pacer_fits(pacer, cost_predict_ns(curve, units_of(wanted, first, waiting))))
        return waiting;
    int64_t units = cost_units_within(curve, pacer_slice_ns(pacer));
    int count = 0;
    while (count < waiting && (units -= units_of(wanted, first + count, 1)) >= 0)
        count++;
    /* Without a deadline, slices of equal size avoid a small and wasteful last one. */
    if (pacer->allowance.left_ns == NO_TIME_LIMIT && count > 0)
        count = min_int(count, round_up(divide_up(waiting, divide_up(waiting, count)), workers));
    return max_int(count - count % workers, least);
}

bool slices_decode(model_session_t *session, pacer_t *pacer, int *decoded) {
    step_t *step = &session->step;
    step->encodes = false;
    while (*decoded < step->wanted.count) {
        if (!pacer_next(pacer, DECODING))
            return false;
        int count = choose_batch(session, pacer, *decoded);
        if (count == 0) {
            if (*decoded == 0 && pacer->allowance.left_ns > 0)
                cost_doubt(&session->model->decoder_cost);
            break;
        }
        count = divide_up(count, divide_up(count, session->model->decoder.max_agents));
        step_choose_decoded(step, *decoded, count);
        if (!run_timed(session, &session->model->decoder_cost, units_of(&step->wanted, *decoded, count)))
            return false;
        *decoded += count;
    }
    return true;
}
