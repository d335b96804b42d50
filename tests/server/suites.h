/* Each adds the tests of the file that it is named after. */
#ifndef TRAJD_TESTS_SERVER_SUITES_H
#define TRAJD_TESTS_SERVER_SUITES_H

#include "tests/server/rig.h"

void add_access(TCase *tests);
void add_configuration(TCase *tests);
void add_cores(TCase *tests);
void add_deadlines(TCase *tests);
void add_formats(TCase *tests);
void add_inbox(TCase *tests);
void add_load(TCase *tests);
void add_memory(TCase *tests);
void add_monitoring(TCase *tests);
void add_order(TCase *tests);
void add_outbox(TCase *tests);
void add_pacing(TCase *tests);
void add_reload(TCase *tests);
void add_revisions(TCase *tests);
void add_sharing(TCase *tests);
void add_startup(TCase *tests);
void add_systemd(TCase *tests);

#endif
