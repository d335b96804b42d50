/* The real daemon on the emulated GPU: changing scenes against the CPU's forecasts, and injected faults. */
#include <signal.h>
#include <stdlib.h>

#include "base/numbers.h"
#include "tests/cuda/gpu_status.h"
#include "tests/support/expect.h"

/* tests/cuda/startup.c tests the check and the tuning, which are slow on the emulator. */
#define UNPROVED "cuda_check=false", "cuda_variants=default"
#define SMALL "max_sessions=1", "max_agents=64", "max_forecasts=64", "decode_chunk=24", UNPROVED

static const char *library_setting(void) {
    const char *path = getenv("TRAJD_TEST_CUDA_LIBRARY");
    return text_of("cuda_library=%s", path ? path : built_path("tests/cuda/libtrajd-cuda.so"));
}

/* Two daemons that get the same frames, one on a GPU and one on the CPU. */
typedef struct {
    test_daemon gpu, cpu;
    trajd_client *to_gpu, *to_cpu;
    world *traffic;
    draft made;
} daemon_pair_t;

/* Uses the second GPU, so that any thread that forgets to select it fails. */
static daemon_pair_t pair_start(const char *setting) {
    daemon_pair_t pair = {.gpu = DAEMON("odd", "backend=cuda", library_setting(), "device=1", SMALL, setting),
                          .cpu = DAEMON("odd", SMALL, setting, "precision=exact"),
                          .traffic = world_crowd(3, 40)};
    pair.to_gpu = daemon_connect(&pair.gpu, NULL);
    pair.to_cpu = daemon_connect(&pair.cpu, NULL);
    return pair;
}

/* How the forecasts differ, or NULL. */
static const char *pair_step(daemon_pair_t *pair, int first_step, int step, int agents, const trajd_map *map,
                             tolerance allowed) {
    trajd_frame frame = *world_frame(pair->traffic, &pair->made, first_step, step);
    frame.agent_count = (size_t)agents;
    frame.map = map;
    trajd_forecast *got = predict(pair->to_gpu, &frame), *wanted = predict(pair->to_cpu, &frame);
    ck_assert_int_eq(got->agent_count, agents);
    const char *difference = forecast_difference(got, wanted, allowed);
    trajd_forecast_free(got);
    trajd_forecast_free(wanted);
    return difference;
}

static const trajd_map *nearby(daemon_pair_t *pair, double radius_m) {
    trajd_state first = world_state(pair->traffic, 0, 0);
    return world_crop(pair->traffic, first.x, first.y, radius_m);
}

static void pair_stop(daemon_pair_t *pair) {
    trajd_close(pair->to_gpu);
    trajd_close(pair->to_cpu);
    daemon_stop(&pair->gpu);
    daemon_stop(&pair->cpu);
}

START_TEST(a_changing_scene_is_one_graph_a_frame_in_fixed_memory) {
    daemon_pair_t pair = pair_start(_i ? "max_neighbours=7" : "max_neighbours=300");
    uint64_t free_bytes = gpu_status_of(pair.to_gpu).free_bytes;
    const int agents[] = {17, 16, 33, 40, 0, 1, 32, 40};
    expect_none(pair_step(&pair, 0, 3, 17, nearby(&pair, 50), USUAL));
    for (int i = 0; i < COUNT_OF(agents); i++) {
        const trajd_map *map = i == 3 ? nearby(&pair, 160) : i == 7 ? &(trajd_map){0} : NULL;
        expect_none(pair_step(&pair, 4 + i, 4 + i, agents[i], map, USUAL));
        gpu_status_t status = gpu_status_of(pair.to_gpu);
        ck_assert_uint_eq(status.free_bytes, free_bytes);
        ck_assert(agents[i] == 0 || status.graph_nodes > 0);
    }
    pair_stop(&pair);
}
END_TEST

START_TEST(reloaded_weights_have_graphs_of_their_own) {
    daemon_pair_t pair = pair_start("precision=exact");
    uint64_t free_bytes = gpu_status_of(pair.to_gpu).free_bytes;
    expect_none(pair_step(&pair, 0, 2, 5, nearby(&pair, 40), USUAL));
    kill(pair.gpu.pid, SIGHUP);
    while (gpu_status_of(pair.to_gpu).reloads == 0)
        sleep_ms(10);
    expect_none(pair_step(&pair, 3, 3, 5, NULL, USUAL));
    gpu_status_t status = gpu_status_of(pair.to_gpu);
    ck_assert(status.graph_nodes > 0 && status.free_bytes == free_bytes);
    pair_stop(&pair);
}
END_TEST

START_TEST(results_repeat_exactly_in_any_order_and_with_any_block_size) {
    const char *gpus[][2] = {{"forward", "1"}, {"reverse", "132"}, {"random", "12"}};
    world *traffic = world_crowd(5, 12);
    draft made = {0};
    trajd_frame *frame = world_frame(traffic, &made, 0, 2);
    frame->map = world_crop(traffic, frame->agents[0].states[0].x, frame->agents[0].states[0].y, 50);
    trajd_forecast *results[COUNT_OF(gpus)];
    for (int i = 0; i < COUNT_OF(gpus); i++) {
        setenv("TRAJD_EMULATOR_ORDER", gpus[i][0], 1);
        setenv("TRAJD_EMULATOR_MULTIPROCESSORS", gpus[i][1], 1);
        test_daemon daemon = DAEMON("odd", "backend=cuda", library_setting(), SMALL);
        trajd_client *client = daemon_connect(&daemon, NULL);
        results[i] = predict(client, frame);
        expect_same(results[i], results[0], EXACTLY);
        trajd_close(client);
        daemon_stop(&daemon);
    }
}
END_TEST

START_TEST(fast_rounds_the_large_products_and_stays_close) {
    setenv("TRAJD_EMULATOR_CAPABILITY", _i ? "75" : "90", 1);
    daemon_pair_t pair = pair_start("precision=fast");
    expect_text(daemon_log(&pair.gpu), _i ? "float16 tensor cores" : "TF32 tensor cores");
    uint64_t free_bytes = gpu_status_of(pair.to_gpu).free_bytes;
    expect_none(pair_step(&pair, 0, 3, 10, nearby(&pair, 50), (tolerance){0.05, 0.005}));
    ck_assert(pair_step(&pair, 4, 4, 10, NULL, USUAL));
    ck_assert_uint_eq(gpu_status_of(pair.to_gpu).free_bytes, free_bytes);
    pair_stop(&pair);
}
END_TEST

static const struct {
    const char *variable, *value, *device, *messages[3];
} START_FAULTS[] = {
    {"TRAJD_EMULATOR_NO_DRIVER", "1", "device=0", {"cudaErrorInsufficientDriver", "no NVIDIA driver"}},
    {"TRAJD_EMULATOR_NO_DRIVER", "0", "device=2", {"device = 2", "Emulated GPU (device 1, GPU-b0b1"}},
    {"TRAJD_EMULATOR_MEMORY_MIB",
     "20",
     "device=1",
     {" MiB of GPU memory", "20 MiB are free on Emulated GPU (device 1", "lower max_sessions"}},
};

static void expect_cause(const char *log, int fault) {
    for (int i = 0; i < 3 && START_FAULTS[fault].messages[i]; i++)
        expect_text(log, START_FAULTS[fault].messages[i]);
}

START_TEST(backend_cuda_fails_loudly) {
    setenv(START_FAULTS[_i].variable, START_FAULTS[_i].value, 1);
    process_result ended = RUN(built_path("bin/trajd"), "--model", fixture_path("odd.safetensors"),
                               "--listen", text_of("unix:%s", scratch_path("trajd.sock")), "--set",
                               "backend=cuda", "--set", library_setting(), "--set", START_FAULTS[_i].device);
    ck_assert_msg(ended.status > 0 && ended.status < 128, "status %d: %s", ended.status, ended.err);
    expect_cause(ended.err, _i);
}
END_TEST

static void expect_auto_to_choose(const char *backend, test_daemon *daemon) {
    trajd_client *client = daemon_connect(daemon, NULL);
    ck_assert_str_eq(trajd_get_info(client)->backend, backend);
    draft made = {0};
    feed(client, world_frame(world_crowd(1, 3), &made, 0, 1));
    trajd_close(client);
    daemon_stop(daemon);
}

START_TEST(backend_auto_falls_back_and_says_why) {
    setenv(START_FAULTS[_i].variable, START_FAULTS[_i].value, 1);
    test_daemon daemon = DAEMON("odd", "backend=auto", library_setting(), START_FAULTS[_i].device, SMALL);
    expect_auto_to_choose("cpu", &daemon);
    expect_cause(daemon_log(&daemon), _i);
}
END_TEST

START_TEST(backend_auto_prefers_the_gpu) {
    test_daemon daemon = DAEMON("odd", "backend=auto", library_setting(), SMALL);
    expect_auto_to_choose("cuda", &daemon);
}
END_TEST

START_TEST(a_poisoned_context_is_answered_logged_and_ends_the_process) {
    setenv("TRAJD_EMULATOR_FAULT_AT_GRAPH", "6", 1);
    test_daemon daemon = DAEMON("odd", "backend=cuda", library_setting(), SMALL);
    raw_socket raw = raw_session(daemon.address, NULL);
    world *traffic = world_crowd(1, 3);
    draft made = {0};
    const Trajd__V1__Reply *answer;
    int step = 0;
    do {
        ck_assert(step < 6 && raw_send_frame(&raw, world_frame(traffic, &made, step, step)));
        answer = raw_receive(&raw);
        ck_assert(answer);
    } while (answer->body_case == TRAJD__V1__REPLY__BODY_FORECAST && ++step);
    ck_assert_int_gt(step, 0);
    ck_assert_int_eq(answer->body_case, TRAJD__V1__REPLY__BODY_ERROR);
    ck_assert_int_eq(answer->error->code, TRAJD__V1__ERROR_CODE__ERROR_CODE_BACKEND_FAILED);
    expect_text(answer->error->message, "cudaErrorIllegalAddress");
    int status = process_wait(daemon.pid);
    ck_assert_msg(status > 0 && status < 128, "status %d", status);
    expect_text(daemon_log(&daemon), "cudaErrorIllegalAddress");
    expect_text(daemon_log(&daemon), "a kernel faulted");
}
END_TEST

static void expect_model_agents_agree(const trajd_forecast *got, const trajd_forecast *wanted,
                                      size_t by_model) {
    size_t count = 0;
    for (const trajd_agent_forecast *agent = got->agents; agent < got->agents + got->agent_count; agent++)
        if (agent->source == TRAJD_SOURCE_MODEL && ++count)
            expect_none(agent_difference(agent, forecast_agent(wanted, agent->id), USUAL));
    ck_assert_uint_eq(count, by_model);
}

/* The emulator is slow, so beside a deadline of 8 ms the other session's work is cut into the smallest
 * slices. */
START_TEST(deadlines_and_slices_change_no_forecast) {
    enum { AGENTS = 7, FORECASTS = 5, STEPS = 3 };
    test_daemon gpu = DAEMON("odd", "backend=cuda", library_setting(), "device=1", SMALL, "max_sessions=2",
                             "max_forecasts=5"),
                cpu = DAEMON("odd", SMALL, "max_forecasts=5");
    daemon_pair_t pair = {gpu, cpu, daemon_connect(&gpu, &(trajd_options){.deadline_ns = 600000 * MS}),
                          daemon_connect(&cpu, NULL), .traffic = world_crowd(3, AGENTS)};
    trajd_client *hurried =
        daemon_connect(&gpu, &(trajd_options){.deadline_ns = 8 * MS, .priority = TRAJD_SESSION_HIGH});
    trajd_frame *frame = world_frame(pair.traffic, &pair.made, 0, STEPS);
    frame->map = nearby(&pair, 40);
    ck_assert_int_eq(trajd_send(pair.to_gpu, frame, NULL), TRAJD_OK);
    trajd_forecast *got;
    while (trajd_receive(pair.to_gpu, 10, &got, NULL) == TRAJD_TIMED_OUT)
        ck_assert_uint_eq(predict(hurried, frame)->agent_count, AGENTS);
    ck_assert_uint_eq(got->agent_count, AGENTS);
    expect_model_agents_agree(got, predict(pair.to_cpu, frame), FORECASTS);

    /* With time to spare, a frame that has a deadline is one graph too. */
    trajd_close(hurried);
    for (int step = STEPS + 1; gpu_status_of(pair.to_gpu).graph_nodes == 0 || step == STEPS + 1; step++) {
        ck_assert_int_lt(step, 100);
        frame = world_frame(pair.traffic, &pair.made, step, step);
        expect_model_agents_agree(predict(pair.to_gpu, frame), predict(pair.to_cpu, frame), FORECASTS);
    }
    pair_stop(&pair);
}
END_TEST

/* One agent's type flickers, and another's past is moved and then put back. */
START_TEST(a_revised_history_gives_the_forecast_of_a_new_session) {
    enum { AGENTS = 6, FIRST_STEP = 19 };
    daemon_pair_t pair = pair_start("max_neighbours=4");
    for (int i = 0; i < 4; i++) {
        trajd_frame frame = *world_frame(pair.traffic, &pair.made, 0, FIRST_STEP + i);
        trajd_agent *agents = (trajd_agent *)frame.agents;
        frame.agent_count = AGENTS;
        frame.map = nearby(&pair, 40);
        if (i == 1)
            agents[2].type = TRAJD_AGENT_STATIC;
        if (i == 2)
            ((trajd_state *)agents[4].states)[FIRST_STEP - 6].x += 0.5;
        ck_assert_int_eq(trajd_reset(pair.to_cpu, NULL), TRAJD_OK);
        expect_same(predict(pair.to_gpu, &frame), predict(pair.to_cpu, &frame), USUAL);
    }
    pair_stop(&pair);
}
END_TEST

int main(void) {
    Suite *suite = suite_create("CUDA daemon");
    TCase *scenes = suite_case(suite, "scenes"), *faults = suite_case(suite, "faults");
    tcase_add_loop_test(scenes, a_changing_scene_is_one_graph_a_frame_in_fixed_memory, 0, 2);
    tcase_add_test(suite_case(suite, "deadlines"), deadlines_and_slices_change_no_forecast);
    tcase_add_test(suite_case(suite, "revisions"), a_revised_history_gives_the_forecast_of_a_new_session);
    tcase_add_test(scenes, reloaded_weights_have_graphs_of_their_own);
    tcase_add_test(scenes, results_repeat_exactly_in_any_order_and_with_any_block_size);
    tcase_add_loop_test(scenes, fast_rounds_the_large_products_and_stays_close, 0, 2);
    tcase_add_loop_test(faults, backend_cuda_fails_loudly, 0, COUNT_OF(START_FAULTS));
    tcase_add_loop_test(faults, backend_auto_falls_back_and_says_why, 0, COUNT_OF(START_FAULTS));
    tcase_add_test(faults, backend_auto_prefers_the_gpu);
    tcase_add_test(faults, a_poisoned_context_is_answered_logged_and_ends_the_process);
    return suite_run(suite);
}
