# The analysis's compiled loops: every C file of the package, in one library that needs no Python headers.
get_filename_component(PACKAGE .. ABSOLUTE)
file(GLOB_RECURSE LOOPS CONFIGURE_DEPENDS ${PACKAGE}/*.c)
add_library(overlaptrace-loops SHARED ${LOOPS})
set_target_properties(overlaptrace-loops PROPERTIES C_STANDARD 11 C_VISIBILITY_PRESET hidden)
target_include_directories(overlaptrace-loops PRIVATE ${PACKAGE} ${PROJECT_SOURCE_DIR})
target_compile_definitions(overlaptrace-loops PRIVATE _GNU_SOURCE)
# Without contraction, floats round alike on every machine. A damaged trace's numbers may wrap round.
target_compile_options(overlaptrace-loops PRIVATE -O3 -Wall -Wextra -Wshadow -ffp-contract=off -fwrapv
                       -fno-math-errno $<$<BOOL:${OVERLAPTRACE_WERROR}>:-Werror>)
target_link_libraries(overlaptrace-loops PRIVATE m)
install(TARGETS overlaptrace-loops LIBRARY DESTINATION overlaptrace/lib)
