/* The codes of a Trace's categorical columns: positions in the tuples of trace/__init__.py. */
#pragma once

#include "native/kernel.h"

enum { KIND_SEND, KIND_RECEIVE, KIND_COLLECTIVE, KIND_PROBE, KIND_PUT, KIND_GET, KIND_IO, KIND_OTHER, KINDS };
enum { STATE_COMPLETE, STATE_PENDING, STATE_CANCELLED, STATE_FREED, STATE_FAILED };
enum { CALL_LOCAL, CALL_LIFECYCLE, CALL_IO, CALL_POST, CALL_BLOCKING, CALL_WAIT, CALL_TEST, CALL_PROBE };
