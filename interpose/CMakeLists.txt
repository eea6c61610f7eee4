cmake_minimum_required(VERSION 3.18)
project(overlaptrace_recorder C)

option(OVERLAPTRACE_WERROR "Treat warnings as errors" OFF)
set(OVERLAPTRACE_SANITIZE "" CACHE STRING "A value for -fsanitize=, such as address,undefined")

find_package(Python COMPONENTS Interpreter REQUIRED)
find_package(Threads REQUIRED)

set(GENERATED ${CMAKE_CURRENT_BINARY_DIR}/functions.h ${CMAKE_CURRENT_BINARY_DIR}/wrappers.c)
file(GLOB GENERATOR generate/*.py)
add_custom_command(
  OUTPUT ${GENERATED}
  COMMAND Python::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/generate/wrappers.py ${CMAKE_CURRENT_BINARY_DIR}
  DEPENDS ${GENERATOR})

file(GLOB SOURCES CONFIGURE_DEPENDS */*.c)
add_library(overlaptrace SHARED ${SOURCES} ${GENERATED})
set_target_properties(overlaptrace PROPERTIES C_STANDARD 11 C_VISIBILITY_PRESET hidden)
target_include_directories(overlaptrace PRIVATE . ${CMAKE_CURRENT_BINARY_DIR})
target_compile_definitions(overlaptrace PRIVATE _GNU_SOURCE)
target_compile_options(overlaptrace PRIVATE -Wall -Wextra -Wshadow -ftls-model=initial-exec
                       -fasynchronous-unwind-tables $<$<BOOL:${OVERLAPTRACE_WERROR}>:-Werror>)
# Fields are stored one by one. A vector load of two of them cannot be forwarded, and stalls.
target_compile_options(overlaptrace PRIVATE $<$<CONFIG:Release>:-O2> -fno-tree-vectorize -fno-tree-slp-vectorize)
# A preloaded library's dependencies win over the program's own, so it brings none beyond libc.
target_link_options(overlaptrace PRIVATE -static-libgcc LINKER:-z,defs LINKER:-z,nodelete)
# sites/unwind.c says why.
target_link_options(overlaptrace PRIVATE LINKER:--wrap=_Unwind_Find_FDE)
target_link_libraries(overlaptrace PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
if(OVERLAPTRACE_SANITIZE)
  target_compile_options(overlaptrace PRIVATE -g -fsanitize=${OVERLAPTRACE_SANITIZE} -fno-sanitize-recover=all)
  target_link_options(overlaptrace PRIVATE -fsanitize=${OVERLAPTRACE_SANITIZE})
endif()

install(TARGETS overlaptrace LIBRARY DESTINATION overlaptrace/lib)
