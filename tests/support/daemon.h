/* A real daemon on a private socket, and sessions with it. */
#ifndef TRAJD_TESTS_DAEMON_H
#define TRAJD_TESTS_DAEMON_H

#include <sys/types.h>

#include "client/trajd.h"

enum { DAEMON_MAX_ARGUMENTS = 96 };

typedef struct {
    pid_t pid; /* 0 while it is not running */
    const char *address;
    const char *log_path; /* its standard output and error */
    const char *argv[DAEMON_MAX_ARGUMENTS];
} test_daemon;

/* Starts one and waits until it answers. `model` is "odd", "standard" or a path. Each of the settings, which
 * end with NULL, is a KEY=VALUE for --set; "listen=..." replaces the private socket. They come after
 * backend=cpu and those in the variable TRAJD_TEST_SETTINGS, which are separated by spaces. */
test_daemon daemon_start(const char *model, const char *const *settings);

/* The same with the daemon of another build. */
test_daemon daemon_start_program(const char *program, const char *model, const char *const *settings);

/* DAEMON("odd", "threads=2", "max_agents=8") */
#define DAEMON(...) daemon_start_list((const char *const[]){__VA_ARGS__, NULL})
static inline test_daemon daemon_start_list(const char *const list[]) {
    return daemon_start(list[0], list + 1);
}

/* SIGTERM. Unless it then exits with 0, which a sanitizer's finding prevents, this prints its log and fails.
 */
void daemon_stop(test_daemon *daemon);

/* SIGKILL. */
void daemon_kill(test_daemon *daemon);

/* Starts it again as before, after either. */
void daemon_restart(test_daemon *daemon);

/* What it has written so far. */
const char *daemon_log(const test_daemon *daemon);

/* A session that does not reconnect, so that a daemon which drops it is noticed. `options` may be NULL. */
trajd_client *daemon_connect(const test_daemon *daemon, const trajd_options *options);

/* The reply, whatever its status, for trajd_forecast_free. One that has a forecast_fault ends the test. */
trajd_forecast *predict(trajd_client *client, const trajd_frame *frame);

/* The same for a frame whose reply only needs to have the status ok. */
void feed(trajd_client *client, const trajd_frame *frame);

#endif
