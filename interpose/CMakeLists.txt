cmake_minimum_required(VERSION 3.18)
# On clusters, CC is often a wrapper that links MPI, or a compiler that links its own runtime.
if(NOT CMAKE_C_COMPILER AND NOT "$ENV{CC}" MATCHES "(^|[/-])(gcc|clang)(-[0-9.]+)?( |$)")
  find_program(PLAIN_COMPILER NAMES gcc clang)
  if(PLAIN_COMPILER)
    set(CMAKE_C_COMPILER ${PLAIN_COMPILER} CACHE FILEPATH "The C compiler")
  endif()
endif()
project(overlaptrace_recorder C)
include(CheckCCompilerFlag)

option(OVERLAPTRACE_WERROR "Treat warnings as errors" OFF)
set(OVERLAPTRACE_SANITIZE "" CACHE STRING "A value for -fsanitize=, such as address,undefined")

find_package(Python COMPONENTS Interpreter REQUIRED)

set(GENERATED functions.h functions.c wrappers.h wrappers.c)
list(TRANSFORM GENERATED PREPEND ${CMAKE_CURRENT_BINARY_DIR}/)
file(GLOB GENERATOR generate/*.py)
add_custom_command(
  OUTPUT ${GENERATED}
  COMMAND Python::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/generate/wrappers.py ${CMAKE_CURRENT_BINARY_DIR}
  DEPENDS ${GENERATOR})

file(GLOB SOURCES CONFIGURE_DEPENDS */*.c gpu/*/*.c)
list(FILTER SOURCES EXCLUDE REGEX "/portable/[^/]*$")
add_library(overlaptrace SHARED ${SOURCES} ${GENERATED})
set_target_properties(overlaptrace PROPERTIES C_STANDARD 11 C_VISIBILITY_PRESET hidden)
target_include_directories(overlaptrace PRIVATE . ${CMAKE_CURRENT_BINARY_DIR})
target_compile_definitions(overlaptrace PRIVATE _GNU_SOURCE)
target_compile_options(overlaptrace PRIVATE "SHELL:-include portable/prelude.h" $<$<CONFIG:Release>:-O2>
                       $<$<BOOL:${OVERLAPTRACE_WERROR}>:-Werror>)
# Fields are stored one by one. A vector load of two of them cannot be forwarded, and stalls.
# Functions are aligned to 32 bytes, or a call's cost moves by 5 ns with the size of the code linked before it.
foreach(flag -Wall -Wextra -Wshadow -ftls-model=initial-exec -fasynchronous-unwind-tables -fno-tree-vectorize
             -fno-tree-slp-vectorize -falign-functions=32)
  string(MAKE_C_IDENTIFIER "TAKES${flag}" takes)
  check_c_compiler_flag(${flag} ${takes})
  if(${takes})
    target_compile_options(overlaptrace PRIVATE ${flag})
  endif()
endforeach()
target_link_options(overlaptrace PRIVATE -static-libgcc LINKER:-z,defs LINKER:-z,nodelete)
# sites/unwind.c and sites/find_object.c say why.
target_link_options(overlaptrace PRIVATE LINKER:--wrap=_Unwind_Find_FDE LINKER:--wrap=_dl_find_object)

add_subdirectory(gpu/level_zero)

# portable/moved.c says why.
foreach(library pthread.so.0 dl.so.2)
  add_library(moved_${library} SHARED portable/moved.c)
  set_target_properties(moved_${library} PROPERTIES NO_SONAME ON)
  target_compile_definitions(moved_${library} PRIVATE $<$<STREQUAL:${library},dl.so.2>:LIBDL>)
  target_link_options(moved_${library} PRIVATE LINKER:-soname,lib${library})
  target_link_libraries(overlaptrace PRIVATE $<TARGET_FILE:moved_${library}>)
  add_dependencies(overlaptrace moved_${library})
endforeach()
set_target_properties(overlaptrace PROPERTIES SKIP_BUILD_RPATH ON)

if(OVERLAPTRACE_SANITIZE)
  target_compile_definitions(overlaptrace PRIVATE SANITIZED)
  target_compile_options(overlaptrace PRIVATE -g -fsanitize=${OVERLAPTRACE_SANITIZE} -fno-sanitize-recover=all)
  target_link_options(overlaptrace PRIVATE -fsanitize=${OVERLAPTRACE_SANITIZE})
else()
  add_custom_command(TARGET overlaptrace POST_BUILD
    COMMAND ${CMAKE_COMMAND} -DOBJDUMP=${CMAKE_OBJDUMP} -DLIBRARY=$<TARGET_FILE:overlaptrace>
            -P ${CMAKE_CURRENT_SOURCE_DIR}/portable/check.cmake)
endif()

# Its source says why it is apart. It needs no library at all, and lies beside the recorder, which loads it.
add_library(overlaptrace-rocm MODULE gpu/hip/tool/configure.c)
set_target_properties(overlaptrace-rocm PROPERTIES C_STANDARD 11 C_VISIBILITY_PRESET hidden)
target_include_directories(overlaptrace-rocm PRIVATE .)
target_compile_options(overlaptrace-rocm PRIVATE -fno-stack-protector
                       "$<$<BOOL:${OVERLAPTRACE_WERROR}>:-Wall;-Wextra;-Werror>")
target_link_options(overlaptrace-rocm PRIVATE -nostdlib)
add_dependencies(overlaptrace overlaptrace-rocm)

add_subdirectory(gpu/opencl)
add_subdirectory(../overlaptrace/native loops)

install(TARGETS overlaptrace overlaptrace-rocm LIBRARY DESTINATION overlaptrace/lib)
