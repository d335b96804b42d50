/* The daemon without its event loop: the model, the back end, and all the memory that they and the server
 * use. */
#ifndef TRAJD_APP_SERVICE_H
#define TRAJD_APP_SERVICE_H

#include <limits.h>

#include "app/config.h"
#include "model/startup/variants.h"
#include "net/connections.h"
#include "session/inference.h"

typedef struct {
    arena_t host, backend, staging;
    arena_t temporary; /* host memory that trials map for themselves; this only ever measures */
} arenas_t;

/* Its parts point to each other, so it must not move. */
typedef struct {
    const config_t *config;
    char model_path[PATH_MAX];
    model_file_t file; /* open from service_open until service_start */
    bool has_file;
    bool is_input_bad; /* the model file or a key is the cause of a failure, and not the GPU */
    model_info_t first_model;
    model_t *model;
    k_options options;
    k_backend *backend; /* NULL until it is needed */
    bool has_seen_gpu;
    bool times_all_variants; /* set it before service_start to lift the tuning's time limit */
    char fallback_reason[sizeof(failure_t)];
    selection_text_t cuda_variants;

    daemon_facts_t facts;
    arenas_t plan; /* measured for facts.limits */
    arenas_t memory;
    scheduler_t *scheduler;
    inference_t inference;
    connections_t connections;
} service_t;

/* Reads the model's header, and chooses the back end. Whatever it returns, call service_close. */
bool service_open(service_t *service, const config_t *config, failure_t *failure);

/* Fills in `plan` and `facts`. A limit of 0 takes its default. Nothing is allocated. */
void service_measure(service_t *service, limits_t wanted);

/* Has the back end allocate its part of the plan. */
bool service_reserve(service_t *service, failure_t *failure);

/* Call it with the failure of any step after service_open. If the backend is auto, a GPU was chosen and its
 * input is not to blame, it logs the cause, opens the service again for the CPU and returns true.
 * Measure again afterwards. */
bool service_fall_back(service_t *service, failure_t *failure);

/* After service_reserve: allocates the rest, loads the weights and warms up. */
bool service_start(service_t *service, failure_t *failure);

void service_close(service_t *service);

/* Logs the model's name, hash and notice. */
void service_log_model(const service_t *service, const model_info_t *info);

#endif
