/* A back end under test, and a copy on the host of everything that it is given, for the references to read.
 *
 * By default the tests run on each instruction set of this processor, or on TRAJD_TEST_INSTRUCTION_SET.
 * With TRAJD_TEST_BACKEND=cuda they run on the library in TRAJD_TEST_CUDA_LIBRARY, and the GPU in
 * TRAJD_TEST_DEVICE. */
#ifndef TRAJD_TESTS_KERNELS_HARNESS_H
#define TRAJD_TESTS_KERNELS_HARNESS_H

#include <check.h>

#include "base/arena.h"
#include "base/numbers.h"
#include "kernels/cpu/reference/reference.h"

/* A buffer on the host, and its copy in the back end's memory. */
typedef struct {
    void *host, *device;
} mirror_t;

typedef struct {
    k_backend *backend;
    const k_operations *op;
    k_shape shape;
    k_precision precision; /* of the matrices that are made next */
    bool half_keys;
    double tolerance; /* for values of about 1 */
    arena_t device, host;
    uint64_t random;
} harness_t;

enum { MAX_ROWS = 97, MAX_AGENTS = 17, MAX_FEATURES = 2400, MAX_SOURCES = 700 };

/* The row counts to try: below, at and above every tile and block. */
extern const int ROW_COUNTS[12];

/* The number of variants, for a loop test. Each is an instruction set, a shape and a precision. */
int harness_variants(void);
harness_t harness_open(int variant);
/* The number of instruction sets, with AVX-512 once for each k_pairing. The variants below it differ only in
 * that. */
int harness_instruction_sets(void);
/* The same for a CPU with precision = fast and half keys. Each is an instruction set and a shape. Matrices
 * are K_EXACT until the test says otherwise. */
int harness_narrow_variants(void);
harness_t harness_open_narrow(int variant);
void harness_close(harness_t *h);
/* Sets each of the back end's choices to its value 0. It opens with their defaults. */
void harness_choose_general(harness_t *h);
void harness_free_buffers(harness_t *h);

/* A random number from -1 to 1, and a random integer from 0 to below - 1. */
double harness_random(harness_t *h);
int harness_pick(harness_t *h, int below);

/* Allocates a buffer whose host side is zeroed. harness_store copies that side to the back end. */
mirror_t harness_allocate(harness_t *h, size_t bytes);
void harness_store(harness_t *h, mirror_t buffer, size_t bytes);
mirror_t harness_copy(harness_t *h, const void *host, size_t bytes);

/* A buffer of [rows][stride], random within +-scale in the first `columns`, and zero after them. */
mirror_t harness_rows(harness_t *h, int rows, int columns, int stride, double scale);

/* Random keys and values, [rows][stride]. The host has floats, even if the back end has halves. */
mirror_t harness_keys(harness_t *h, int rows, int stride);

/* Allocates a buffer for a result, with guards on both sides. All of it holds UNTOUCHED. */
#define UNTOUCHED (-777.0F)
mirror_t harness_output(harness_t *h, size_t floats);

/* Runs the operations that `issue` makes, and waits for them. */
void harness_run(harness_t *h, k_task issue, void *context);

/* These copy a result to its host side. The second also checks the guards of a harness_output. */
void harness_fetch(harness_t *h, mirror_t buffer, size_t bytes);
const float *harness_fetch_output(harness_t *h, mirror_t buffer, size_t floats);

/* Fails the test if a value is outside the tolerance, or is a NaN. */
void harness_expect(const harness_t *h, const float *got, const double *expected, int count, const char *what,
                    int row);
void harness_expect_untouched(const float *got, int count);

#endif
