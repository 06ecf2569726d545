# Options, and the flags that every target shares.

option(FERRULE_BUILD_TESTS "Build the unit tests and define check-ferrule" ON)
option(FERRULE_RUNTIME_ONLY "Build only the runtime, which needs no LLVM" ${CMAKE_CROSSCOMPILING})
option(FERRULE_WERROR "Treat warnings as errors" OFF)
option(FERRULE_ASSERTIONS "Keep assertions in an optimised build" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")

add_compile_options(-Wall -Wextra -ffunction-sections -fdata-sections)
# libstdc++ 12 trips its own deprecation in std::stable_sort.
add_compile_options(-Wno-deprecated-declarations)
if(FERRULE_WERROR)
  add_compile_options(-Werror)
endif()
# LLVM's archives may have been built without assertions. That is sound, since
# its headers lay classes out by LLVM_ENABLE_ABI_BREAKING_CHECKS, which is fixed
# in the installed configuration, and not by NDEBUG. The exception is
# llvm::Statistic, so no pass may declare statistics.
if(FERRULE_ASSERTIONS)
  add_compile_options(-UNDEBUG)
endif()
add_link_options(-fuse-ld=lld LINKER:--gc-sections)

find_program(FERRULE_CCACHE ccache)
if(FERRULE_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # ccache needs these allowances to cache files with a precompiled header.
  set(CMAKE_CXX_COMPILER_LAUNCHER "${CMAKE_COMMAND}" -E env
      CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime
      "${FERRULE_CCACHE}")
  if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
    add_compile_options("SHELL:-Xclang -fno-pch-timestamp")
  endif()
endif()
