#include "tests/server/rig.h"

#include <dirent.h>

#include "client/lib/codec/encode.h"

void add_words(test_daemon *daemon, const char *const words[]) {
    int count = 0;
    while (daemon->argv[count])
        count++;
    for (; *words; words++) {
        ck_assert_int_lt(count + 1, DAEMON_MAX_ARGUMENTS);
        daemon->argv[count++] = *words;
    }
}

test_daemon prepared(const char *const settings[]) {
    static int count;
    count++;
    test_daemon daemon = {.address = text_of("unix:%s", scratch_path(text_of("%d.sock", count))),
                          .log_path = scratch_path(text_of("%d.log", count))};
    add_words(&daemon, WORDS(built_path("bin/trajd"), "--model", fixture_path("odd.safetensors"),
                             "--set=backend=cpu", "--set=threads=2", "--set=max_agents=8",
                             "--set=max_lanes=128", "--set=client_timeout=10min"));
    for (; settings && *settings; settings++)
        if (strncmp(*settings, "listen=", strlen("listen=")) == 0)
            daemon.address = *settings + strlen("listen=");
        else
            add_words(&daemon, WORDS("--set", *settings));
    add_words(&daemon, WORDS("--listen", daemon.address));
    return daemon;
}

void wrap(test_daemon *daemon, const char *const command[]) {
    test_daemon inner = *daemon;
    memset(daemon->argv, 0, sizeof daemon->argv);
    add_words(daemon, command);
    add_words(daemon, inner.argv);
}

probe_t *add_probe(test_daemon *daemon) {
    const char *path = text_of("%s.probe", daemon->log_path);
    probe_t *probe = probe_map(path);
    ck_assert(probe);
    daemon->argv[0] = built_path("tests/trajd-probed");
    wrap(daemon, WORDS("env", text_of(PROBE_VARIABLE "=%s", path)));
    return probe;
}

test_daemon started(const char *const settings[]) {
    test_daemon daemon = prepared(settings);
    daemon_restart(&daemon);
    return daemon;
}

void expect_refusal(const test_daemon *daemon, const char *cause) {
    process_result result = process_run(daemon->argv);
    expect_text(result.err, cause);
    ck_assert_msg(result.status == 1 && !*result.out && !strstr(result.err, "listening on") &&
                      !strstr(result.err, "Sanitizer"),
                  "status %d: %.1500s", result.status, result.err);
}

void hold(probe_t *probe) {
    probe->held_forecast = probe->forecasts_begun + 1;
}

void await_held(probe_t *probe) {
    AWAIT(probe->forecasts_begun == probe->held_forecast);
}

void release_one(probe_t *probe) {
    probe->held_forecast++;
}

void release_all(probe_t *probe) {
    probe->held_forecast = 0;
}

trajd_frame *traffic(uint64_t seed, int step) {
    static world *places[4];
    static draft frame_draft;
    ck_assert_uint_lt(seed, COUNT_OF(places));
    if (!places[seed])
        places[seed] = world_drive(seed, TRAFFIC_AGENTS, 96);
    trajd_frame *frame = world_frame(places[seed], &frame_draft, step, step);
    frame->map = step == 0 ? world_map(places[seed]) : NULL;
    return frame;
}

trajd_forecast *replayed(const test_daemon *daemon, uint64_t seed, int last_step) {
    trajd_client *client = daemon_connect(daemon, NULL);
    for (int step = 0; step < last_step; step++)
        feed(client, traffic(seed, step));
    trajd_forecast *last = predict(client, traffic(seed, last_step));
    trajd_close(client);
    ck_assert_uint_eq(last->agent_count, TRAFFIC_AGENTS);
    return last;
}

Trajd__V1__Hello plain_hello(void) {
    Trajd__V1__Hello hello = TRAJD__V1__HELLO__INIT;
    hello.has_protocol_version = true;
    hello.protocol_version = WIRE_PROTOCOL_VERSION;
    return hello;
}

raw_socket status_connection(const test_daemon *daemon) {
    Trajd__V1__Hello hello = plain_hello();
    hello.has_status_only = hello.status_only = true;
    return raw_session(daemon->address, &hello);
}

void send_status_request(raw_socket *raw) {
    wire_message_t request = encode_status_request();
    ck_assert(raw_send_bytes(raw, request.bytes, request.size));
    free(request.bytes);
}

const Trajd__V1__Status *ask_status(raw_socket *raw) {
    send_status_request(raw);
    const Trajd__V1__Reply *answer = raw_receive(raw);
    ck_assert(answer && answer->body_case == TRAJD__V1__REPLY__BODY_STATUS);
    return answer->status;
}

Trajd__V1__Status status_of(const test_daemon *daemon) {
    raw_socket raw = status_connection(daemon);
    Trajd__V1__Status status = *ask_status(&raw);
    raw.last = NULL; /* the status points into it */
    raw_close(&raw);
    return status;
}

void await_loop(const test_daemon *daemon) {
    status_of(daemon); /* two exchanges, so the second comes a whole round of the loop later */
}

int list_threads(pid_t pid, pid_t threads[MAX_THREADS]) {
    DIR *folder = opendir(text_of("/proc/%d/task", pid));
    ck_assert_ptr_nonnull(folder);
    int count = 0;
    for (const struct dirent *entry; count < MAX_THREADS && (entry = readdir(folder)) != NULL;)
        if (entry->d_name[0] != '.')
            threads[count++] = (pid_t)strtol(entry->d_name, NULL, 10);
    closedir(folder);
    return count;
}

bool is_asleep(const test_daemon *daemon) {
    pid_t threads[MAX_THREADS];
    for (int i = list_threads(daemon->pid, threads) - 1; i >= 0; i--)
        if (!strstr(file_read(text_of("/proc/%d/task/%d/status", daemon->pid, threads[i]), NULL),
                    "State:\tS"))
            return false;
    return true;
}

void expect_error(raw_socket *raw, Trajd__V1__ErrorCode code, const char *part) {
    const Trajd__V1__Reply *answer = raw_receive(raw);
    ck_assert_msg(answer && answer->body_case == TRAJD__V1__REPLY__BODY_ERROR, "no Error with \"%s\"", part);
    expect_text(answer->error->message, part);
    ck_assert_int_eq(answer->error->code, code);
    ck_assert_ptr_null(raw_receive(raw));
    raw_close(raw);
}

trajd_forecast *expect_reply(raw_socket *raw, int frame_id, trajd_frame_status status) {
    trajd_forecast *answer = raw_receive_forecast(raw);
    ck_assert_uint_eq(answer->frame_id, frame_id);
    ck_assert_str_eq(trajd_frame_status_name(answer->status), trajd_frame_status_name(status));
    return answer;
}

const char *http_ask(const char *address, const char *method, const char *path) {
    raw_socket raw = raw_connect(address);
    const char *request = text_of("%s %s HTTP/1.0\r\n\r\n", method, path), *response = "";
    ck_assert(raw_send_bytes(&raw, request, strlen(request)));
    char block[1 << 15];
    for (ssize_t size; (size = read(raw.fd, block, sizeof block)) > 0;)
        response = text_of("%s%.*s", response, (int)size, block);
    raw_close(&raw);
    return response;
}

const char *web_address(void) {
    return text_of("tcp:127.0.0.1:%d", free_port());
}

const char *web_setting(const char *address) {
    return text_of("http_listen=%s", address + strlen("tcp:"));
}

double metric(const char *page, const char *series) {
    return number_after(page, text_of("\ntrajd_%s ", series));
}

int occurrences(const char *text, const char *part) {
    int count = 0;
    for (; (text = strstr(text, part)) != NULL; text++)
        count++;
    return count;
}

const char *saved(const char *name, const char *text) {
    const char *path = scratch_path(name);
    file_write(path, text, strlen(text));
    return path;
}

double number_after(const char *text, const char *key) {
    expect_text(text, key);
    return strtod(strstr(text, key) + strlen(key), NULL);
}
