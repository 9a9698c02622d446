# Rootward for CMake. The C and C++ sources of a target that links one of these are managed:
#   Rootward::tracing, Rootward::rc, Rootward::external
# Rootward::runtime-tracing, -rc and -external have only the headers and the library, for native code.

get_filename_component(_rootward_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
set(Rootward_PLUGIN "${_rootward_prefix}/lib/rootward-plugin.so")

foreach(_rootward_language C CXX)
  set(_rootward_compiler "${CMAKE_${_rootward_language}_COMPILER_ID} ${CMAKE_${_rootward_language}_COMPILER_VERSION}")
  if(CMAKE_${_rootward_language}_COMPILER_LOADED AND NOT _rootward_compiler MATCHES "^Clang 22[.]")
    set(Rootward_FOUND FALSE)
    set(Rootward_NOT_FOUND_MESSAGE
        "Rootward's plugin needs Clang 22, and not ${_rootward_compiler}: set CC=clang-22 CXX=clang++-22")
    return()
  endif()
endforeach()
if(TARGET Rootward::tracing)
  return()
endif()

foreach(_rootward_heap tracing rc external)
  string(REPLACE external roots _rootward_library ${_rootward_heap})
  add_library(Rootward::runtime-${_rootward_heap} STATIC IMPORTED)
  set_target_properties(Rootward::runtime-${_rootward_heap} PROPERTIES
    IMPORTED_LOCATION "${_rootward_prefix}/lib/librootward_${_rootward_library}.a"
    INTERFACE_INCLUDE_DIRECTORIES "${_rootward_prefix}/include"
    INTERFACE_LINK_LIBRARIES "m;pthread;dl"
    INTERFACE_LINK_OPTIONS "-rdynamic;LINKER:--eh-frame-hdr")
  add_library(Rootward::${_rootward_heap} INTERFACE IMPORTED)
  set_target_properties(Rootward::${_rootward_heap} PROPERTIES
    INTERFACE_COMPILE_OPTIONS "-fpass-plugin=${Rootward_PLUGIN};SHELL:-mllvm -rootward-gc=${_rootward_heap}"
    INTERFACE_LINK_LIBRARIES Rootward::runtime-${_rootward_heap})
endforeach()
