find_package(GTest REQUIRED CONFIG)
add_executable(ferrule-unit-tests
  unit/ArtifactTest.cpp unit/EstimateTest.cpp unit/ExtentTest.cpp unit/FuzzTest.cpp
  unit/IndexSpaceTest.cpp unit/PipelineTest.cpp unit/SimulatorTest.cpp
  unit/TensorCoreTest.cpp unit/TensorTest.cpp unit/TunerTest.cpp)
target_link_libraries(ferrule-unit-tests PRIVATE
  FerruleFuzz FerruleSimulator FerruleTuning GTest::gmock GTest::gtest_main)
# The tools must find what the tuner's tests leave in a cache.
add_dependencies(ferrule-unit-tests ferrule ferrule-opt)
set_source_files_properties(unit/TunerTest.cpp PROPERTIES
  COMPILE_DEFINITIONS FERRULE_TOOLS="${CMAKE_RUNTIME_OUTPUT_DIRECTORY}")
enable_testing()
include(GoogleTest)
gtest_discover_tests(ferrule-unit-tests DISCOVERY_MODE PRE_TEST)

# fuzz/readers builds these with sanitizers. This target only gives clang-tidy their flags.
add_library(ferrule-fuzzers OBJECT EXCLUDE_FROM_ALL
  fuzz/ArtifactFuzzer.cpp fuzz/NpyFuzzer.cpp fuzz/SafetensorsFuzzer.cpp)
target_link_libraries(ferrule-fuzzers PRIVATE FerruleArtifact)
target_include_directories(ferrule-fuzzers SYSTEM PRIVATE "${FERRULE_XXHASH_INCLUDE}")

find_program(FERRULE_LIT NAMES lit llvm-lit HINTS "${LLVM_TOOLS_BINARY_DIR}")
find_program(FERRULE_PYTEST pytest HINTS "${PROJECT_SOURCE_DIR}/.venv/bin" NO_CACHE)
if(NOT FERRULE_PYTEST)
  set(FERRULE_PYTEST pytest)
endif()

cmake_host_system_information(RESULT cores QUERY NUMBER_OF_LOGICAL_CORES)
add_custom_target(check-ferrule-unit
  COMMAND "${CMAKE_CTEST_COMMAND}" -j ${cores} --output-on-failure --no-tests=error
  DEPENDS ferrule-unit-tests USES_TERMINAL)
add_custom_target(check-ferrule-lit
  COMMAND "${FERRULE_LIT}" -sv "${CMAKE_CURRENT_SOURCE_DIR}/lit"
          --param "build=${PROJECT_BINARY_DIR}" --param "llvm=${LLVM_TOOLS_BINARY_DIR}"
  DEPENDS ferrule ferrule-opt ferrule_runtime USES_TERMINAL)
add_custom_target(check-ferrule-python
  COMMAND "${CMAKE_COMMAND}" -E env "FERRULE_HOME=${PROJECT_BINARY_DIR}"
          "${FERRULE_PYTEST}" -q -n auto
  WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}" DEPENDS ferrule ferrule_runtime USES_TERMINAL)
add_custom_target(check-ferrule)
add_dependencies(check-ferrule check-ferrule-unit check-ferrule-lit check-ferrule-python)
