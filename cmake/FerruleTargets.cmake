# Helpers that declare Ferrule's libraries and generated files.

add_library(FerruleHeaders INTERFACE)
target_include_directories(FerruleHeaders INTERFACE
  "${PROJECT_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}/include")
target_include_directories(FerruleHeaders SYSTEM INTERFACE
  "${PROJECT_BINARY_DIR}/generated")

# ferrule_library(NAME SOURCES ... [LINKS ...] [PRECOMPILED])
#
# A static library. LINKS are its only dependencies, and the link checks them.
# PRECOMPILED shares the net dialect's precompiled header.
function(ferrule_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg PRECOMPILED "" "SOURCES;LINKS")
  add_library(${name} STATIC ${arg_SOURCES})
  target_link_libraries(${name} PUBLIC FerruleHeaders ${arg_LINKS})
  if(arg_PRECOMPILED)
    target_precompile_headers(${name} REUSE_FROM FerruleNet)
  endif()
endfunction()

# ferrule_tablegen(OUTPUTS_VAR SOURCE.td OUTPUT FLAGS...)
#
# Generates build/generated/OUTPUT, and appends its path to OUTPUTS_VAR.
function(ferrule_tablegen outputs source output)
  set(path "${PROJECT_BINARY_DIR}/generated/${output}")
  cmake_path(GET path PARENT_PATH folder)
  file(MAKE_DIRECTORY "${folder}")
  cmake_path(ABSOLUTE_PATH source)
  list(TRANSFORM MLIR_INCLUDE_DIRS PREPEND -I OUTPUT_VARIABLE includes)
  add_custom_command(OUTPUT "${path}"
    COMMAND "${FERRULE_TBLGEN}" ${ARGN} "${source}" -I "${PROJECT_SOURCE_DIR}"
            ${includes} --write-if-changed -o "${path}" -d "${path}.d"
    DEPENDS "${source}" DEPFILE "${path}.d" COMMENT "Generating ${output}")
  set(${outputs} ${${outputs}} "${path}" PARENT_SCOPE)
endfunction()

# ferrule_passes(OUTPUTS_VAR FOLDER)
#
# Generates the declarations and the manual of include/ferrule/FOLDER/Passes.td.
macro(ferrule_passes outputs folder)
  set(passes "${PROJECT_SOURCE_DIR}/include/ferrule/${folder}/Passes.td")
  ferrule_tablegen(${outputs} "${passes}" ferrule/${folder}/Passes.h.inc
                   -gen-pass-decls -name ${folder})
  ferrule_tablegen(${outputs} "${passes}" docs/${folder}Passes.md -gen-pass-doc)
endmacro()
