/* A model's hyper-parameters. They come from its file; none is a constant in the code. */
#ifndef TRAJD_MODEL_HYPER_H
#define TRAJD_MODEL_HYPER_H

#include <stdint.h>

#include "base/failure.h"
#include "kernels/kernels.h"

enum { MAX_LAYERS = 8, MAX_STEPS = 1000 };

typedef struct {
    int hidden_dim, num_heads, head_dim, num_freq_bands;
    int num_map_layers, num_agent_layers, num_dec_layers;
    int num_modes, num_future_steps, num_recurrent_steps;
    int time_span, num_t2m_steps;
    double pl2pl_radius, pl2a_radius, a2a_radius, pl2m_radius, a2m_radius; /* m */
    bool output_head;
    int64_t step_ns;
} hyper_t;

/* Reads and checks the JSON of a model file's `hyper_parameters`. */
bool hyper_parse(hyper_t *hyper, const char *json, failure_t *why);

/* The name of the first hyper-parameter that differs, or NULL. */
const char *hyper_difference(const hyper_t *a, const hyper_t *b);

/* The history window: a forecast depends on this many steps, and on nothing older. */
int hyper_window_steps(const hyper_t *hyper);

/* How many agent layers a step of this age needs, and the reverse: how many steps need that many layers. */
int hyper_layers_needed(const hyper_t *hyper, int age);
int hyper_steps_needing(const hyper_t *hyper, int layers);

k_shape hyper_shape(const hyper_t *hyper);

#endif
