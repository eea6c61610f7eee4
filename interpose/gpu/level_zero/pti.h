/* Intel's PTI, which times work on the device. It does so by adding events to the program's command lists. */
#pragma once

/* Tries once, before the program's first context, list or event. */
void pti_start(void);
/* Work has gone to a GPU. Without PTI, the report will now say why its times are absent. */
void pti_expect_work(void);
