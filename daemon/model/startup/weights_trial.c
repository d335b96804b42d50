#include "model/startup/weights_trial.h"

#include <math.h>

#include "model/startup/trial_scenes.h"

/* No working model, trained or not, puts a point this far from its agent, or is this unsure of it. */
static const double ABSURD_M = 1e4;

void weights_trial_layout(weights_trial_t *trial, const hyper_t *hyper, const limits_t *serving,
                          arena_t *arena) {
    trial_scene_t scene = trial_scene_for_weights(serving);
    scene_layout(&trial->scene, 0, &scene.limits, hyper->step_ns, hyper_window_steps(hyper), arena);
    arena_begin_part(arena, "room to load", "model");
    trial->frame = scene.make(hyper, &scene.limits, arena);
    /* Its map's version must differ from all of the first session's. */
    trial->scene.map_scratch.maps_built = UINT64_MAX / 2;
}

static double farthest_m(const forecast_t *forecast, const hyper_t *hyper) {
    double farthest = 0;
    for (const agent_forecast_t *agent = forecast->agents; agent < forecast->agents + forecast->agent_count;
         agent++)
        for (const mode_forecast_t *mode = agent->modes; mode < agent->modes + hyper->num_modes; mode++)
            for (int i = 0; i < hyper->num_future_steps; i++)
                farthest =
                    fmax(fmax(farthest, fmaxf(mode->scale_along[i], mode->scale_across[i])),
                         hypot(mode->x[i] - agent->state->motion.x, mode->y[i] - agent->state->motion.y));
    return farthest;
}

bool weights_trial_run(weights_trial_t *trial, model_t *model, failure_t *why) {
    warnings_t dropped = {0};
    if (!trial->scene.has_frame) {
        scene_open(&trial->scene, &(scene_options_t){0});
        if (!scene_check(&trial->scene, &trial->frame, &dropped))
            return FAIL(why, "a made-up scene was refused");
        scene_apply(&trial->scene, &trial->frame, &dropped);
    }
    const forecast_t *forecast = model_forecast(model, &trial->scene, NULL, &dropped, why);
    if (!forecast)
        return false;
    if (forecast->agents_failed > 0)
        return FAIL(why, "a trial forecast is not finite, so its weights are probably damaged");
    double distance_m = farthest_m(forecast, &model_describe(model)->hyper);
    return distance_m < ABSURD_M ||
           FAIL(why, "a trial forecast reaches %.3g m, so its weights are probably damaged", distance_m);
}
