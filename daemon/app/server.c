#include "app/server.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "app/cores.h"
#include "app/plan.h"
#include "app/reload.h"
#include "app/waker.h"
#include "base/log.h"
#include "base/numbers.h"
#include "net/eviction.h"
#include "net/http.h"

enum { GRACE_MS = 3000, JOIN_S = 2, STACK_BYTES = 2 << 20 };

static const int SIGNALS[] = {SIGTERM, SIGINT, SIGHUP};

typedef struct {
    inference_t *inference;
    session_t *session;
} session_thread_t;

typedef struct {
    service_t *service;
    uv_loop_t loop;
    waker_t wake;
    uv_signal_t signals[COUNT_OF(SIGNALS)];
    uv_timer_t watchdog, grace;
    listener_t listeners[MAX_LISTEN_SOCKETS];
    int listener_count;
    http_t http;
    session_thread_t session_threads[MAX_SESSIONS];
    pthread_t threads[1 + MAX_SESSIONS]; /* the reload thread is the first */
    int thread_count;
    bool is_stopping, was_healthy;
} server_t;

static void mask_sighup(int how) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGHUP);
    pthread_sigmask(how, &set, NULL);
}

static void quit(int number) {
    (void)number;
    _exit(EXIT_SUCCESS);
}

void server_set_startup_signals(void) {
    signal(SIGTERM, quit);
    signal(SIGINT, quit);
    mask_sighup(SIG_BLOCK);
    signal(SIGPIPE, SIG_IGN);
}

static void on_grace_over(uv_timer_t *timer) {
    server_t *server = timer->data;
    connections_close(&server->service->connections);
}

static void stop(server_t *server, const rejection_t *rejection) {
    if (server->is_stopping)
        return;
    server->is_stopping = true;
    sd_notify(0, "STOPPING=1");
    scheduler_stop(server->service->scheduler);
    while (server->listener_count > 0)
        listener_stop(&server->listeners[--server->listener_count]);
    http_stop(&server->http);
    connections_dismiss(&server->service->connections, rejection);
    uv_timer_start(&server->grace, on_grace_over, GRACE_MS, 0);
}

static void shut_down(server_t *server) {
    rejection_t rejection;
    (void)REJECT(&rejection, SHUTTING_DOWN, "The daemon is shutting down.");
    stop(server, &rejection);
}

static bool check_backend(scheduler_t *scheduler, failure_t *failure) {
    failure_t cause;
    return !scheduler_has_failed(scheduler, &cause) ||
           FAIL(failure, "the back end failed: %.700s", cause.text);
}

static void on_wake(waker_t *handle) {
    server_t *server = handle->data;
    rejection_t rejection = {.code = TRAJD__V1__ERROR_CODE__ERROR_CODE_BACKEND_FAILED};
    if (!check_backend(server->service->scheduler, &rejection.failure))
        stop(server, &rejection);
    connections_advance(&server->service->connections);
}

static void wake_loop(void *context) {
    waker_send(context);
}

static void on_signal(uv_signal_t *handle, int number) {
    server_t *server = handle->data;
    if (number == SIGHUP) {
        scheduler_request_reload(server->service->scheduler);
        return;
    }
    LOG(LEVEL_INFO, "stopping on %s", number == SIGTERM ? "SIGTERM" : "SIGINT");
    shut_down(server);
}

static void on_watchdog(uv_timer_t *timer) {
    server_t *server = timer->data;
    snapshot_t snapshot;
    scheduler_snapshot(server->service->scheduler, &snapshot);
    if (snapshot.is_healthy)
        sd_notify(0, "WATCHDOG=1");
    else if (server->was_healthy && !server->is_stopping)
        LOG(LEVEL_ERROR, "%s, so the watchdog is no longer fed", snapshot.unhealthy_reason);
    server->was_healthy = snapshot.is_healthy;
}

static void *run_inference(void *context) {
    const session_thread_t *thread = context;
    inference_serve(thread->inference, thread->session);
    return NULL;
}

static void *run_reload(void *service) {
    cores_leave_realtime(((service_t *)service)->config);
    reload_run(service);
    return NULL;
}

static bool start_thread(server_t *server, const char *name, void *(*body)(void *), void *context,
                         failure_t *failure) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    int code = pthread_create(&server->threads[server->thread_count], &attributes, body, context);
    pthread_attr_destroy(&attributes);
    if (code != 0)
        return FAIL(failure, "cannot start the thread %s: %s", name, strerror(code));
    pthread_setname_np(server->threads[server->thread_count++], name);
    return true;
}

static bool start_inference(server_t *server, failure_t *failure) {
    service_t *service = server->service;
    for (int i = 0; i < service->facts.limits.max_sessions; i++) {
        server->session_threads[i] =
            (session_thread_t){&service->inference, scheduler_session(service->scheduler, i)};
        if (!start_thread(server, "trajd-inference", run_inference, &server->session_threads[i], failure))
            return false;
    }
    return true;
}

/* A stuck thread cannot be stopped, and the memory that it uses cannot be freed, so the process then exits at
 * once. */
static void join_threads(server_t *server, bool has_served) {
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += JOIN_S;
    for (int i = server->thread_count - 1; i >= 0; i--) {
        if (pthread_timedjoin_np(server->threads[i], NULL, &deadline) == 0)
            continue;
        snapshot_t snapshot;
        scheduler_snapshot(server->service->scheduler, &snapshot);
        LOG(LEVEL_WARNING, "exiting without waiting for the %s under way", i == 0 ? "reload" : "frame");
        for (int left = 0; left <= i; left++) /* any of them may still end before the process does */
            pthread_detach(server->threads[left]);
        _exit(has_served && snapshot.is_healthy ? EXIT_SUCCESS : EXIT_FAILURE);
    }
}

static void adopt(void *connections, int fd) {
    connections_adopt(connections, fd);
}

static bool make_room(void *connections) {
    return eviction_evict_one(connections);
}

static bool open_handles(server_t *server, failure_t *failure) {
    uv_timer_init(&server->loop, &server->grace);
    uv_timer_init(&server->loop, &server->watchdog);
    int code = waker_init(&server->loop, &server->wake, on_wake);
    server->grace.data = server->watchdog.data = server->wake.data = server;
    for (int i = 0; i < COUNT_OF(SIGNALS) && code == 0; i++) {
        code = uv_signal_init(&server->loop, &server->signals[i]);
        code = code ? code : uv_signal_start(&server->signals[i], on_signal, SIGNALS[i]);
        server->signals[i].data = server;
    }
    scheduler_set_waker(server->service->scheduler, wake_loop, &server->wake);
    return code == 0 || FAIL(failure, "cannot set up the event loop: %s", uv_strerror(code));
}

static bool open_listeners(server_t *server, const listen_sockets_t *sockets, failure_t *failure) {
    connections_t *connections = &server->service->connections;
    connections->loop = &server->loop;
    connections->timeout_ms = (uint64_t)server->service->config->client_timeout_ms;
    connections->token = sockets->token;
    if (sockets->has_http &&
        !http_start(&server->http, &server->loop, server->service->scheduler, &sockets->http, failure))
        return false;
    for (; server->listener_count < sockets->count; server->listener_count++) {
        const listen_socket_t *wanted = &sockets->sockets[server->listener_count];
        listener_t *next = &server->listeners[server->listener_count];
        *next =
            (listener_t){.socket = *wanted, .adopt = adopt, .make_room = make_room, .context = connections};
        if ((wanted->fd < 0 && !listen_open(&next->socket, &wanted->address, failure)) ||
            !listener_start(next, &server->loop, failure))
            return false;
    }
    return true;
}

static void announce_ready(server_t *server) {
    const daemon_facts_t *facts = &server->service->facts;
    char text[ADDRESS_TEXT_BYTES];
    if (server->http.mhd)
        LOG(LEVEL_INFO, "/healthz and /metrics are on %s",
            address_text(&server->http.listener.socket.address, text));
    for (int i = 0; i < server->listener_count; i++)
        LOG(LEVEL_INFO, "listening on %s", address_text(&server->listeners[i].socket.address, text));
    LOG(LEVEL_INFO,
        "ready: version " TRAJD_VERSION
        ", %s (%s), precision %s, threads %d, %.1f MB on the host, %.1f MB on the GPU",
        facts->backend, facts->device, facts->precision, facts->threads, megabytes(facts->host_bytes),
        megabytes(facts->device_bytes));
    sd_notifyf(0, "READY=1\nSTATUS=Serving on %s (%s)", facts->backend, facts->device);

    uint64_t watchdog_us;
    if (sd_watchdog_enabled(0, &watchdog_us) > 0)
        uv_timer_start(&server->watchdog, on_watchdog, 0, watchdog_us / 3000 + 1);
}

static void close_handle(uv_handle_t *handle, void *context) {
    (void)context;
    if (!uv_is_closing(handle))
        uv_close(handle, NULL);
}

bool server_run(service_t *service, const listen_sockets_t *sockets, failure_t *failure) {
    server_t server = {.service = service, .was_healthy = true};
    int code = uv_loop_init(&server.loop);
    if (code != 0)
        return FAIL(failure, "cannot start the event loop: %s", uv_strerror(code));
    processor_expect_threads(service->scheduler);
    bool is_serving = open_handles(&server, failure) &&
                      start_thread(&server, "trajd-reload", run_reload, service, failure) &&
                      start_inference(&server, failure) && open_listeners(&server, sockets, failure);
    if (is_serving) {
        cores_raise_event_loop(service->config);
        mask_sighup(SIG_UNBLOCK);
        announce_ready(&server);
    } else {
        shut_down(&server);
    }
    while (!server.is_stopping || service->connections.open_count > 0)
        uv_run(&server.loop, UV_RUN_ONCE);
    join_threads(&server, is_serving);

    mask_sighup(SIG_BLOCK);
    uv_walk(&server.loop, close_handle, NULL);
    uv_run(&server.loop, UV_RUN_DEFAULT);
    uv_loop_close(&server.loop);
    scheduler_set_waker(service->scheduler, NULL, NULL);
    waker_close(&server.wake);
    service->connections.loop = NULL;
    return is_serving && check_backend(service->scheduler, failure);
}
