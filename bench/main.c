#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "bench/bench.h"

static const struct {
    const char *name;
    void (*run)(const bench_inputs_t *);
} PARTS[] = {{"speed", bench_speed},       {"slow", bench_slow_frames},  {"memory", bench_memory},
             {"crowds", bench_crowds},     {"city", bench_city},         {"threads", bench_threads},
             {"host", bench_host},         {"deadline", bench_deadline}, {"priority", bench_priority},
             {"overload", bench_overload}, {"lanelet2", bench_lanelet2}, {"baseline", bench_baseline}};

static void print_processor(void) {
    const char *line = strstr(file_read("/proc/cpuinfo", NULL), "model name");
    const char *name = line ? strchr(line, ':') + 2 : "an unnamed processor\n";
    printf("trajd %s with the standard model, on %d threads of %.*s\n", TRAJD_VERSION, CORES,
           (int)strcspn(name, "\n"), name);
}

int main(int argc, char **argv) {
    bench_inputs_t inputs = {0};
    const char *only = NULL, *passes = "15";
    for (int flag; (flag = getopt(argc, argv, "t:d:p:b:n:o:")) != -1;) {
        if (flag == '?')
            return 2;
        *(flag == 't'   ? &inputs.typical
          : flag == 'd' ? &inputs.dense
          : flag == 'p' ? &inputs.python
          : flag == 'b' ? &inputs.baseline
          : flag == 'n' ? &passes
                        : &only) = optarg;
    }
    inputs.scenes = (const char *const *)argv + optind;
    inputs.scene_count = argc - optind;
    inputs.passes = (int)strtol(passes, NULL, 10);
    if (!inputs.typical || inputs.scene_count == 0 || inputs.passes < 1)
        give_up("usage: bench -t TYPICAL [-d DENSE] [-p PYTHON] [-b DAEMON] [-n PASSES] "
                "[-o PART,...] RECORDING...");

    setvbuf(stdout, NULL, _IOLBF, 0);
    print_processor();
    int ran = 0;
    for (size_t i = 0; i < sizeof PARTS / sizeof *PARTS; i++)
        if (!only || strstr(only, PARTS[i].name)) {
            PARTS[i].run(&inputs);
            ran++;
        }
    if (ran == 0)
        give_up("no part is called %s: mk/bench.mk lists them", only);
    return 0;
}
