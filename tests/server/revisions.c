/* A revised history: only what a change reaches is encoded again, and no forecast shows it. */
#include "tests/server/suites.h"
#include "tests/support/rng.h"
#include "tests/support/world.h"

/* The odd model has a window of 20 steps, 3 agent layers, a time_span of 4 and 7 steps for the decoder. */
enum { AGENTS = 16, WINDOW = 20, FRAMES = 24, MAX_STEP = WINDOW + 2 * FRAMES };

typedef enum { ONE_STATE, ONE_TRACK, FAR_MOVE, TYPE, EVERY_TRACK, PAST, UNDO, NOTHING, KINDS } revision_t;

/* What a tracker believes: the world's states, with its own offsets, types and births. */
typedef struct {
    world *place;
    rng random;
    draft made;
    int step, last_revised;
    int born[AGENTS];
    bool is_retyped[AGENTS];
    double offset_m[AGENTS][MAX_STEP + 1];
} belief_t;

static belief_t believe(int seed) {
    belief_t belief = {world_crowd((uint64_t)seed, AGENTS), {(uint64_t)seed}, .step = WINDOW};
    for (int i = 1; i < AGENTS; i += 3)
        belief.born[i] = WINDOW + 2 * i;
    return belief;
}

static void shift(belief_t *belief, int agent, int first_step, int last_step, double by_m) {
    for (int step = max_int(first_step, 0); step <= last_step; step++)
        belief->offset_m[agent][step] += by_m;
}

static void revise(belief_t *belief, revision_t kind) {
    int agent = kind == UNDO ? belief->last_revised : rng_below(&belief->random, AGENTS);
    int step = belief->step - rng_below(&belief->random, WINDOW + 1);
    belief->last_revised = agent;
    if (kind == ONE_STATE || kind == ONE_TRACK)
        shift(belief, agent, step, kind == ONE_STATE ? step : belief->step, 0.5);
    if (kind == FAR_MOVE) /* out of its neighbours' radius, and back with a jump that breaks the track */
        shift(belief, agent, 0, step, 45);
    if (kind == TYPE || kind == UNDO)
        belief->is_retyped[agent] = kind == TYPE && !belief->is_retyped[agent];
    for (int i = 0; kind == EVERY_TRACK && i < AGENTS; i++)
        shift(belief, i, step, belief->step, 0.1);
    if (kind == PAST)
        belief->born[agent / 3 * 3 % (AGENTS - 1) + 1] -= 5;
    if (kind == UNDO)
        memset(belief->offset_m[agent], 0, sizeof belief->offset_m[agent]);
}

/* A frame with the whole history, and the map. */
static trajd_frame *frame_of(belief_t *belief) {
    trajd_frame *frame = draft_begin(&belief->made, belief->step * STEP_NS);
    frame->map = world_map(belief->place);
    for (int i = 0; i < AGENTS; i++) {
        if (belief->born[i] > belief->step)
            continue;
        trajd_agent *agent =
            draft_agent(&belief->made, world_id(belief->place, i),
                        belief->is_retyped[i] ? TRAJD_AGENT_STATIC : world_type(belief->place, i));
        for (int step = max_int(belief->born[i], 0); step <= belief->step; step++) {
            trajd_state state = world_state(belief->place, i, step * STEP_NS);
            state.x += belief->offset_m[i][step];
            draft_state(agent, state);
        }
    }
    return frame;
}

static trajd_frame *next_frame(belief_t *belief) {
    belief->step += rng_below(&belief->random, 3);
    revise(belief, (revision_t)rng_below(&belief->random, KINDS));
    return frame_of(belief);
}

static test_daemon prepared_for(int seed) {
    static const char *const settings[] = {"threads=2", "threads=1", "max_neighbours=3", "threads=3"};
    return prepared(WORDS("max_agents=16", "max_lanes=2048", "max_sessions=2", settings[seed % 4]));
}

static trajd_options options_for(int seed) {
    return (trajd_options){.input = seed % 2 ? TRAJD_INPUT_VERBATIM : TRAJD_INPUT_LIVE};
}

static trajd_forecast *after_a_reset(trajd_client *client, const trajd_frame *frame) {
    ck_assert_int_eq(trajd_reset(client, NULL), TRAJD_OK);
    return predict(client, frame);
}

START_TEST(any_revisions_give_the_forecast_of_a_new_session) {
    test_daemon daemon = prepared_for(_i);
    daemon_restart(&daemon);
    trajd_options options = options_for(_i);
    trajd_client *client = daemon_connect(&daemon, &options), *fresh = daemon_connect(&daemon, &options);
    belief_t belief = believe(_i);
    for (int i = 0; i < FRAMES; i++) {
        const trajd_frame *frame = next_frame(&belief);
        expect_same(predict(client, frame), after_a_reset(fresh, frame), EXACTLY);
    }
    daemon_stop(&daemon);
}
END_TEST

static bool is_all_by_the_model(const trajd_forecast *forecast) {
    for (size_t i = 0; i < forecast->agent_count; i++)
        if (forecast->agents[i].source != TRAJD_SOURCE_MODEL)
            return false;
    return true;
}

/* The probe slows the back end, so that the next revision arrives while the last is being encoded. */
START_TEST(revisions_that_overtake_the_encoder_give_the_same) {
    test_daemon daemon = prepared_for(_i);
    probe_t *probe = add_probe(&daemon);
    daemon_restart(&daemon);
    trajd_options options = options_for(_i);
    trajd_client *fresh = daemon_connect(&daemon, &options);
    belief_t belief = believe(10 + _i);
    options.deadline_ns = max_int64(2 * predict(fresh, frame_of(&belief))->round_trip_ns, 20 * MS);
    trajd_client *client = daemon_connect(&daemon, &options);
    int overtaken = 0;
    for (int i = 0; i < FRAMES; i++) {
        const trajd_frame *frame = next_frame(&belief);
        probe->delay_ns = options.deadline_ns / (2 + rng_below(&belief.random, 8));
        trajd_forecast *got = predict(client, frame);
        overtaken += !is_all_by_the_model(got);
        if (i % 4 != 3)
            continue;
        probe->delay_ns = 0;
        AWAIT(is_all_by_the_model(got = predict(client, frame)));
        expect_same(got, after_a_reset(fresh, frame), EXACTLY);
    }
    ck_assert_int_gt(overtaken, 0);
    daemon_stop(&daemon);
}
END_TEST

/* Four parked cars in a row: each is within a2a_radius, 20 m, of the next alone. A fifth is far away. */
static trajd_frame *row_of_cars(draft *made, int last_step, int retyped) {
    trajd_frame *frame = draft_begin(made, last_step * STEP_NS);
    for (int i = 0; i < 5; i++) {
        trajd_agent *agent =
            draft_agent(made, text_of("car%d", i), i == retyped ? TRAJD_AGENT_BUS : TRAJD_AGENT_VEHICLE);
        for (int step = 0; step <= last_step; step++)
            draft_state(agent, (trajd_state){.timestamp_ns = step * STEP_NS, .x = i < 4 ? 15 * i : 500});
    }
    return frame;
}

START_TEST(a_revision_runs_only_the_layers_that_it_reaches) {
    const char *web = web_address();
    test_daemon daemon = started(WORDS(web_setting(web)));
    trajd_client *client = daemon_connect(&daemon, NULL);
    draft made = {0};
    /* Of the older steps, 6 run three agent layers, 4 run two and 4 run one. An agent layer is two attention
     * layers for each car that the change has reached, and a third for those and their neighbours. */
    enum { NEWEST = 5 * 9 };
    const struct {
        int retyped, layers;
    } frames[] = {
        {-1, NEWEST + 5 * (6 * 9 + 4 * 6 + 4 * 3)},
        {-1, NEWEST},
        {4, NEWEST + 6 * 9 + 4 * 6 + 4 * 3},
        {-1, NEWEST + 6 * 9 + 4 * 6 + 4 * 3},
        {0, NEWEST + 6 * (4 + 7 + 10) + 4 * (4 + 7) + 4 * 4},
    };
    for (int i = 0, before = 0; i < COUNT_OF(frames); before += frames[i++].layers) {
        feed(client, row_of_cars(&made, WINDOW + i, frames[i].retyped));
        ck_assert_int_eq((int)metric(http_ask(web, "GET", "/metrics"), "encoder_layers_total") - before,
                         frames[i].layers);
    }
    daemon_stop(&daemon);
}
END_TEST

void add_revisions(TCase *tests) {
    tcase_add_loop_test(tests, any_revisions_give_the_forecast_of_a_new_session, 0, IS_SANITIZED ? 1 : 4);
    tcase_add_loop_test(tests, revisions_that_overtake_the_encoder_give_the_same, 0, IS_SANITIZED ? 0 : 2);
    tcase_add_test(tests, a_revision_runs_only_the_layers_that_it_reaches);
}
