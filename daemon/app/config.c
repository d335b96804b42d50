#include "app/config.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/address.h"
#include "base/log.h"
#include "base/numbers.h"

typedef enum { TEXT, PATH, ADDRESS, CHOICE, FLAG, COUNT, SIZE, DURATION, CORES, PRIORITY } key_kind_t;

typedef struct {
    const char *name;
    key_kind_t kind;
    size_t offset;
    int64_t min, max;
    const char *const *choices;
} key_spec_t;

typedef struct {
    const char *name;
    double scale;
} unit_t;

enum { MAX_NAME_BYTES = 48 };

static const char *const FORMAT_VERSIONS[] = {"1", NULL};
static const char *const BACKENDS[] = {"auto", "cpu", "cuda", NULL};
static const char *const PRECISIONS[] = {"exact", "fast", NULL};
static const char *const INSTRUCTION_SETS[] = {"auto", "avx512", "avx2", "neon", "portable", NULL};
static const char *const LOG_LEVELS[] = {"error", "warning", "info", NULL};
static const char *const FLAGS[] = {"false", "true", "no", "yes", "off", "on", "0", "1", NULL};

static const unit_t SIZE_UNITS[] = {{"", 1},         {"B", 1},       {"K", 0x1p10},   {"KB", 0x1p10},
                                    {"KiB", 0x1p10}, {"M", 0x1p20},  {"MB", 0x1p20},  {"MiB", 0x1p20},
                                    {"G", 0x1p30},   {"GB", 0x1p30}, {"GiB", 0x1p30}, {NULL, 0}};
static const unit_t TIME_UNITS[] = {{"", 1000}, {"s", 1000}, {"ms", 1}, {"min", 60000}, {NULL, 0}};

#define KEY(key, key_kind) .name = #key, .kind = (key_kind), .offset = offsetof(config_t, key)
#define LIMIT(key, highest) \
    .name = #key, .kind = COUNT, .offset = offsetof(config_t, limits.key), .min = 1, .max = (highest)
#define TIMEOUT(key) \
    .name = #key, .kind = DURATION, .offset = offsetof(config_t, key##_ms), .min = 10, .max = 86400000

static const key_spec_t KEYS[] = {
    {KEY(format_version, CHOICE), .choices = FORMAT_VERSIONS},
    {KEY(model, PATH)},
    {KEY(reload, FLAG), .choices = FLAGS},
    {KEY(listen, ADDRESS)},
    {KEY(token_file, PATH)},
    {KEY(http_listen, TEXT)},
    {KEY(http_allow_remote, FLAG), .choices = FLAGS},
    {KEY(log_level, CHOICE), .choices = LOG_LEVELS},
    {TIMEOUT(client_timeout)},
    {TIMEOUT(inference_timeout)},
    {KEY(backend, CHOICE), .choices = BACKENDS},
    {KEY(precision, CHOICE), .choices = PRECISIONS},
    {KEY(threads, COUNT), .min = 1, .max = 256},
    {KEY(cpu_affinity, CORES)},
    {KEY(realtime_priority, PRIORITY), .min = 1, .max = 98},
    {KEY(instruction_set, CHOICE), .choices = INSTRUCTION_SETS},
    {KEY(device, TEXT)},
    {KEY(cuda_library, PATH)},
    {KEY(cuda_check, FLAG), .choices = FLAGS},
    {KEY(cuda_variants, TEXT)},
    {LIMIT(max_sessions, MAX_SESSIONS)},
    {LIMIT(max_agents, 16384)},
    {LIMIT(max_forecasts, 16384)},
    {LIMIT(max_neighbours, 4096)},
    {LIMIT(max_lanes, 1 << 20)},
    {LIMIT(max_map_points, 1 << 26)},
    {LIMIT(max_resident_polygons, 1 << 16)},
    {LIMIT(decode_chunk, 1024)},
    {KEY(max_message_bytes, SIZE), .min = 4096, .max = INT32_MAX},
    {KEY(memory_budget, SIZE), .min = 1, .max = INT64_C(1) << 50},
};
_Static_assert(COUNT_OF(KEYS) <= CONFIG_MAX_KEYS, "raise CONFIG_MAX_KEYS");

void config_defaults(config_t *config) {
    *config = (config_t){.listen = CONFIG_DEFAULT_LISTEN,
                         .device = "0",
                         .cuda_variants = "auto",
                         .cuda_check = true,
                         .reload = true,
                         .log_level = LEVEL_INFO,
                         .client_timeout_ms = 10000,
                         .inference_timeout_ms = 30000};
}

const char *config_key_name(int key) {
    return key < COUNT_OF(KEYS) ? KEYS[key].name : NULL;
}

const char *config_instruction_set(const config_t *config) {
    return INSTRUCTION_SETS[config->instruction_set];
}

/* Both are shorter than MAX_NAME_BYTES. */
static int edit_distance(const char *a, const char *b) {
    int row[MAX_NAME_BYTES], columns = (int)strlen(b);
    for (int j = 0; j < MAX_NAME_BYTES; j++)
        row[j] = j;
    for (int i = 0; a[i]; i++) {
        int diagonal = row[0]++;
        for (int j = 0; j < columns; j++) {
            int best = min_int(diagonal + (a[i] != b[j]), min_int(row[j], row[j + 1]) + 1);
            diagonal = row[j + 1];
            row[j + 1] = best;
        }
    }
    return row[columns];
}

int config_find_key(const char *name, failure_t *failure) {
    char normalized[MAX_NAME_BYTES] = "";
    for (int i = 0; i < MAX_NAME_BYTES - 1 && name[i]; i++)
        normalized[i] = name[i] == '-' || name[i] == ' ' ? '_' : (char)tolower((unsigned char)name[i]);
    int nearest = -1, min = 4;
    for (int key = 0; key < COUNT_OF(KEYS); key++) {
        int distance = edit_distance(normalized, KEYS[key].name);
        if (distance < min) {
            nearest = key;
            min = distance;
        }
    }
    if (min == 0)
        return nearest;
    if (nearest >= 0)
        failure_set(failure, "unknown key \"%.100s\"; did you mean %s?", name, KEYS[nearest].name);
    else
        failure_set(failure, "unknown key \"%.100s\"; trajd.conf(5) lists the keys", name);
    return -1;
}

static bool set_text(const key_spec_t *spec, char *field, const char *value, const char *folder,
                     failure_t *failure) {
    const char *scheme = "", *rest;
    if (spec->kind == ADDRESS) {
        address_scheme_t kind = address_scheme(value, &rest);
        if (kind == SCHEME_NONE)
            return FAIL(failure, "%s is \"%.200s\", and must be unix:PATH or tcp:HOST:PORT", spec->name,
                        value);
        if (kind == SCHEME_UNIX) {
            scheme = "unix:";
            value = rest;
        }
    }
    bool is_relative = (spec->kind == PATH || *scheme) && *value && *value != '/';
    if (snprintf(field, CONFIG_TEXT_BYTES, "%s%s%s", scheme, is_relative ? folder : "", value) >=
        CONFIG_TEXT_BYTES)
        return FAIL(failure, "%s is longer than %d bytes", spec->name, CONFIG_TEXT_BYTES - 1);
    return true;
}

static bool set_choice(const key_spec_t *spec, int *field, const char *value, failure_t *failure) {
    char listed[128] = "";
    for (int i = 0, at = 0; spec->choices[i]; i++) {
        if (strcasecmp(value, spec->choices[i]) == 0) {
            *field = spec->kind == FLAG ? i % 2 : i;
            return true;
        }
        at += snprintf(listed + at, sizeof listed - (size_t)at, "%s%s", i ? ", " : "", spec->choices[i]);
    }
    return FAIL(failure, "%s is \"%.100s\", and must be one of: %s", spec->name, value, listed);
}

/* A plain decimal number and one of the units. NaN if it is anything else. */
static double read_quantity(const char *value, const unit_t *units) {
    char *end;
    double number = strtod(value, &end);
    if (end == value || end != value + strspn(value, "0123456789."))
        return NAN;
    for (end += strspn(end, " \t"); units->name; units++)
        if (strcasecmp(end, units->name) == 0)
            return number * units->scale;
    return NAN;
}

/* NaN unless it is digits only: "8.192" and "8,192" mean different things to different people. */
static double read_digits(const char *value) {
    return strspn(value, "0123456789") == strlen(value) ? strtod(value, NULL) : NAN;
}

static bool is_within(const key_spec_t *spec, double number) {
    return number >= (double)spec->min && number <= (double)spec->max;
}

static bool set_count(const key_spec_t *spec, int *field, const char *value, failure_t *failure) {
    bool is_auto = strcasecmp(value, "auto") == 0;
    double number = read_digits(value);
    if (!is_auto && !is_within(spec, number))
        return FAIL(failure,
                    "%s is \"%.100s\", and must be auto or a whole number from %" PRId64 " to %" PRId64
                    ", in digits only",
                    spec->name, value, spec->min, spec->max);
    *field = is_auto ? 0 : (int)number;
    return true;
}

static bool set_size(const key_spec_t *spec, int64_t *field, const char *value, failure_t *failure) {
    bool is_auto = strcasecmp(value, "auto") == 0 || strcasecmp(value, "none") == 0;
    double bytes = is_auto ? 0 : read_quantity(value, SIZE_UNITS);
    if (isnan(bytes) || (bytes != floor(bytes) && !strpbrk(value, "KMGkmg")))
        return FAIL(failure, "%s is \"%.100s\", and must be a size such as 65536, 512M or 1.5G", spec->name,
                    value);
    if (!is_auto && !is_within(spec, bytes))
        return FAIL(failure, "%s is \"%.100s\", and must be from %" PRId64 " to %" PRId64 " bytes",
                    spec->name, value, spec->min, spec->max);
    *field = (int64_t)bytes;
    return true;
}

static bool set_duration(const key_spec_t *spec, int64_t *field, const char *value, failure_t *failure) {
    double ms = read_quantity(value, TIME_UNITS);
    if (!is_within(spec, ms))
        return FAIL(failure,
                    "%s is \"%.100s\", and must be a time from 10ms to a day, such as 500ms, 10s or 2min",
                    spec->name, value);
    *field = llround(ms);
    return true;
}

static bool set_priority(const key_spec_t *spec, int *field, const char *value, failure_t *failure) {
    bool is_off = strcasecmp(value, "off") == 0 || strcasecmp(value, "none") == 0 || strcmp(value, "0") == 0;
    double number = is_off ? 0 : read_digits(value);
    if (!is_off && !is_within(spec, number))
        return FAIL(failure,
                    "%s is \"%.100s\", and must be off or a whole number from %" PRId64 " to %" PRId64,
                    spec->name, value, spec->min, spec->max);
    *field = (int)number;
    return true;
}

/* Moves past a core's number. Returns -1 if there is none. */
static int read_core(const char **text) {
    char *end;
    long core = strtol(*text, &end, 10);
    bool is_core = isdigit((unsigned char)**text) && core < CPU_SETSIZE;
    *text = end;
    return is_core ? (int)core : -1;
}

/* A list as taskset and systemd take them: "2-3,6" or "2 3 6". */
static bool set_cores(const key_spec_t *spec, cpu_set_t *field, const char *value, failure_t *failure) {
    CPU_ZERO(field);
    if (strcasecmp(value, "auto") == 0)
        return true;
    for (const char *at = value; *at; at += strspn(at, ", \t")) {
        int first = read_core(&at), last = first;
        if (*at == '-') {
            at++;
            last = read_core(&at);
        }
        if (first < 0 || last < first)
            return FAIL(failure,
                        "%s is \"%.100s\", and must be auto or a list of cores from 0 to %d, such as 2-3,6",
                        spec->name, value, CPU_SETSIZE - 1);
        for (int core = first; core <= last; core++)
            CPU_SET(core, field);
    }
    return true;
}

bool config_set(config_t *config, int key, const char *value, const char *folder, failure_t *failure) {
    const key_spec_t *spec = &KEYS[key];
    void *field = (char *)config + spec->offset;
    switch (spec->kind) {
    case CHOICE:
    case FLAG:
        return set_choice(spec, field, value, failure);
    case COUNT:
        return set_count(spec, field, value, failure);
    case SIZE:
        return set_size(spec, field, value, failure);
    case DURATION:
        return set_duration(spec, field, value, failure);
    case CORES:
        return set_cores(spec, field, value, failure);
    case PRIORITY:
        return set_priority(spec, field, value, failure);
    default:
        return set_text(spec, field, value, folder, failure);
    }
}

static char *trim(char *text) {
    size_t length = strlen(text);
    while (length > 0 && isspace((unsigned char)text[length - 1]))
        text[--length] = '\0';
    return text + strspn(text, " \t");
}

bool config_assign(config_t *config, const char *assignment, failure_t *failure) {
    char copy[2 * CONFIG_TEXT_BYTES];
    snprintf(copy, sizeof copy, "%s", assignment);
    char *equals = strchr(copy, '=');
    if (!equals)
        return FAIL(failure, "\"%.100s\" is not KEY=VALUE", assignment);
    *equals = '\0';
    int key = config_find_key(trim(copy), failure);
    return key >= 0 && config_set(config, key, trim(equals + 1), "", failure);
}
