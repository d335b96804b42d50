#include "tests/server/suites.h"

/* A test is a short process that leaves its memory to the system. The daemons are still checked for leaks. */
int leaks_are_ignored(void) __asm__("__lsan_is_turned_off");
int leaks_are_ignored(void) {
    return 1;
}

int main(void) {
    /* A test run by a service must not speak to that service's manager. */
    unsetenv("NOTIFY_SOCKET");
    Suite *suite = suite_create("Server");
    add_load(suite_slow_case(suite, "load"));
    add_order(suite_case(suite, "order"));
    add_deadlines(suite_case(suite, "deadlines"));
    add_revisions(suite_case(suite, "revisions"));
    add_sharing(suite_case(suite, "sharing"));
    add_reload(suite_case(suite, "reload"));
    add_access(suite_case(suite, "access"));
    add_monitoring(suite_case(suite, "monitoring"));
    add_systemd(suite_slow_case(suite, "systemd"));
#ifndef __SANITIZE_THREAD__ /* these add nothing that is threaded */
    add_startup(suite_case(suite, "startup"));
    add_configuration(suite_case(suite, "configuration"));
    add_cores(suite_case(suite, "cores"));
    add_formats(suite_case(suite, "formats"));
    add_inbox(suite_case(suite, "inbox"));
    add_outbox(suite_case(suite, "outbox"));
    add_pacing(suite_case(suite, "pacing"));
    add_memory(suite_case(suite, "memory"));
#endif
    return suite_run(suite);
}
