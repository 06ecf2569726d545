add_executable(ferrule-opt ferrule-opt/main.cpp Arc4Random.cpp)
target_link_libraries(ferrule-opt PRIVATE FerrulePipelines)

ferrule_library(FerruleDriver PRECOMPILED
  SOURCES ferrule/Bench.cpp ferrule/Cache.cpp ferrule/Calibration.cpp ferrule/Calling.cpp
          ferrule/Check.cpp ferrule/Compile.cpp ferrule/Explain.cpp ferrule/Fuzz.cpp ferrule/Inspect.cpp
          ferrule/ModelFile.cpp ferrule/PassFlags.cpp ferrule/Profile.cpp ferrule/Progress.cpp
          ferrule/Reporter.cpp ferrule/Run.cpp ferrule/Tensors.cpp ferrule/Trial.cpp
  LINKS FerruleFuzz FerruleTuning FerrulePipelines FerruleQuantization FerruleReference
        FerruleSimulator FerruleTensorIO)
add_executable(ferrule ferrule/main.cpp Arc4Random.cpp)
target_compile_definitions(ferrule PRIVATE FERRULE_VERSION="${PROJECT_VERSION}")
target_link_libraries(ferrule PRIVATE FerruleDriver)

install(TARGETS ferrule ferrule-opt DESTINATION bin)
