/* Memory that is handed out once, at start-up, and never returned.
 *
 * Each module has a `..._layout` function that takes its buffers from an arena and does not touch them. It
 * runs twice: on a measuring arena, which has no memory and yields the plan, and then on a real one of that
 * size. So the plan and the allocation cannot disagree. */
#ifndef TRAJD_BASE_ARENA_H
#define TRAJD_BASE_ARENA_H

#include <stddef.h>

#include "base/failure.h"

enum { ARENA_ALIGNMENT = 256, ARENA_MAX_PARTS = 24 };

typedef struct {
    const char *name;
    const char *driven_by; /* the configuration keys that size it */
    size_t bytes;
} arena_part_t;

/* A zeroed arena is a measuring one. */
typedef struct {
    char *base;
    size_t capacity, used;
    arena_part_t parts[ARENA_MAX_PARTS];
    int part_count, part;
    /* If set, it is told of each buffer that a real arena hands out, and of the gap that follows it. */
    void (*observe)(void *observer, char *buffer, size_t bytes, size_t gap_bytes);
    void *observer;
} arena_t;

/* Counts what is taken from now on under this name in the plan. A name may be used more than once. */
void arena_begin_part(arena_t *arena, const char *name, const char *driven_by);

/* Returns NULL from a measuring arena. */
void *arena_take(arena_t *arena, size_t count, size_t size);
#define ARENA_TAKE(arena, type, count) ((type *)arena_take(arena, (size_t)(count), sizeof(type)))

/* An arena over memory that someone else owns. */
arena_t arena_over(void *base, size_t capacity);

/* Maps zeroed host memory and touches every page, so that it is resident before the first frame. */
bool arena_map(arena_t *arena, size_t capacity, failure_t *failure);
void arena_unmap(arena_t *arena);

/* Gives the whole pages in a part of a mapped arena back to the system. They must not be used again. */
void arena_release(void *start, size_t bytes);

#endif
