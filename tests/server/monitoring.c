/* /healthz, /metrics, Status and the log. */
#include <sys/stat.h>

#include "base/log.h"
#include "tests/server/suites.h"

START_TEST(health_follows_inference) {
    const char *web = web_address();
    test_daemon daemon = prepared(WORDS(web_setting(web), "inference_timeout=50ms"));
    probe_t *probe = add_probe(&daemon);
    daemon_restart(&daemon);
    sleep_ms(100); /* being idle for longer than that is not being stuck */
    expect_text(http_ask(web, "GET", "/healthz"), " 200 OK");

    raw_socket raw = raw_session(daemon.address, NULL);
    hold(probe);
    raw_send_frame(&raw, traffic(0, 0));
    AWAIT(strstr(http_ask(web, "GET", "/healthz"), " 503 "));
    ck_assert(!status_of(&daemon).healthy);
    ck_assert(metric(http_ask(web, "GET", "/metrics"), "healthy") == 0);

    release_all(probe);
    expect_reply(&raw, 0, TRAJD_FRAME_OK);
    AWAIT(strstr(http_ask(web, "GET", "/healthz"), " 200 OK"));
    daemon_stop(&daemon);
}
END_TEST

START_TEST(status_has_the_back_ends_gauges_from_start_up_and_each_frame) {
    test_daemon daemon = prepared(NULL);
    probe_t *probe = add_probe(&daemon);
    daemon_restart(&daemon);
    ck_assert_uint_eq(status_of(&daemon).device_free_bytes, PROBE_FREE_BYTES);
    raw_socket raw = raw_session(daemon.address, NULL);
    for (int step = 0; step < 3; step++) {
        raw_send_frame(&raw, traffic(0, step));
        expect_reply(&raw, step, TRAJD_FRAME_OK);
        ck_assert_uint_eq(ask_status(&raw)->graph_nodes, probe->forecasts_begun);
    }
    daemon_stop(&daemon);
}
END_TEST

/* The odd model under a name of the same length that has to be escaped. */
static const char *awkward_model_setting(void) {
    size_t size;
    char *bytes = file_read(fixture_path("odd.safetensors"), &size);
    static const char usual[] = "formula-odd", awkward[sizeof usual] = "a\\\"}\\\\b\\n{c";
    char *name = memmem(bytes, size, usual, strlen(usual));
    ck_assert(name);
    memmove(name, awkward, sizeof awkward - 1);
    file_write(scratch_path("awkward"), bytes, size);
    return text_of("model=%s", scratch_path("awkward"));
}

START_TEST(metrics_count_what_happened_and_pass_promtool) {
    const char *web = web_address();
    test_daemon daemon = started(WORDS(web_setting(web), "max_forecasts=2", awkward_model_setting()));
    trajd_client *client = daemon_connect(&daemon, NULL);
    int polygons = map_polygons(traffic(0, 0)->map), encoded = 0;
    for (int step = 0; step < 4; step++)
        encoded += (int)predict(client, traffic(0, step))->polygons_encoded;
    predict(client, traffic(0, 1));
    raw_socket rude = raw_connect(daemon.address);
    raw_send_frame(&rude, traffic(0, 1));
    expect_error(&rude, ERROR_CODE(MALFORMED), "Hello");

    const char *page = http_ask(web, "GET", "/metrics");
    const struct {
        const char *series;
        int value;
    } expected[] = {
        {"frames_total{status=\"ok\"}", 4},
        {"frames_total{status=\"refused\"}", 1},
        {"frames_total{status=\"superseded\"}", 0},
        {"warnings_total{code=\"too_many_forecasts\"}", 4},
        {"warnings_total{code=\"frame_out_of_order\"}", 1},
        {"errors_total{code=\"malformed\"}", 1},
        {"steps_encoded_total", 4},
        {"polygons_encoded_total", encoded},
        {"frame_duration_seconds_count", 4},
        {"stage_duration_seconds_bucket{stage=\"gru\",le=\"+Inf\"}", 4},
        {"limit{limit=\"max_agents\"}", 8},
        {"limit_high_water{limit=\"max_agents\"}", TRAFFIC_AGENTS},
        {"limit_high_water{limit=\"max_forecasts\"}", 2},
        {"limit_high_water{limit=\"max_lanes\"}", polygons},
        {"limit_high_water{limit=\"max_sessions\"}", 1},
        {"sessions", 1},
    };
    for (int i = 0; i < COUNT_OF(expected); i++)
        ck_assert_msg(metric(page, expected[i].series) == expected[i].value, "%s is %g", expected[i].series,
                      metric(page, expected[i].series));
    ck_assert(encoded > 0 && metric(page, "polygons_reused_total") > 0 &&
              metric(page, "steps_reused_total") > 0);
    expect_text(page, "model=\"a\\\"}\\\\b\\\\x0");

    const char *promtool = getenv("TRAJD_PROMTOOL") ? getenv("TRAJD_PROMTOOL") : "promtool";
    if (*promtool) { /* `make check` runs without it */
        process_result checked = RUN("sh", "-c", "\"$0\" check metrics <\"$1\"", promtool,
                                     saved("metrics", strstr(page, "\r\n\r\n") + 4));
        ck_assert_msg(checked.status == 0, "promtool: %.700s%.700s", checked.out, checked.err);
    }
    daemon_stop(&daemon);
}
END_TEST

START_TEST(http_serves_nothing_else_and_silent_callers_keep_no_check_out) {
    const char *web = web_address();
    test_daemon daemon = started(WORDS(web_setting(web)));
    for (int i = 0; i < 100; i++)
        raw_connect(web);
    expect_text(http_ask(web, "GET", "/healthz"), "\r\n\r\nok\n");
    expect_text(http_ask(web, "HEAD", "/healthz?from=proxy"), " 200 OK");
    expect_text(http_ask(web, "GET", "/"), " 404 ");
    expect_text(http_ask(web, "DELETE", "/metrics"), " 405 ");
    ck_assert_ptr_null(strstr(http_ask(web, "\x01", ""), " 200 "));
    replayed(&daemon, 0, 0);
    daemon_stop(&daemon);
}
END_TEST

static void send_late_frames(trajd_client *client, int count) {
    for (int i = 0; i < count; i++)
        ck_assert_int_eq(predict(client, traffic(0, 1))->status, TRAJD_FRAME_REFUSED);
}

START_TEST(what_a_client_causes_is_logged_at_a_bounded_rate) {
    test_daemon daemon = started(NULL);
    int64_t started_ns = clock_now_ns();
    trajd_client *client = daemon_connect(&daemon, NULL);
    feed(client, traffic(0, 3));
    send_late_frames(client, 500);
    int periods = 2 + (int)((clock_now_ns() - started_ns) / (LOG_PERIOD_S * MS * 1000));
    int lines = occurrences(daemon_log(&daemon), ", frame 1, warning 1 of 1");
    ck_assert_int_ge(lines, LOG_BURST);
    ck_assert_int_le(lines, LOG_BURST * periods);
    ck_assert_uint_eq(status_of(&daemon).warnings, 500);
    daemon_stop(&daemon);
}
END_TEST

START_TEST(the_next_line_says_how_many_were_left_out) {
    const char *path = saved("log", "");
    ck_assert(freopen(path, "a", stderr));
    log_limit_t limit = {.period_start_ns = clock_now_ns() + PATIENCE_MS * MS}; /* a period that lasts */
    for (int i = 0; i < LOG_BURST + 7; i++)
        log_write(LEVEL_WARNING, &limit, "again");
    limit.period_start_ns = clock_now_ns() - LOG_PERIOD_S * MS * 1000;
    log_write(LEVEL_WARNING, &limit, "later");
    ck_assert_int_eq(occurrences(file_read(path, NULL), "again"), LOG_BURST);
    expect_text(file_read(path, NULL), "trajd: warning: later (7 more like this were not logged)\n");
}
END_TEST

START_TEST(a_log_that_nobody_reads_holds_up_no_frame) {
    test_daemon daemon = prepared(NULL);
    const char *pipe_path = scratch_path("pipe");
    ck_assert_int_eq(mkfifo(pipe_path, 0600), 0);
    int fd = open(pipe_path, O_RDWR | O_NONBLOCK);
    wrap(&daemon, WORDS("sh", "-c", "exec \"$@\" 2>\"$0\"", pipe_path));
    daemon_restart(&daemon);
    static char filler[1 << 12];
    while (write(fd, filler, sizeof filler) > 0)
        continue;
    trajd_client *client = daemon_connect(&daemon, NULL);
    feed(client, traffic(0, 3));
    send_late_frames(client, 100);
    ck_assert_int_lt(write(fd, filler, sizeof filler), 0);
    while (read(fd, filler, sizeof filler) > 0)
        continue;
    daemon_stop(&daemon);
}
END_TEST

START_TEST(journald_gets_priorities_and_a_client_cannot_forge_a_line) {
    test_daemon daemon = prepared(NULL);
    struct stat about;
    file_write(daemon.log_path, "", 0);
    ck_assert_int_eq(stat(daemon.log_path, &about), 0);
    /* A variable that was inherited names some other stream. */
    setenv("JOURNAL_STREAM", text_of("%ju:%ju", (uintmax_t)about.st_dev, (uintmax_t)about.st_ino + _i), 1);
    daemon_restart(&daemon);
    trajd_client *client = daemon_connect(&daemon, &(trajd_options){.client_name = "me\n<0>\x1b[2J%s"});
    feed(client, traffic(0, 3));
    send_late_frames(client, 1);
    daemon_stop(&daemon);
    const char *log = daemon_log(&daemon);
    expect_text(log, _i ? "\ntrajd: ready" : "\n<6>ready");
    expect_text(log, _i ? "\ntrajd: warning: connection" : "\n<4>connection");
    expect_text(log, "[2J%s\"\n");
    ck_assert(!strstr(log, "\n<0>") && !strchr(log, '\x1b'));
}
END_TEST

void add_monitoring(TCase *tests) {
    tcase_add_test(tests, health_follows_inference);
    tcase_add_test(tests, status_has_the_back_ends_gauges_from_start_up_and_each_frame);
    tcase_add_test(tests, metrics_count_what_happened_and_pass_promtool);
    tcase_add_test(tests, http_serves_nothing_else_and_silent_callers_keep_no_check_out);
    tcase_add_test(tests, what_a_client_causes_is_logged_at_a_bounded_rate);
    tcase_add_test(tests, the_next_line_says_how_many_were_left_out);
    tcase_add_test(tests, a_log_that_nobody_reads_holds_up_no_frame);
    tcase_add_loop_test(tests, journald_gets_priorities_and_a_client_cannot_forge_a_line, 0, 2);
}
