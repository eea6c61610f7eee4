/* The numbers of steps.py and graph.py, which explain them. */
#pragma once

enum step_kind { LOCAL, WAIT, POLL, POLLED_WORK, OPAQUE };
enum operation_role { UNTIED, SEND, RECEIVE, PROBE, COLLECTIVE };
enum { EVERYONE = -2 };
