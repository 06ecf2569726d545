# docs/reference/ is generated from ODS, and kept in the tree so that it can be
# read without a build. `ferrule-docs` rewrites it; a test checks that it is current.
set(generated "${PROJECT_BINARY_DIR}/generated/docs")
set(reference "${PROJECT_BINARY_DIR}/reference")
set(pass_pages Transforms Schedule Families KernelGen Conversion Pipelines)
list(TRANSFORM pass_pages REPLACE .+ "${generated}/\\0Passes.md")
file(MAKE_DIRECTORY "${reference}")
file(CONFIGURE OUTPUT "${generated}/passes-title.md" CONTENT "# Passes\n\n")

add_custom_target(ferrule-reference ALL
  COMMAND "${CMAKE_COMMAND}" -E copy "${generated}/net.md" "${generated}/tile.md"
          "${generated}/plan.md" "${reference}"
  COMMAND "${CMAKE_COMMAND}" -E cat "${generated}/passes-title.md" ${pass_pages}
          > "${reference}/passes.md"
  DEPENDS FerrulePipelines)
add_custom_target(ferrule-docs
  COMMAND "${CMAKE_COMMAND}" -E copy_directory "${reference}"
          "${CMAKE_CURRENT_SOURCE_DIR}/reference"
  DEPENDS ferrule-reference)
add_custom_target(check-ferrule-docs
  COMMAND diff -r "${reference}" "${CMAKE_CURRENT_SOURCE_DIR}/reference"
  DEPENDS ferrule-reference COMMENT "Checking docs/reference; ferrule-docs updates it")
if(TARGET check-ferrule)
  add_dependencies(check-ferrule check-ferrule-docs)
endif()

install(DIRECTORY . DESTINATION "${CMAKE_INSTALL_DOCDIR}/docs"
        FILES_MATCHING PATTERN *.md PATTERN *.svg)
install(FILES ../CONTRIBUTING.md ../LICENSE ../README.md DESTINATION "${CMAKE_INSTALL_DOCDIR}")
install(DIRECTORY ../examples DESTINATION "${CMAKE_INSTALL_DOCDIR}")
