/* Records the pickling inside mpi4py's lower-case calls, as local calls of pickle.dumps and pickle.loads. */
#pragma once

/* It takes effect at the first new Python call site after `_pickle` was imported. */
void pickling_start(void);
