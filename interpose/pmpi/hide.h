/* The recorder exports all of MPI 5, and the program's library may have less. Programs test for newer
 * functions through weak symbols or dlsym, and must get the answer that they would get untraced. */
#pragma once

/* Later look-ups, by dlsym or by objects loaded later, no longer find the wrappers of missing functions. */
void hide_missing_exports(void);
/* Weak references that were already resolved to such wrappers become null. */
void hide_missing_weak_references(void);
