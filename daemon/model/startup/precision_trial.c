#include "model/startup/precision_trial.h"

#include <math.h>
#include <string.h>

#include "base/log.h"
#include "base/numbers.h"
#include "model/startup/trial.h"

/* How far two forecasts lie apart. */
typedef struct {
    double mean_m;      /* of their points */
    double worst_m;     /* of their points and scales */
    double probability; /* the worst */
} deviation_t;

/* `fast` aims at 5 mm on average and 50 mm at worst. Real scenes have more points than the trial, and so
 * worse ones. No one stage may use up what the later ones need. */
static const deviation_t STAGE_LIMIT = {3e-3, 25e-3, 0.01}, TOTAL_LIMIT = {4e-3, 30e-3, 0.015};

/* An error in a stage before the GRU moves the proposal, which the network reads again. So there 8 bits move
 * some forecasts by metres, but too seldom for a trial to see. */
static const struct {
    const char *name;
    k_precision narrowest;
} STAGES[K_STAGES] = {
    [K_STAGE_MAP] = {"map", K_FAST},     [K_STAGE_ENCODE] = {"encode", K_FAST},
    [K_STAGE_EDGES] = {"edges", K_FAST}, [K_STAGE_PROPOSE] = {"propose", K_FAST},
    [K_STAGE_GRU] = {"gru", K_COARSE},   [K_STAGE_REFINE] = {"refine", K_COARSE},
};

/* ---- Forecasts ---- */

typedef struct {
    double x, y, scale_along, scale_across, probability;
} outcome_point_t;

/* A copy of a forecast. If the forecast is not finite, neither is the copy. */
typedef struct {
    outcome_point_t *points; /* [agents][modes][steps], with the modes in the model's order */
    int count;
} outcome_t;

static void copy_forecast(const forecast_t *forecast, const k_shape *shape, outcome_t outcome) {
    for (int i = 0; i < outcome.count; i++)
        outcome.points[i] = (outcome_point_t){.x = NAN};
    for (int agent = 0; agent < forecast->agent_count; agent++)
        for (int rank = 0; rank < shape->modes; rank++) {
            const mode_forecast_t *mode = &forecast->agents[agent].modes[rank];
            outcome_point_t *points = outcome.points + (agent * shape->modes + mode->index) * shape->steps;
            for (int i = 0; i < shape->steps; i++)
                points[i] = (outcome_point_t){mode->x[i], mode->y[i], mode->scale_along[i],
                                              mode->scale_across[i], mode->probability};
        }
}

static deviation_t deviation_between(outcome_t first, outcome_t second) {
    deviation_t apart = {0};
    for (int i = 0; i < first.count; i++) {
        const outcome_point_t *a = &first.points[i], *b = &second.points[i];
        double distance_m = hypot(a->x - b->x, a->y - b->y),
               scale_m = hypot(a->scale_along - b->scale_along, a->scale_across - b->scale_across);
        apart.mean_m += distance_m / first.count;
        apart.worst_m = fmax(apart.worst_m, fmax(distance_m, scale_m));
        apart.probability = fmax(apart.probability, fabs(a->probability - b->probability));
    }
    return apart;
}

/* A NaN is not. */
static bool is_within(deviation_t apart, deviation_t limit) {
    return apart.mean_m <= limit.mean_m && apart.worst_m <= limit.worst_m &&
           apart.probability <= limit.probability;
}

/* ---- The trial's model ---- */

typedef struct {
    model_t *model; /* the daemon's */
    const model_file_t *file;
    k_backend *backend;
    arena_t memory; /* mapped for `trial` and all that it points to */
    trial_t *trial;
    outcome_t exact, accepted, tried;
    deviation_t total_limit;
    char report[256];
    failure_t *why;
} narrowing_t;

static k_options options_for(const model_t *model, k_precision precision) {
    k_options options = model->options;
    options.threads = 1;
    options.precision = precision;
    options.half_keys &= precision != K_EXACT;
    return options;
}

/* The CPU's back end works on any host memory, so one arena has it all. Returns NULL if that only measures.
 */
static trial_t *lay_out_trial(const model_t *model, k_precision precision, arena_t *arena) {
    k_options options = options_for(model, precision);
    trial_scene_t scene = trial_scene_for_precision();
    trial_t measured, *trial = ARENA_TAKE(arena, trial_t, 1);
    arena_t backend = {0}, unused = {0};
    trial_layout(&measured, model, &scene, &options, (model_arenas_t){&unused, &backend, &unused});
    backend = arena_over(ARENA_TAKE(arena, char, backend.used), backend.used);
    trial_layout(trial ? trial : &measured, model, &scene, &options,
                 (model_arenas_t){arena, &backend, arena});
    return trial;
}

static size_t trial_bytes(const model_t *model, k_precision precision) {
    arena_t measured = {0};
    lay_out_trial(model, precision, &measured);
    return measured.used;
}

static size_t lay_out_outcomes(narrowing_t *n, const k_shape *shape, arena_t arena) {
    int count = trial_scene_for_precision().limits.max_forecasts * shape->modes * shape->steps;
    n->exact = (outcome_t){ARENA_TAKE(&arena, outcome_point_t, count), count};
    n->accepted = (outcome_t){ARENA_TAKE(&arena, outcome_point_t, count), count};
    n->tried = (outcome_t){ARENA_TAKE(&arena, outcome_point_t, count), count};
    return arena.used;
}

static bool open_trial(narrowing_t *n, k_precision precision) {
    k_options options = options_for(n->model, precision);
    if (!arena_map(&n->memory, trial_bytes(n->model, precision), n->why))
        return false;
    n->trial = lay_out_trial(n->model, precision, &n->memory);
    n->backend = k_open(&options, n->why);
    return n->backend && trial_start(n->trial, n->backend, n->why);
}

static void close_trial(narrowing_t *n) {
    if (n->backend)
        n->backend->close(n->backend);
    n->backend = NULL;
    arena_unmap(&n->memory);
}

/* Forecasts with the daemon's spare bank, as it is now. */
static bool forecast_into(narrowing_t *n, outcome_t outcome) {
    model_t *model = &n->trial->model;
    model->weights = n->model->weights;
    model_switch(model);
    const forecast_t *forecast = trial_forecast(n->trial, n->why);
    if (forecast)
        copy_forecast(forecast, &model->engine.shape, outcome);
    return forecast != NULL;
}

/* ---- Choosing ---- */

static void report(narrowing_t *n, const char *part, int bits, deviation_t apart) {
    size_t used = strlen(n->report);
    snprintf(n->report + used, sizeof n->report - used, "%s%s %d bits (%.3g mm)", used ? ", " : "", part,
             bits, 1e3 * apart.mean_m);
}

/* The stages after this one are still float32, so what the forecast moves by is this stage's own error. */
static bool narrow_stage(narrowing_t *n, k_stage stage) {
    const int *bits = n->backend->product_bits;
    weight_banks_t *banks = &n->model->weights;
    int refused_bits = 0;
    for (k_precision precision = STAGES[stage].narrowest; bits[precision] < 32; precision--) {
        if (!weight_banks_load_stage(banks, n->backend, n->file, stage, precision, n->why) ||
            !forecast_into(n, n->tried))
            return false;
        deviation_t own = deviation_between(n->tried, n->accepted);
        if (is_within(own, STAGE_LIMIT) && is_within(deviation_between(n->tried, n->exact), n->total_limit)) {
            memcpy(n->accepted.points, n->tried.points, (size_t)n->tried.count * sizeof *n->tried.points);
            report(n, STAGES[stage].name, bits[precision], own);
            return true;
        }
        refused_bits = bits[precision];
        LOG(LEVEL_INFO,
            "precision = fast widens %s from %d bits, which moved a trial forecast by %.3g mm on average and "
            "%.3g mm at worst, and its probabilities by %.2g",
            STAGES[stage].name, refused_bits, 1e3 * own.mean_m, 1e3 * own.worst_m, own.probability);
    }
    report(n, STAGES[stage].name, 32, (deviation_t){0});
    return refused_bits == 0 || weight_banks_load_stage(banks, n->backend, n->file, stage, K_EXACT, n->why);
}

/* Keys and values cannot be widened, because the caches were planned for them. If they alone pass the limit,
 * a stage that adds next to nothing is still narrowed. */
static bool narrow_stages(narrowing_t *n) {
    if (!forecast_into(n, n->accepted))
        return false;
    deviation_t keys = deviation_between(n->accepted, n->exact);
    report(n, "keys", n->model->options.half_keys ? 16 : 32, keys);
    n->total_limit = (deviation_t){fmax(TOTAL_LIMIT.mean_m, 1.05 * keys.mean_m),
                                   fmax(TOTAL_LIMIT.worst_m, 1.05 * keys.worst_m),
                                   fmax(TOTAL_LIMIT.probability, 1.05 * keys.probability)};
    for (k_stage stage = 0; stage < K_STAGES; stage++)
        if (!narrow_stage(n, stage))
            return false;
    deviation_t total = deviation_between(n->accepted, n->exact);
    LOG(LEVEL_INFO, "precision = fast moves a trial forecast by %.3g mm on average and %.3g mm at worst: %s",
        1e3 * total.mean_m, 1e3 * total.worst_m, n->report);
    if (!is_within(total, TOTAL_LIMIT))
        LOG(LEVEL_WARNING, "these weights do not bear the 16-bit keys and values of precision = fast, so its "
                           "forecasts may be off by more than 5 cm: use precision = exact");
    return true;
}

bool precision_trial_is_needed(const k_options *options) {
    return options->kind == K_CPU && options->precision == K_FAST;
}

size_t precision_trial_bytes(const model_t *model) {
    return trial_bytes(model, K_EXACT) +
           lay_out_outcomes(&(narrowing_t){0}, &model->engine.shape, (arena_t){0});
}

bool precision_trial_run(model_t *model, const model_file_t *file, failure_t *why) {
    narrowing_t n = {.model = model, .file = file, .why = why};
    arena_t outcomes;
    if (!arena_map(&outcomes, lay_out_outcomes(&n, &model->engine.shape, (arena_t){0}), why))
        return false;
    lay_out_outcomes(&n, &model->engine.shape, outcomes);
    bool has_run = open_trial(&n, K_EXACT) && forecast_into(&n, n.exact);
    close_trial(&n);
    has_run = has_run && open_trial(&n, K_FAST) && narrow_stages(&n);
    close_trial(&n);
    arena_unmap(&outcomes);
    return has_run;
}
