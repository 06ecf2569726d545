# What find_package(Ferrule) reads. It lies in lib/cmake/Ferrule of a build, of an
# installation and of the wheel.

if(NOT TARGET Ferrule::Runtime)
  get_filename_component(_ferrule_root "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
  add_library(Ferrule::Runtime SHARED IMPORTED)
  set_target_properties(Ferrule::Runtime PROPERTIES
    IMPORTED_LOCATION "${_ferrule_root}/lib/libferrule_runtime.so"
    IMPORTED_SONAME libferrule_runtime.so
    INTERFACE_INCLUDE_DIRECTORIES "${_ferrule_root}/include")
  unset(_ferrule_root)
endif()
