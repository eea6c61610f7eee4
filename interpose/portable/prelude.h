/* Read before every source file. From glibc 2.38 on, _GNU_SOURCE would turn strtoul and sscanf into C23's,
 * which older ones lack. The macro has had two names. */
#include <features.h>

#undef __GLIBC_USE_C2X_STRTOL
#undef __GLIBC_USE_C23_STRTOL
#define __GLIBC_USE_C2X_STRTOL 0
#define __GLIBC_USE_C23_STRTOL 0
