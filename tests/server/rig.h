/* What the server's tests share. */
#ifndef TRAJD_TESTS_SERVER_RIG_H
#define TRAJD_TESTS_SERVER_RIG_H

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/numbers.h"
#include "tests/server/probe.h"
#include "tests/support/expect.h"

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define IS_SANITIZED true /* so the daemon's memory is not its own */
#else
#define IS_SANITIZED false
#endif

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* Polls until it is true. */
#define AWAIT(condition)                                                                   \
    for (int64_t until_ns_ = clock_now_ns() + PATIENCE_MS * MS; !(condition); sleep_ms(2)) \
        if (clock_now_ns() > until_ns_)                                                    \
    ck_abort_msg("it never came true: %s", #condition)

/* ---- Daemons ---- */

/* One with the odd model and small limits that has not been started, so that its command can be changed, or
 * run to its end. `settings` are as for daemon_start, or NULL. */
test_daemon prepared(const char *const settings[]);
void add_words(test_daemon *daemon, const char *const words[]);

/* Has another program run it, which must take its place with exec. */
void wrap(test_daemon *daemon, const char *const command[]);

/* Makes it trajd-probed. Call it before `wrap`. */
probe_t *add_probe(test_daemon *daemon);

test_daemon started(const char *const settings[]);

/* It must exit with 1, without having listened, and say this. */
void expect_refusal(const test_daemon *daemon, const char *cause);

/* The next forecast will wait, and so will each after it until its turn is released. */
void hold(probe_t *probe);
void await_held(probe_t *probe);
void release_one(probe_t *probe);
void release_all(probe_t *probe);

/* ---- Clients ---- */

enum { TRAFFIC_AGENTS = 3 };

/* A few cars on a small map, which goes with step 0. It lasts until the next call. */
trajd_frame *traffic(uint64_t seed, int step);

/* The forecast at `last_step`, from a new session that sends every step. */
trajd_forecast *replayed(const test_daemon *daemon, uint64_t seed, int last_step);

Trajd__V1__Hello plain_hello(void);
raw_socket status_connection(const test_daemon *daemon);
void send_status_request(raw_socket *raw);
const Trajd__V1__Status *ask_status(raw_socket *raw);
Trajd__V1__Status status_of(const test_daemon *daemon);

/* Returns once the event loop has read what was sent before, on any connection. */
void await_loop(const test_daemon *daemon);

enum { MAX_THREADS = 64 };
int list_threads(pid_t pid, pid_t threads[MAX_THREADS]);

/* Whether every thread is waiting. One that has not had its first turn yet is not. */
bool is_asleep(const test_daemon *daemon);

#define ERROR_CODE(name) TRAJD__V1__ERROR_CODE__ERROR_CODE_##name

/* The next reply must be this Error, and the last. */
void expect_error(raw_socket *raw, Trajd__V1__ErrorCode code, const char *part);

trajd_forecast *expect_reply(raw_socket *raw, int frame_id, trajd_frame_status status);

/* A free address on loopback, and the setting that has a daemon serve HTTP there. */
const char *web_address(void);
const char *web_setting(const char *address);

/* The value of trajd_SERIES on a page of metrics. */
double metric(const char *page, const char *series);

/* The whole response of a daemon's HTTP server. */
const char *http_ask(const char *address, const char *method, const char *path);

/* ---- Everything else ---- */

int occurrences(const char *text, const char *part);
const char *saved(const char *name, const char *text);

/* The number that follows the key. */
double number_after(const char *text, const char *key);

#endif
