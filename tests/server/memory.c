/* The plan, the budget and --check, and that a running daemon keeps to them. */
#include <jansson.h>
#include <math.h>

#include "client/lib/codec/encode.h"
#include "tests/server/suites.h"

static json_t *plan_of(test_daemon daemon) {
    add_words(&daemon, WORDS("--plan", "--json"));
    process_result result = process_run(daemon.argv);
    json_t *plan = json_loads(result.out, 0, NULL);
    ck_assert_msg(result.status == 0 && plan, "%.1500s", result.err);
    return plan;
}

/* Without the rig's small limits. */
static test_daemon at_defaults(const char *const settings[]) {
    test_daemon daemon =
        prepared(WORDS("model=config/starter.safetensors", "max_agents=auto", "max_lanes=auto"));
    for (; settings && *settings; settings++)
        add_words(&daemon, WORDS("--set", *settings));
    return daemon;
}

static int64_t integer(const json_t *object, const char *key) {
    ck_assert_msg(json_is_integer(json_object_get(object, key)), "no number %s", key);
    return json_integer_value(json_object_get(object, key));
}

static int64_t limit(const json_t *plan, const char *key) {
    return integer(json_object_get(plan, "limits"), key);
}

static int64_t total_bytes(const json_t *plan) {
    return integer(plan, "host_bytes") + integer(plan, "device_bytes") + integer(plan, "base_bytes");
}

static int64_t status_bytes(pid_t pid, const char *key) {
    return (int64_t)number_after(file_read(text_of("/proc/%d/status", pid), NULL), key) << 10;
}

START_TEST(the_plan_adds_up_and_needs_no_gpu) {
    test_daemon daemon = at_defaults(WORDS(_i ? "backend=cuda" : "backend=cpu", "cuda_library=/nowhere"));
    json_t *plan = plan_of(daemon), *part;
    ck_assert_int_eq(integer(plan, "version"), 1);
    ck_assert_int_eq(integer(plan, "device_bytes") > 0, _i);
    ck_assert(limit(plan, "max_agents") >= 256 && limit(plan, "max_sessions") >= 4 &&
              limit(plan, "max_lanes") >= 8192);
    add_words(&daemon, WORDS("--plan"));
    const char *table = process_run(daemon.argv).out;
    ck_assert_int_eq(strstr(table, "start-up check") != NULL, _i);
    expect_text(table, text_of("(%jd bytes)", (intmax_t)integer(plan, _i ? "device_bytes" : "host_bytes")));
    for (int device = 0; device < 2; device++) {
        int64_t sum = 0;
        size_t index;
        json_array_foreach(json_object_get(plan, device ? "device" : "host"), index, part) {
            sum += integer(part, "bytes");
            expect_text(table, json_string_value(json_object_get(part, "name")));
            expect_text(table, json_string_value(json_object_get(part, "driven_by")));
        }
        ck_assert_int_eq(sum, integer(plan, device ? "device_bytes" : "host_bytes"));
    }
}
END_TEST

static const char *budget(int64_t bytes) {
    return text_of("memory_budget=%jd", (intmax_t)bytes);
}

START_TEST(a_budget_shrinks_the_chunk_before_any_capacity) {
    json_t *full = plan_of(at_defaults(NULL));
    json_t *enough = plan_of(at_defaults(WORDS(budget(total_bytes(full)))));
    ck_assert(json_equal(enough, full));
    json_t *tight = plan_of(at_defaults(WORDS(budget(total_bytes(full) - 1))));
    ck_assert_int_lt(limit(tight, "decode_chunk"), limit(full, "decode_chunk"));
    json_object_del(json_object_get(full, "limits"), "decode_chunk");
    json_object_del(json_object_get(tight, "limits"), "decode_chunk");
    ck_assert(json_equal(json_object_get(full, "limits"), json_object_get(tight, "limits")));
}
END_TEST

START_TEST(a_budget_keeps_the_limits_that_are_set_and_says_what_it_chose) {
    int64_t bytes = total_bytes(plan_of(at_defaults(NULL))) * 2 / 3;
    test_daemon daemon = at_defaults(WORDS(budget(bytes), "max_sessions=4"));
    json_t *plan = plan_of(daemon);
    ck_assert_int_le(total_bytes(plan), bytes);
    ck_assert_int_eq(limit(plan, "max_sessions"), 4);
    daemon_restart(&daemon);
    ck_assert_int_eq(status_of(&daemon).host_bytes, integer(plan, "host_bytes"));
    expect_text(daemon_log(&daemon), text_of("max_lanes = %d (from 8192)", (int)limit(plan, "max_lanes")));
    replayed(&daemon, 0, 1);
    ck_assert(IS_SANITIZED || status_bytes(daemon.pid, "VmHWM:") <= bytes);
    daemon_stop(&daemon);
}
END_TEST

START_TEST(too_small_a_budget_names_the_smallest_that_works) {
    test_daemon daemon = at_defaults(WORDS("memory_budget=1M"));
    expect_refusal(&daemon, "the smallest workable budget");
    int64_t least = (int64_t)number_after(process_run(daemon.argv).err, "that are set is ") << 20;
    ck_assert_int_le(total_bytes(plan_of(at_defaults(WORDS(budget(least))))), least);
    daemon = at_defaults(WORDS(budget(least - (1 << 20))));
    expect_refusal(&daemon, "the smallest workable budget");
}
END_TEST

/* RLIMIT_DATA counts the threads' stacks in full, resident or not, so they are kept small. */
static void cap_memory(test_daemon *daemon, int64_t bytes) {
    if (!IS_SANITIZED)
        wrap(daemon, WORDS("prlimit", text_of("--data=%jd", (intmax_t)bytes), "--stack=2097152"));
}

/* The cap is also what keeps the huge plan from being tried on a machine that has terabytes. */
START_TEST(a_plan_that_does_not_fit_is_refused_at_start_up) {
    test_daemon huge = prepared(WORDS("max_sessions=256", "max_agents=16384", "max_lanes=1048576")),
                small = prepared(NULL);
    int64_t cap_bytes = integer(plan_of(small), "host_bytes");
    bool exceeds_machine =
        integer(plan_of(huge), "host_bytes") > sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    cap_memory(&huge, cap_bytes);
    cap_memory(&small, cap_bytes);
    expect_refusal(&huge, exceeds_machine ? "the plan needs" : "which limits to lower");
    expect_refusal(&small, "`trajd --plan` shows which limits to lower");
}
END_TEST

START_TEST(check_runs_a_frame_that_reaches_every_limit) {
    test_daemon daemon =
        prepared(WORDS("max_forecasts=6", "max_resident_polygons=40", "max_map_points=3000"));
    cap_memory(&daemon, total_bytes(plan_of(daemon)));
    add_words(&daemon, WORDS("--check"));
    process_result result = process_run(daemon.argv);
    ck_assert_msg(result.status == 0, "%.1500s", result.err);
    expect_text(result.out, "\nsteady, usual scene");
    expect_text(result.out, "\nworst ");

    test_daemon serving = started(NULL);
    const int expected[] = {8, 6, (int)status_of(&serving).model->history_steps - 1, 128, 40, 3000};
    char *cell = strstr(result.out, "\nworst ") + strlen("\nworst ");
    for (int i = 0; i < COUNT_OF(expected); i++)
        ck_assert_int_eq(strtol(cell, &cell, 10), expected[i]);
    daemon_stop(&serving);
}
END_TEST

START_TEST(nothing_is_allocated_across_100_frames) {
    test_daemon daemon = prepared(WORDS("max_forecasts=2"));
    probe_t *probe = add_probe(&daemon);
    daemon_restart(&daemon);
    trajd_client *client = daemon_connect(&daemon, NULL);
    await_loop(&daemon);
    AWAIT(is_asleep(&daemon)); /* a sanitizer allocates as each thread starts, which may be late */
    long before = probe->allocations;
    int64_t mapped_bytes = status_bytes(daemon.pid, "VmSize:");
    ck_assert_int_gt(before, 0);

    /* With new maps, bad agents, refusals, resets, and frames sent ahead. */
    for (int step = 0; step < 100; step++) {
        const trajd_map *map = traffic(step / 25, 0)->map;
        trajd_frame *frame = traffic(step / 25, step % 10 == 9 ? step - 2 : step);
        frame->map = step % 5 == 0 ? map : NULL;
        if (step % 7 == 6)
            draft_states((trajd_agent *)frame->agents)->x = NAN;
        if (step % 40 == 39)
            ck_assert_int_eq(trajd_reset(client, NULL), TRAJD_OK);
        ck_assert_int_eq(trajd_send(client, frame, NULL), TRAJD_OK);
        for (trajd_forecast *answer; step % 3 != 1 && trajd_in_flight(client) > 0;)
            ck_assert_int_eq(trajd_receive(client, PATIENCE_MS, &answer, NULL), TRAJD_OK);
    }
    ck_assert_int_eq(probe->allocations, before);
    ck_assert_int_eq(status_bytes(daemon.pid, "VmSize:"), mapped_bytes);
    Trajd__V1__Status status = status_of(&daemon);
    ck_assert_uint_eq(status.frames_ok + status.frames_superseded + status.frames_refused, 100);
    ck_assert(status.frames_ok >= 50 && status.frames_refused > 0);
    daemon_stop(&daemon);
}
END_TEST

/* ---- Every limit, reached and passed ---- */

enum { SESSIONS = 2, AGENTS = 12, FORECASTS = 10, LANES = 64, POINTS = 64 * 30, RESIDENT = 48 };

/* Agents side by side with their whole history, and lanes among them that have POINTS / LANES vertices. */
static trajd_frame *crowd(int step, int agents, int lanes, int extra_points) {
    enum { LINE = POINTS / LANES / 3, HISTORY = 40 };
    static draft frame_draft;
    static trajd_map map;
    trajd_frame *frame = draft_begin(&frame_draft, step * STEP_NS);
    for (int i = 0; i < agents; i++) {
        trajd_agent *agent = draft_agent(&frame_draft, text_of("%064d", i), TRAJD_AGENT_VEHICLE);
        for (int age = 0; age < HISTORY; age++)
            draft_state(agent,
                        (trajd_state){.timestamp_ns = (step - age) * STEP_NS, .x = 0.01 * step, .y = i});
    }
    trajd_lane *items = allocate((size_t)lanes, sizeof *items);
    for (int i = 0; i < lanes; i++) {
        trajd_point *points = allocate((size_t)LINE + (size_t)extra_points, sizeof *points);
        for (int k = 0; k < LINE + extra_points; k++)
            points[k] = (trajd_point){k + (i < RESIDENT || step % 2 ? 0 : 1e5), 0.1 * i};
        items[i] = (trajd_lane){.id = i,
                                .centerline = {points, LINE + (i == 0 ? extra_points : 0)},
                                .left_boundary = {points, LINE},
                                .right_boundary = {points, LINE}};
    }
    map = (trajd_map){.lanes = items, .lane_count = (size_t)lanes};
    frame->map = &map;
    return frame;
}

static trajd_forecast *answer_to(raw_socket *raw, const trajd_frame *frame, trajd_frame_status status) {
    raw_send_frame(raw, frame);
    return expect_reply(raw, (int)frame->id, status);
}

static void pass_scene_limits(raw_socket *raw, bool is_first) {
    trajd_forecast *answer = answer_to(raw, crowd(0, FORECASTS, LANES, 0), TRAJD_FRAME_OK);
    ck_assert(answer->agent_count == FORECASTS && answer->polygons_encoded == (is_first ? RESIDENT : 0));
    expect_warning_count(answer, 0);
    answer = answer_to(raw, crowd(2, AGENTS, LANES, 0), TRAJD_FRAME_OK);
    expect_warning_count(answer, AGENTS - FORECASTS);
    expect_warning(answer, TRAJD_WARNING_TOO_MANY_FORECASTS, text_of("%064d", AGENTS - 1));

    answer = answer_to(raw, crowd(3, AGENTS + 1, LANES, 0), TRAJD_FRAME_OK); /* every lane is near now */
    ck_assert_uint_eq(answer->agent_count, FORECASTS);
    expect_warning(answer, TRAJD_WARNING_TOO_MANY_AGENTS, text_of("%064d", AGENTS));
    expect_warning(answer, TRAJD_WARNING_TOO_MANY_POLYGONS, NULL);
    answer = answer_to(raw, crowd(4, 1, LANES + 1, 0), TRAJD_FRAME_REFUSED);
    expect_text(forecast_warnings_text(answer), "max_lanes");
    answer = answer_to(raw, crowd(4, 1, LANES, 1), TRAJD_FRAME_REFUSED);
    expect_text(forecast_warnings_text(answer), "max_map_points");
}

/* A frame that the ego's id pads to exactly this size. */
static wire_message_t padded_frame(size_t size) {
    trajd_frame frame = {.id = 9, .timestamp_ns = 9 * STEP_NS, .ego_id = text_of("%*s", (int)size - 100, "")};
    frame.ego_id = text_of("%s%*s", frame.ego_id, (int)(size - encode_frame(&frame).body_size), "");
    wire_message_t message = encode_frame(&frame);
    ck_assert_uint_eq(message.body_size, size);
    return message;
}

static void pass_message_limits(raw_socket raw[SESSIONS], size_t max_message_bytes) {
    wire_message_t largest = padded_frame(max_message_bytes), larger = padded_frame(max_message_bytes + 1);
    raw_send_bytes(&raw[0], largest.bytes, largest.size);
    expect_reply(&raw[0], 9, TRAJD_FRAME_OK);
    raw_send_bytes(&raw[0], larger.bytes, larger.size - larger.body_size);
    expect_error(&raw[0], ERROR_CODE(MESSAGE_TOO_LARGE), "max_message_bytes");

    /* Four bytes each as sent, and a hundred once unpacked. */
    size_t count = max_message_bytes / 5;
    trajd_frame swollen = {.agents = allocate(count, sizeof(trajd_agent)), .agent_count = count};
    raw_send_frame(&raw[1], &swollen);
    expect_error(&raw[1], ERROR_CODE(MESSAGE_TOO_LARGE), "unpacks to more than");
}

START_TEST(under_a_cap_every_limit_can_be_reached_and_passed) {
    test_daemon daemon =
        prepared(WORDS(text_of("max_sessions=%d", SESSIONS), text_of("max_agents=%d", AGENTS),
                       text_of("max_forecasts=%d", FORECASTS), text_of("max_lanes=%d", LANES),
                       text_of("max_map_points=%d", POINTS), text_of("max_resident_polygons=%d", RESIDENT),
                       text_of("max_neighbours=%d", RESIDENT)));
    json_t *plan = plan_of(daemon);
    cap_memory(&daemon, total_bytes(plan));
    daemon_restart(&daemon);
    long idle_kb = process_resident_kb(daemon.pid);

    raw_socket raw[SESSIONS];
    for (int i = 0; i < SESSIONS; i++) {
        raw[i] = raw_session(daemon.address, NULL);
        pass_scene_limits(&raw[i], i == 0);
    }
    raw_socket extra = raw_connect(daemon.address);
    raw_send_hello(&extra, NULL);
    expect_error(&extra, ERROR_CODE(TOO_MANY_SESSIONS), "max_sessions is 2");
    kill(daemon.pid, SIGHUP);
    file_await(daemon.log_path, "reloaded the model");
    pass_message_limits(raw, (size_t)limit(plan, "max_message_bytes"));

    if (!IS_SANITIZED) {
        ck_assert_int_ge(idle_kb << 10, integer(plan, "host_bytes"));
        ck_assert_int_le(process_resident_kb(daemon.pid), idle_kb + 2048);
        ck_assert_int_le(status_bytes(daemon.pid, "VmHWM:"), total_bytes(plan));
    }
    daemon_stop(&daemon);
}
END_TEST

void add_memory(TCase *tests) {
    tcase_add_loop_test(tests, the_plan_adds_up_and_needs_no_gpu, 0, 2);
    tcase_add_test(tests, a_budget_shrinks_the_chunk_before_any_capacity);
    tcase_add_test(tests, a_budget_keeps_the_limits_that_are_set_and_says_what_it_chose);
    tcase_add_test(tests, too_small_a_budget_names_the_smallest_that_works);
    if (!IS_SANITIZED)
        tcase_add_test(tests, a_plan_that_does_not_fit_is_refused_at_start_up);
    tcase_add_test(tests, check_runs_a_frame_that_reaches_every_limit);
    tcase_add_test(tests, nothing_is_allocated_across_100_frames);
    tcase_add_test(tests, under_a_cap_every_limit_can_be_reached_and_passed);
}
