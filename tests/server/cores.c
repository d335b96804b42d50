/* Affinity, real-time priority, and how many threads `auto` takes. */
#include <limits.h>
#include <sched.h>

#include "app/machine.h"
#include "tests/server/suites.h"

static int last_usable_core(void) {
    cpu_set_t cores;
    ck_assert_int_eq(sched_getaffinity(0, sizeof cores, &cores), 0);
    int core = CPU_SETSIZE - 1;
    while (!CPU_ISSET(core, &cores))
        core--;
    return core;
}

START_TEST(every_thread_keeps_to_the_affinity_and_auto_counts_it) {
    const char *affinity = text_of("cpu_affinity=%d", last_usable_core());
    test_daemon single = started(WORDS(affinity, "threads=auto")),
                crowded = started(WORDS(affinity, "threads=5"));
    expect_text(daemon_log(&single), "threads 1,");
    trajd_forecast *wanted = replayed(&single, 0, 5), *got = replayed(&crowded, 0, 5);
    expect_same(got, wanted, USUAL);
    pid_t threads[MAX_THREADS];
    int count = list_threads(crowded.pid, threads);
    ck_assert_int_gt(count, 5);
    for (int i = 0; i < count; i++) {
        cpu_set_t cores;
        ck_assert_int_eq(sched_getaffinity(threads[i], sizeof cores, &cores), 0);
        ck_assert(CPU_COUNT(&cores) == 1 && CPU_ISSET(last_usable_core(), &cores));
    }
    daemon_stop(&single);
    daemon_stop(&crowded);
}
END_TEST

START_TEST(a_core_that_is_not_there_is_named_but_can_be_planned_for) {
    test_daemon all = prepared(WORDS("cpu_affinity=1021-1023", "threads=auto")),
                some = prepared(WORDS(text_of("cpu_affinity=%d,1023", last_usable_core())));
    expect_refusal(&all, "cpu_affinity names core 1021");
    expect_refusal(&some, "cpu_affinity names core 1023");
    add_words(&all, WORDS("--plan", "--json"));
    ck_assert_int_eq((int)number_after(process_run(all.argv).out, "\"threads\":"),
                     min_int(3, machine_cpu_quota("")));
}
END_TEST

static int priority_of(pid_t thread) {
    struct sched_param parameters;
    ck_assert_int_eq(sched_getparam(thread, &parameters), 0);
    return sched_getscheduler(thread) == SCHED_FIFO ? parameters.sched_priority : 0;
}

START_TEST(the_event_loop_runs_above_the_threads_that_compute_and_reloading_below) {
    test_daemon daemon =
        prepared(WORDS("realtime_priority=1", "threads=3", text_of("cpu_affinity=%d", last_usable_core())));
    if (RUN("chrt", "--fifo", "2", "true").status != 0) { /* this user has no real time */
        expect_refusal(&daemon, "realtime_priority = 1 is not allowed");
        return;
    }
    wrap(&daemon,
         WORDS("prlimit", "--rttime=10000000")); /* a thread that spins must not take the machine over */
    daemon_restart(&daemon);
    replayed(&daemon, 0, 2);
    kill(daemon.pid, SIGHUP);
    AWAIT(strstr(daemon_log(&daemon), "reloaded the model"));
    pid_t threads[MAX_THREADS];
    int count = list_threads(daemon.pid, threads), reloaders = 0;
    for (int i = 0; i < count; i++) {
        const char *name = file_read(text_of("/proc/%d/task/%d/comm", daemon.pid, threads[i]), NULL);
        bool reloads = strcmp(name, "trajd-reload\n") == 0;
        reloaders += reloads;
        if (threads[i] == daemon.pid || strstr(name, "trajd-")) /* a sanitizer has a thread too */
            ck_assert_int_eq(priority_of(threads[i]), threads[i] == daemon.pid ? 2 : reloads ? 0 : 1);
    }
    ck_assert_int_eq(reloaders, 1);
    daemon_stop(&daemon);
}
END_TEST

START_TEST(real_time_that_is_not_allowed_is_explained) {
    test_daemon daemon = prepared(WORDS("realtime_priority=40"));
    wrap(&daemon, WORDS("prlimit", "--rtprio=0"));
    if (geteuid() == 0)
        wrap(&daemon, WORDS("setpriv", "--bounding-set=-sys_nice"));
    expect_refusal(&daemon, "`ulimit -r` of 41 or more");
}
END_TEST

#define V2 "sys/fs/cgroup/"
#define V1 "sys/fs/cgroup/cpu/"
static const struct {
    int cores;
    const char *groups, *files[4][2];
} QUOTAS[] = {
    {INT_MAX, "0::/a/b\n", {{V2 "a/b/cpu.max", "max 100000\n"}}},
    {2, "0::/a/b\n", {{V2 "a/b/cpu.max", "150000 100000\n"}}},
    {1, "0::/\n", {{V2 "cpu.max", "1000 100000\n"}}},
    {3,
     "0::/a/b/c\n",
     {{V2 "a/b/c/cpu.max", "80000 10000\n"},
      {V2 "a/b/cpu.max", "max 100000\n"},
      {V2 "a/cpu.max", "300000 100000\n"}}},
    {INT_MAX, "1:cpu:/\n0::/\n", {{V1 "cpu.cfs_quota_us", "-1\n"}, {V1 "cpu.cfs_period_us", "100000\n"}}},
    {2,
     "5:cpuset:/x\n4:cpuacct,cpu:/a/b\n0::/\n",
     {{V1 "a/b/cpu.cfs_quota_us", "400000\n"},
      {V1 "a/b/cpu.cfs_period_us", "100000\n"},
      {V1 "a/cpu.cfs_quota_us", "100000\n"},
      {V1 "a/cpu.cfs_period_us", "50000\n"}}},
    /* A container sees its own group at the top, under the host's name for it. */
    {1,
     "4:cpu,cpuacct:/docker/1f\n",
     {{V1 "cpu.cfs_quota_us", "100000\n"}, {V1 "cpu.cfs_period_us", "100000\n"}}},
};

static void put(const char *root, const char *name, const char *text) {
    const char *path = text_of("%s/%s", root, name);
    ck_assert_int_eq(RUN("mkdir", "-p", text_of("%.*s", (int)(strrchr(path, '/') - path), path)).status, 0);
    file_write(path, text, strlen(text));
}

START_TEST(the_tightest_quota_counts) {
    const char *root = scratch_path(text_of("root-%d", _i));
    put(root, "proc/self/cgroup", QUOTAS[_i].groups);
    for (int i = 0; i < COUNT_OF(QUOTAS[_i].files) && QUOTAS[_i].files[i][0]; i++)
        put(root, QUOTAS[_i].files[i][0], QUOTAS[_i].files[i][1]);
    ck_assert_int_eq(machine_cpu_quota(root), QUOTAS[_i].cores);
}
END_TEST

void add_cores(TCase *tests) {
    tcase_add_test(tests, every_thread_keeps_to_the_affinity_and_auto_counts_it);
    tcase_add_test(tests, a_core_that_is_not_there_is_named_but_can_be_planned_for);
    tcase_add_test(tests, the_event_loop_runs_above_the_threads_that_compute_and_reloading_below);
    tcase_add_test(tests, real_time_that_is_not_allowed_is_explained);
    tcase_add_loop_test(tests, the_tightest_quota_counts, 0, COUNT_OF(QUOTAS));
}
