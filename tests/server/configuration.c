/* Configuration files as people save them. */
#include "app/config.h"
#include "tests/server/suites.h"

static bool parse(config_t *config, const char *text, size_t size, failure_t *failure) {
    char *copy = allocate(size + 1, 1);
    memcpy(copy, text, size);
    config_defaults(config);
    return config_parse(config, copy, size, "etc/trajd.conf", failure);
}

static config_t parsed(const char *text) {
    config_t config;
    failure_t failure;
    ck_assert_msg(parse(&config, text, strlen(text), &failure), "%s", failure.text);
    return config;
}

/* Each says the same. */
static const char *const FORMS[] = {
    "model = /m/a b.st\nbackend = cpu\nmax_agents = 64\nmemory_budget = 512M\n",
    "model=/m/a b.st\r\nbackend=cpu\r\nmax_agents=64\r\nmemory_budget=512M",
    "model = /m/a b.st\rbackend = cpu\rmax_agents = 64\rmemory_budget = 512M\r",
    "\xef\xbb\xbf[trajd]\nmodel = /m/a b.st\nbackend = cpu\nmax_agents = 64\nmemory_budget = 512 MB\n",
    "  model\t=\t/m/a b.st  \n\n\t backend = cpu \t\n    max_agents = 064\n memory_budget = 0.5g\n \n\n",
    "model = \"/m/a b.st\"\nbackend = 'cpu'\nmax_agents = \"64\" # quoted\nmemory_budget = '512MiB';\n",
    "model = “/m/a b.st”\nbackend\xc2\xa0=\xc2\xa0‘cpu’\nmax_agents = 64\nmemory_budget = 512\xc2\xa0M\n",
    "[TRAJD] # mine\nModel = /m/a b.st\nBACKEND = CPU\nMax-Agents = 64\nmemory budget = 536870912\n",
    "; old\nmodel: /m/a b.st # new\n# threads = 9\nbackend: cpu ; why\nmax_agents: 64\nmemory_budget: 512m\n",
    "[trajd]\n\fmodel\v= /m/a b.st\f\n[trajd]\nbackend:cpu\t#\nmax_agents =64\v;\nmemory_budget= 512M",
};

START_TEST(every_form_gives_the_same_settings) {
    config_t config = parsed(FORMS[_i]);
    ck_assert_str_eq(config.model, "/m/a b.st");
    ck_assert_int_eq(config.backend, BACKEND_CPU);
    ck_assert_int_eq(config.limits.max_agents, 64);
    ck_assert_int_eq(config.memory_budget, 512 << 20);
    ck_assert_int_eq(config.threads, 0);
}
END_TEST

START_TEST(values_keep_their_meaning) {
    config_t config = parsed("model = models/a#1;b.st\ntoken_file = \"t ; #\"\nlisten = UNIX:run/s\n"
                             "client_timeout = 250 ms\ninference_timeout = 1.5\nhttp_allow_remote = Yes\n"
                             "http_listen = [::1]:9464\nthreads = Auto\ncuda_library =\n");
    ck_assert_str_eq(config.model, "etc/models/a#1;b.st");
    ck_assert_str_eq(config.token_file, "etc/t ; #");
    ck_assert_str_eq(config.listen, "unix:etc/run/s");
    ck_assert_str_eq(config.http_listen, "[::1]:9464");
    ck_assert_str_eq(config.cuda_library, "");
    ck_assert_int_eq(config.client_timeout_ms, 250);
    ck_assert_int_eq(config.inference_timeout_ms, 1500);
    ck_assert(config.http_allow_remote && config.threads == 0);
    config = parsed("cpu_affinity = 2-3, 6 9\nrealtime_priority = 40\n");
    for (int core = 0; core < CPU_SETSIZE; core++)
        ck_assert(!CPU_ISSET(core, &config.cpu_affinity) !=
                  (core == 2 || core == 3 || core == 6 || core == 9));
    ck_assert_int_eq(config.realtime_priority, 40);
    ck_assert_uint_eq(strlen(parsed(text_of("#%5000s\nmodel = /%0900d\n", "", 0)).model), 901);
}
END_TEST

static const struct {
    const char *line, *cause;
} MISTAKES[] = {
    {"max_neighbors = 5", "unknown key \"max_neighbors\"; did you mean max_neighbours?"},
    {"format_version = 2", "format_version is \"2\", and must be one of: 1"},
    {"colour = red", "unknown key \"colour\""},
    {"threads = 4", "threads is already set on line 2"},
    {"max_agents 64", "expected KEY = VALUE"},
    {"[limits]", "is not a section of this file"},
    {"model = \"a.st", "has lost its closing quote"},
    {"model = \"a\" b", "has text after its closing quote"},
    {"max_lanes = 8,192", "in digits only"},
    {"max_lanes = 8.192", "in digits only"},
    {"max_lanes =", "a whole number from 1"},
    {"max_agents = -1", "a whole number from 1"},
    {"max_agents = 4294967297", "a whole number from 1 to 16384"},
    {"memory_budget = 1,5G", "a size such as"},
    {"memory_budget = 1.5", "a size such as"},
    {"client_timeout = 10 fortnights", "a time from 10ms"},
    {"cpu_affinity = 3-2", "a list of cores"},
    {"cpu_affinity = 0x3", "a list of cores"},
    {"cpu_affinity = 1-", "a list of cores"},
    {"cpu_affinity = -1", "a list of cores"},
    {"cpu_affinity = 0-1024", "a list of cores from 0 to 1023"},
    {"realtime_priority = 99", "off or a whole number from 1 to 98"},
    {"realtime_priority = high", "off or a whole number from 1 to 98"},
    {"precision = double", "must be one of: exact, fast"},
};

START_TEST(a_mistake_is_reported_with_its_line) {
    const char *text = text_of("# first\r\nthreads = 2\r\n%s\r\nalso wrong\r\n", MISTAKES[_i].line);
    config_t config;
    failure_t failure;
    ck_assert(!parse(&config, text, strlen(text), &failure));
    expect_text(failure.text, "etc/trajd.conf, line 3: ");
    expect_text(failure.text, MISTAKES[_i].cause);
}
END_TEST

START_TEST(utf16_is_named) {
    config_t config;
    failure_t failure;
    ck_assert(!parse(&config, "\xff\xfe#\0 \0x\0\n\0", 10, &failure));
    expect_text(failure.text, "save the file as UTF-8");
}
END_TEST

START_TEST(a_daemon_reads_its_file) {
    test_daemon good = prepared(NULL), bad = prepared(NULL);
    add_words(&good, WORDS("--config", saved("good.conf", "\xef\xbb\xbf Max_Sessions = \"3\" \r\n")));
    daemon_restart(&good);
    ck_assert_uint_eq(status_of(&good).limits->max_sessions, 3);
    daemon_stop(&good);
    add_words(&bad, WORDS("--config", saved("bad.conf", "\nmax_session = 3\n")));
    expect_refusal(&bad, "bad.conf, line 2: unknown key \"max_session\"");
}
END_TEST

/* Its keys are commented out, as "#key = default". */
START_TEST(the_shipped_file_shows_the_defaults) {
    char *text = file_read("config/trajd.conf", NULL);
    const char *as_shipped = saved("shipped.conf", text);
    for (char *line = text; (line = strstr(line, "\n#")) != NULL; line++)
        if (line[2] >= 'a' && line[2] <= 'z')
            line[1] = ' ';
    const char *paths[] = {saved("empty.conf", ""), as_shipped, saved("uncommented.conf", text)}, *plans[3];
    for (int i = 0; i < COUNT_OF(paths); i++) {
        plans[i] = RUN(built_path("bin/trajd"), "--config", paths[i], "--set=backend=cpu", "--plan").out;
        expect_text(plans[i], "total");
        ck_assert_str_eq(plans[i], plans[0]);
    }
    config_t shown = parsed(text), usual = parsed("");
    ck_assert_str_eq(shown.listen, usual.listen);
    ck_assert_str_eq(shown.device, usual.device);
    ck_assert_str_eq(shown.cuda_variants, usual.cuda_variants);
    ck_assert(CPU_COUNT(&shown.cpu_affinity) == 0 && shown.realtime_priority == 0);
    ck_assert(shown.cuda_check && usual.cuda_check && shown.reload && usual.reload);
    ck_assert(shown.backend == usual.backend && shown.log_level == usual.log_level &&
              shown.client_timeout_ms == usual.client_timeout_ms &&
              shown.inference_timeout_ms == usual.inference_timeout_ms);
}
END_TEST

START_TEST(every_key_is_described) {
    const char *shipped = file_read("config/trajd.conf", NULL), *page = file_read("man/trajd.conf.5", NULL),
               *manual = file_read("docs/configuration.md", NULL);
    for (int key = 0; config_key_name(key); key++) {
        expect_text(shipped, text_of("\n#%s =", config_key_name(key)));
        expect_text(page, text_of("\n.B %s\n", config_key_name(key)));
        expect_text(manual, text_of("| `%s` |", config_key_name(key)));
    }
}
END_TEST

void add_configuration(TCase *tests) {
    tcase_add_loop_test(tests, every_form_gives_the_same_settings, 0, COUNT_OF(FORMS));
    tcase_add_test(tests, values_keep_their_meaning);
    tcase_add_loop_test(tests, a_mistake_is_reported_with_its_line, 0, COUNT_OF(MISTAKES));
    tcase_add_test(tests, utf16_is_named);
    tcase_add_test(tests, a_daemon_reads_its_file);
    tcase_add_test(tests, the_shipped_file_shows_the_defaults);
    tcase_add_test(tests, every_key_is_described);
}
