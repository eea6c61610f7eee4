/* The numbers of steps.py and graph.py, which explain them. */
#pragma once

enum step_kind { LOCAL, WAIT, POLL, POLLED_WORK, OPAQUE };
enum operation_role { UNTIED, SEND, RECEIVE, PROBE, COLLECTIVE };
enum { EVERYONE = -2 };

static inline double smaller(double a, double b) { return b < a ? b : a; }
static inline double larger(double a, double b) { return b > a ? b : a; }
