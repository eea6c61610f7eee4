#pragma once

#include "core/base.h"

/* Looks among all loaded objects for a program that can reach a driver without passing the layer. */
bool opencl_may_bypass_layer(void);
