# A preloaded library's dependencies win over the program's own, and one that is missing stops every process.
execute_process(COMMAND ${OBJDUMP} -p ${LIBRARY} OUTPUT_VARIABLE headers)
string(REGEX MATCHALL "NEEDED +[^\n]+" needed "${headers}")
list(FILTER needed EXCLUDE REGEX " (libc|libdl|libpthread|ld-linux[^ ]*|ld64)\\.so")
if(needed)
  string(REGEX REPLACE "NEEDED +" "" needed "${needed}")
  message(FATAL_ERROR "The compiler linked the recorder to ${needed}. It must need only glibc: "
                      "put gcc or clang on PATH, or name one in CC.")
endif()
