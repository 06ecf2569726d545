# Finds what Ferrule builds on. scripts/setup installs all of it.

find_program(FERRULE_FLATC flatc REQUIRED)
find_path(FERRULE_FLATBUFFERS_INCLUDE flatbuffers/flatbuffers.h REQUIRED)
find_path(FERRULE_XXHASH_INCLUDE xxhash.h REQUIRED)
find_path(FERRULE_DLPACK_INCLUDE dlpack/dlpack.h REQUIRED)

# Only cuda.h is needed to build. ptxas and libdevice are found at run time,
# with this toolkit as the last resort. When pip builds the wheel, cuda.h is in
# its environment, which is on the prefix path.
list(TRANSFORM CMAKE_PREFIX_PATH APPEND /nvidia/cu13 OUTPUT_VARIABLE cuda_wheels)
find_path(FERRULE_CUDA_ROOT include/cuda.h
  HINTS ENV CUDA_HOME ENV CUDA_PATH
  PATHS /usr/local/cuda "${PROJECT_SOURCE_DIR}/.deps/nvidia/cu13" ${cuda_wheels}
  NO_DEFAULT_PATH REQUIRED DOC "The CUDA Toolkit's folder")

if(FERRULE_RUNTIME_ONLY)
  return()
endif()

find_package(MLIR REQUIRED CONFIG HINTS /usr/lib/llvm-22/lib/cmake/mlir)
if(NOT LLVM_VERSION_MAJOR EQUAL 22)
  message(FATAL_ERROR "Ferrule needs MLIR 22, found ${LLVM_VERSION} in ${MLIR_DIR}")
endif()
find_program(FERRULE_TBLGEN mlir-tblgen HINTS "${LLVM_TOOLS_BINARY_DIR}" REQUIRED)

# Distributions' imported targets pull in the shared LLVM, which is four times
# the size of all that the tools use. Name the archives instead; lld resolves
# them in any order.
file(GLOB archives "${LLVM_LIBRARY_DIR}/libMLIR*.a" "${LLVM_LIBRARY_DIR}/libLLVM*.a")
find_library(FERRULE_ZLIB libz.a REQUIRED)
find_library(FERRULE_ZSTD libzstd.a REQUIRED)
find_package(Threads REQUIRED)
add_library(FerruleLLVM INTERFACE)
target_include_directories(FerruleLLVM SYSTEM INTERFACE
  ${LLVM_INCLUDE_DIRS} ${MLIR_INCLUDE_DIRS})
target_link_libraries(FerruleLLVM INTERFACE
  ${archives} "${FERRULE_ZLIB}" "${FERRULE_ZSTD}" Threads::Threads ${CMAKE_DL_LIBS})

set(Boost_USE_STATIC_LIBS ON)
find_package(Boost REQUIRED CONFIG COMPONENTS context)
