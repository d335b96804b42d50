#include "app/reload.h"

#include <malloc.h>
#include <systemd/sd-daemon.h>

#include "base/log.h"

static bool load(service_t *service, model_info_t *loaded, failure_t *failure) {
    if (!service->config->reload)
        return FAIL(failure, "reload = off leaves no memory for a second model; restart the daemon instead");
    model_file_t file;
    if (!model_file_open(&file, service->model_path, failure))
        return false;
    bool is_loaded = model_load(service->model, &file, failure);
    *loaded = file.info;
    model_file_close(&file);
    return is_loaded;
}

/* The caller holds the processor. Weights that fail their trial never serve a frame. */
static bool switch_weights(service_t *service, failure_t *failure) {
    model_switch(service->model);
    if (model_try(service->model, failure)) {
        scheduler_report_switch(service->scheduler, model_describe(service->model));
        return true;
    }
    model_switch(service->model);
    if (model_has_failed(service->model)) {
        scheduler_report_failure(service->scheduler, failure);
        scheduler_wake_loop(service->scheduler);
    }
    return false;
}

static void reload(service_t *service) {
    scheduler_t *scheduler = service->scheduler;
    model_info_t loaded;
    failure_t failure;
    bool is_serving = load(service, &loaded, &failure);
    if (is_serving) {
        if (!processor_take(scheduler))
            return;
        is_serving = switch_weights(service, &failure);
        processor_give_back(scheduler);
    }
    if (is_serving) {
        service_log_model(service, &loaded);
        LOG(LEVEL_INFO, "reloaded the model");
    } else {
        LOG(LEVEL_ERROR, "cannot reload the model %s, so the old one goes on serving: %s",
            service->model_path, failure.text);
        scheduler_count_reload_failure(scheduler);
    }
}

void reload_run(service_t *service) {
    while (scheduler_await_reload_request(service->scheduler)) {
        sd_notify(0, "RELOADING=1");
        reload(service);
        malloc_trim(0);
        sd_notify(0, "READY=1");
    }
}
