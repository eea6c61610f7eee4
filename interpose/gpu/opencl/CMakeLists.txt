# entry/entry.c says why this is a library of its own.
add_library(overlaptrace-opencl MODULE entry/entry.c)
target_include_directories(overlaptrace-opencl PRIVATE ../..)
target_compile_options(overlaptrace-opencl PRIVATE -Wall -Wextra $<$<BOOL:${OVERLAPTRACE_WERROR}>:-Werror>)
install(TARGETS overlaptrace-opencl LIBRARY DESTINATION overlaptrace/lib)
