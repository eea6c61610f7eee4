/* Libraries whose unwind information has no index, so that libgcc does not find it. Julia links its package
 * images so. */
#pragma once

#include "core/base.h"

/* Hands the recorder's libgcc the information of the package image at an address. False if there is no such
 * image, or it cannot be read. */
bool unindexed_register(const void *address);
