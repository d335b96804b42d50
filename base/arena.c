#include "base/arena.h"

#include <assert.h>
#include <errno.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, bytes) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(address, bytes) ((void)0)
#endif

void arena_begin_part(arena_t *arena, const char *name, const char *driven_by) {
    for (arena->part = 0; arena->part < arena->part_count; arena->part++)
        if (strcmp(arena->parts[arena->part].name, name) == 0)
            return;
    assert(arena->part_count < ARENA_MAX_PARTS);
    arena->parts[arena->part_count++] = (arena_part_t){.name = name, .driven_by = driven_by};
}

void *arena_take(arena_t *arena, size_t count, size_t size) {
    /* Every buffer is followed by a gap, in which AddressSanitizer catches an overrun. */
    size_t wanted = count * size, bytes = (wanted / ARENA_ALIGNMENT + 1) * ARENA_ALIGNMENT;
    size_t offset = arena->used;
    arena->used += bytes;
    arena->parts[arena->part].bytes += bytes;
    if (!arena->base)
        return NULL;
    assert(arena->used <= arena->capacity);
    ASAN_UNPOISON_MEMORY_REGION(arena->base + offset, wanted);
    ASAN_POISON_MEMORY_REGION(arena->base + offset + wanted, bytes - wanted);
    if (arena->observe)
        arena->observe(arena->observer, arena->base + offset, wanted, bytes - wanted);
    return arena->base + offset;
}

arena_t arena_over(void *base, size_t capacity) {
    return (arena_t){.base = base, .capacity = capacity};
}

bool arena_map(arena_t *arena, size_t capacity, failure_t *failure) {
    capacity += capacity == 0;
    char *base = mmap(NULL, capacity, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (base == MAP_FAILED)
        return FAIL(failure,
                    "cannot reserve %.1f MB of memory: %s; `trajd --plan` shows which limits to lower",
                    (double)capacity / (1 << 20), strerror(errno));
    madvise(base, capacity, MADV_HUGEPAGE); /* only a hint: the weights stream faster from huge pages */
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    for (size_t offset = 0; offset < capacity; offset += page)
        ((volatile char *)base)[offset] = 0;
    *arena = arena_over(base, capacity);
    return true;
}

/* Without the first advice, the kernel would fill the hole again to make a huge page. */
void arena_release(void *start, size_t bytes) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE), skipped = -(uintptr_t)start % page;
    if (bytes < skipped + page)
        return;
    bytes = (bytes - skipped) / page * page;
    madvise((char *)start + skipped, bytes, MADV_NOHUGEPAGE);
    madvise((char *)start + skipped, bytes, MADV_DONTNEED);
}

void arena_unmap(arena_t *arena) {
    if (arena->base) {
        ASAN_UNPOISON_MEMORY_REGION(arena->base, arena->capacity);
        munmap(arena->base, arena->capacity);
    }
    *arena = (arena_t){0};
}
