#pragma once

/* Called as each library is initialised, since the very next constructor may start Level Zero. */
void level_zero_notice_load(void);
