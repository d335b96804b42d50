/* SIGHUP. */
#include <math.h>

#include "tests/server/suites.h"
#include "tests/support/model_bytes.h"

typedef struct {
    char *bytes;
    size_t size, count;
    float *numbers;
} model_bytes;

static model_bytes odd_model(void) {
    model_bytes model;
    model.bytes = model_read_without_checksum(fixture_path("odd.safetensors"), &model.size);
    size_t start = sizeof(uint64_t) + *(uint64_t *)model.bytes;
    model.numbers = (float *)(model.bytes + start);
    model.count = (model.size - start) / sizeof(float);
    return model;
}

static model_bytes other_weights(void) {
    model_bytes model = odd_model();
    for (size_t i = 0; i < model.count; i++)
        model.numbers[i] *= 0.97F;
    return model;
}

static const char *install(const char *name, model_bytes model) {
    file_write(scratch_path("new"), model.bytes, model.size);
    ck_assert_int_eq(rename(scratch_path("new"), scratch_path(name)), 0);
    return text_of("model=%s", scratch_path(name));
}

static void reload(const test_daemon *daemon, const char *outcome) {
    int before = occurrences(daemon_log(daemon), outcome);
    kill(daemon->pid, SIGHUP);
    AWAIT(occurrences(daemon_log(daemon), outcome) > before);
}

START_TEST(a_session_carries_on_with_the_new_weights) {
    enum { STEPS = 6 };
    test_daemon daemon = started(WORDS(install("served", odd_model()))),
                fresh = started(WORDS(install("other", other_weights())));
    trajd_forecast *of_old = replayed(&daemon, 0, STEPS), *of_new = replayed(&fresh, 0, STEPS);
    expect_different(of_old, of_new);
    trajd_client *client = daemon_connect(&daemon, NULL);
    for (int step = 0; step < STEPS; step++)
        feed(client, traffic(0, step));

    install("served", other_weights());
    reload(&daemon, "reloaded the model");
    trajd_forecast *after = predict(client, traffic(0, STEPS));
    expect_same(after, of_new, USUAL);
    ck_assert_str_eq(status_of(&daemon).model->hash, status_of(&fresh).model->hash);

    install("served", odd_model());
    reload(&daemon, "reloaded the model");
    after = predict(client, traffic(0, STEPS));
    expect_same(after, of_old, USUAL);
    ck_assert_uint_eq(status_of(&daemon).model_reloads, 2);
    daemon_stop(&daemon);
    daemon_stop(&fresh);
}
END_TEST

START_TEST(with_reload_off_the_request_is_refused_and_the_first_model_serves) {
    test_daemon daemon = started(WORDS(install("served", odd_model()), "reload=off")),
                usual = started(WORDS(install("other", odd_model())));
    install("served", other_weights());
    reload(&daemon, "the old one goes on serving: reload = off");
    expect_same(replayed(&daemon, 0, 3), replayed(&usual, 0, 3), USUAL);
    ck_assert_str_eq(status_of(&daemon).model->hash, status_of(&usual).model->hash);
    ck_assert_uint_eq(status_of(&daemon).model_reloads, 0);
    ck_assert_uint_lt(status_of(&daemon).host_bytes, status_of(&usual).host_bytes - odd_model().size);
    daemon_stop(&daemon);
    daemon_stop(&usual);
}
END_TEST

START_TEST(a_bad_file_leaves_the_old_model_serving) {
    test_daemon daemon = started(WORDS(install("served", odd_model())));
    trajd_client *client = daemon_connect(&daemon, NULL);
    feed(client, traffic(0, 0));
    const char *hash = status_of(&daemon).model->hash;

    model_bytes cut = other_weights(), not_finite = other_weights(), misnamed = other_weights(), larger = {0};
    cut.size -= 100;
    not_finite.numbers[not_finite.count - 1] = NAN;
    /* The decoder's tensors are loaded last, so by then the others have been stored. */
    *strstr(misnamed.bytes + sizeof(uint64_t), "decoder.to_pi.") = 'x';
    larger.bytes = file_read("config/starter.safetensors", &larger.size);
    /* With no checksum, only a trial forecast shows that the top bit of an exponent has flipped. */
    model_bytes huge = other_weights();
    const char *offsets = strstr(
        strstr(huge.bytes + sizeof(uint64_t), "decoder.to_loc_refine_pos.mlp.3.weight"), "data_offsets");
    huge.numbers[strtol(strchr(offsets, '[') + 1, NULL, 10) / sizeof(float)] *= 0x1p127F;
    model_bytes flipped = {0};
    flipped.bytes = file_read(fixture_path("odd.safetensors"), &flipped.size);
    flipped.bytes[flipped.size - sizeof(float)] ^= 1;
    const struct {
        model_bytes model;
        const char *cause;
    } cases[] = {{cut, "cut short"},         {not_finite, "a NaN"},
                 {misnamed, "is missing"},   {larger, "takes a restart"},
                 {huge, "a trial forecast"}, {flipped, "checksum does not match"}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        install("served", cases[i].model);
        reload(&daemon, cases[i].cause);
    }
    unlink(scratch_path("served"));
    reload(&daemon, "No such file");
    ck_assert_int_eq(occurrences(daemon_log(&daemon), "the old one goes on serving"), COUNT_OF(cases) + 1);

    Trajd__V1__Status status = status_of(&daemon);
    ck_assert(status.healthy && status.model_reloads == 0);
    ck_assert_str_eq(status.model->hash, hash);
    test_daemon fresh = started(NULL);
    trajd_forecast *after = predict(client, traffic(0, 1)), *expected = replayed(&fresh, 0, 1);
    expect_same(after, expected, USUAL);
    daemon_stop(&daemon);
    daemon_stop(&fresh);
}
END_TEST

START_TEST(frames_are_served_throughout_and_never_by_a_mixture) {
    test_daemon daemon = started(WORDS(install("served", odd_model()))),
                fresh = started(WORDS(install("other", other_weights())));
    trajd_forecast *of_old = replayed(&daemon, 0, 1), *of_new = replayed(&fresh, 0, 1);
    trajd_client *client = daemon_connect(&daemon, NULL);
    feed(client, traffic(0, 0));
    install("served", other_weights());
    kill(daemon.pid, SIGHUP);
    for (bool is_new = false; !is_new;) {
        trajd_forecast *forecast = predict(client, traffic(0, 1));
        is_new = forecast_difference(forecast, of_old, USUAL);
        expect_same(forecast, is_new ? of_new : of_old, USUAL);
    }
    /* Stopping in the middle of one is clean too. */
    kill(daemon.pid, SIGHUP);
    daemon_stop(&daemon);
    daemon_stop(&fresh);
}
END_TEST

void add_reload(TCase *tests) {
    tcase_add_test(tests, a_session_carries_on_with_the_new_weights);
    tcase_add_test(tests, with_reload_off_the_request_is_refused_and_the_first_model_serves);
    tcase_add_test(tests, a_bad_file_leaves_the_old_model_serving);
    tcase_add_test(tests, frames_are_served_throughout_and_never_by_a_mixture);
}
