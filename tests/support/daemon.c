#include "tests/support/daemon.h"

#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "tests/support/compare.h"
#include "tests/support/process.h"

static void add_option(test_daemon *daemon, const char *option, const char *value) {
    int count = 0;
    while (daemon->argv[count])
        count++;
    if (count + 3 > DAEMON_MAX_ARGUMENTS)
        give_up("too many settings for a daemon");
    daemon->argv[count] = option;
    daemon->argv[count + 1] = text_of("%s", value);
}

test_daemon daemon_start(const char *model, const char *const *settings) {
    return daemon_start_program(built_path("bin/trajd"), model, settings);
}

test_daemon daemon_start_program(const char *program, const char *model, const char *const *settings) {
    static int started;
    started++;
    test_daemon daemon = {.address = text_of("unix:%s", scratch_path(text_of("trajd-%d.sock", started))),
                          .log_path = scratch_path(text_of("trajd-%d.log", started)),
                          .argv = {program}};
    add_option(&daemon, "--model",
               strchr(model, '/') ? model : fixture_path(text_of("%s.safetensors", model)));
    add_option(&daemon, "--set", "backend=cpu");
    for (const char *rest = getenv("TRAJD_TEST_SETTINGS"); rest && *(rest += strspn(rest, " "));) {
        int length = (int)strcspn(rest, " ");
        add_option(&daemon, "--set", text_of("%.*s", length, rest));
        rest += length;
    }
    for (; settings && *settings; settings++)
        if (strncmp(*settings, "listen=", strlen("listen=")) == 0)
            daemon.address = text_of("%s", *settings + strlen("listen="));
        else
            add_option(&daemon, "--set", *settings);
    add_option(&daemon, "--listen", daemon.address);
    daemon_restart(&daemon);
    return daemon;
}

void daemon_restart(test_daemon *daemon) {
    daemon->pid = process_start(daemon->argv, daemon->log_path, daemon->log_path);
    for (int64_t deadline_ns = clock_now_ns() + PATIENCE_MS * INT64_C(1000000);; sleep_ms(5)) {
        trajd_error error;
        trajd_client *client = trajd_connect(daemon->address, &(trajd_options){.status_only = true}, &error);
        bool answers = client || error.result == TRAJD_REJECTED; /* for want of a token */
        trajd_close(client);
        if (answers)
            return;
        if (waitpid(daemon->pid, NULL, WNOHANG) != 0 || clock_now_ns() > deadline_ns)
            give_up("the daemon did not start (%s). Its log:\n%s", error.message, daemon_log(daemon));
    }
}

static int end(test_daemon *daemon, int signal_number) {
    if (daemon->pid <= 0)
        give_up("the daemon is not running");
    kill(daemon->pid, signal_number);
    int status = process_wait(daemon->pid);
    daemon->pid = 0;
    return status;
}

void daemon_stop(test_daemon *daemon) {
    int status = end(daemon, SIGTERM);
    if (status != 0)
        give_up("the daemon ended with status %d. Its log:\n%s", status, daemon_log(daemon));
}

void daemon_kill(test_daemon *daemon) {
    int status = end(daemon, SIGKILL);
    if (status != 128 + SIGKILL)
        give_up("the daemon had ended already, with status %d. Its log:\n%s", status, daemon_log(daemon));
}

const char *daemon_log(const test_daemon *daemon) {
    char *bytes = file_read(daemon->log_path, NULL);
    const char *kept = text_of("%s", bytes);
    free(bytes);
    return kept;
}

/* The log that most likely explains a failed call. */
static const char *last_log_path;

trajd_client *daemon_connect(const test_daemon *daemon, const trajd_options *options) {
    trajd_options chosen = options ? *options : (trajd_options){0};
    chosen.no_reconnect = true;
    chosen.wait_for_daemon = true; /* it may not have noticed yet that an earlier session has ended */
    chosen.timeout_ms = chosen.timeout_ms ? chosen.timeout_ms : PATIENCE_MS;
    trajd_error error;
    trajd_client *client = trajd_connect(daemon->address, &chosen, &error);
    if (!client)
        give_up("%s. The daemon's log:\n%s", error.message, daemon_log(daemon));
    __atomic_store_n(&last_log_path, daemon->log_path, __ATOMIC_RELAXED);
    return client;
}

trajd_forecast *predict(trajd_client *client, const trajd_frame *frame) {
    trajd_forecast *forecast;
    trajd_error error;
    if (trajd_predict(client, frame, &forecast, &error) != TRAJD_OK) {
        const char *log_path = __atomic_load_n(&last_log_path, __ATOMIC_RELAXED);
        give_up("frame %" PRIu64 ": %s\n%s", frame->id, error.message,
                log_path ? file_read(log_path, NULL) : "");
    }
    if (forecast->frame_id != frame->id || forecast->timestamp_ns != frame->timestamp_ns)
        give_up("frame %" PRIu64 ": the reply does not echo its id and timestamp", frame->id);
    const char *fault = forecast_fault(forecast, trajd_get_info(client));
    if (fault)
        give_up("frame %" PRIu64 ": %s", frame->id, fault);
    return forecast;
}

void feed(trajd_client *client, const trajd_frame *frame) {
    trajd_forecast *forecast = predict(client, frame);
    if (forecast->status != TRAJD_FRAME_OK)
        give_up("frame %" PRIu64 " is %s: %s", frame->id, trajd_frame_status_name(forecast->status),
                forecast_warnings_text(forecast));
    trajd_forecast_free(forecast);
}
