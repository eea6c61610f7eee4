/* What programs for the stand-in driver share. */
#pragma once

#include <level_zero/ze_api.h>
#include <stdio.h>
#include <stdlib.h>

/* A kernel takes a microsecond for each of its groups, and a copy or a fill this long for each byte. */
enum { NS_A_BYTE = 4 };
/* The host cannot read device memory. Its bytes lie this far above it. */
#define DEVICE_TO_BACKING ((size_t)1 << 30)

/* Newer than Debian's headers. */
struct init_drivers_desc {
    int stype;
    const void *next;
    uint32_t flags;
};
ze_result_t zeInitDrivers(uint32_t *count, ze_driver_handle_t *drivers, struct init_drivers_desc *);
ze_result_t zeCommandListHostSynchronize(ze_command_list_handle_t, uint64_t timeout);

#define CHECK(call) ((call) ? (fprintf(stderr, "failed: %s\n", #call), exit(3)) : (void)0)
