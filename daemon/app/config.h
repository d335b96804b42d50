/* The daemon's settings. docs/configuration.md describes each key. */
#ifndef TRAJD_APP_CONFIG_H
#define TRAJD_APP_CONFIG_H

#include <sched.h>
#include <stddef.h>
#include <stdint.h>

#include "base/failure.h"
#include "base/limits.h"

#define CONFIG_DEFAULT_FOLDER "/run/trajd"
#define CONFIG_DEFAULT_LISTEN "unix:" CONFIG_DEFAULT_FOLDER "/trajd.sock"

enum { CONFIG_TEXT_BYTES = 1024, CONFIG_MAX_KEYS = 40, CONFIG_MAX_FILE_BYTES = 1 << 20 };

enum { BACKEND_AUTO, BACKEND_CPU, BACKEND_CUDA };
enum { PRECISION_EXACT, PRECISION_FAST };

typedef char config_text_t[CONFIG_TEXT_BYTES];

/* A count or size of 0, or an empty text, means that the daemon chooses. */
typedef struct {
    config_text_t model, listen, token_file, http_listen, device, cuda_library, cuda_variants;
    int backend, precision, instruction_set, log_level, http_allow_remote, cuda_check, reload;
    int format_version; /* this and the seven above are indices into the keys' choices */
    int threads, realtime_priority;
    cpu_set_t cpu_affinity; /* empty if the daemon keeps the one that it was started with */
    limits_t limits;
    int64_t max_message_bytes, memory_budget;
    int64_t client_timeout_ms, inference_timeout_ms;
} config_t;

void config_defaults(config_t *config);

/* The number of a key, in any letter case, or -1 with the reason. */
int config_find_key(const char *name, failure_t *failure);

/* NULL past the last key. */
const char *config_key_name(int key);

/* A relative path is taken from `folder`, which is "" or ends in a slash. */
bool config_set(config_t *config, int key, const char *value, const char *folder, failure_t *failure);

/* "KEY=VALUE", as --set takes it. */
bool config_assign(config_t *config, const char *assignment, failure_t *failure);

const char *config_instruction_set(const config_t *config);

/* Parses a file's bytes in place. The buffer must have room for one more byte. `path` is for messages, and is
 * where relative paths start from. */
bool config_parse(config_t *config, char *bytes, size_t size, const char *path, failure_t *failure);

bool config_read(config_t *config, const char *path, failure_t *failure);

#endif
