#include "native/kernel.h"
#include "predict/kinds.h"

/* The messages are in order of link and then of arrival, with the `first` of each link flagged. */
KERNEL(turns_on_links)
{
    INPUT(bool, first);
    INPUT(double, enters);
    INPUT(double, wire_ns);
    OUTPUT(double, turn, LENGTH(first));
    FOR (row, LENGTH(first))
        turn[row] = first[row] ? enters[row] : larger(enters[row], turn[row - 1] + wire_ns[row - 1]);
}
