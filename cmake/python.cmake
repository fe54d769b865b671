# The extension module tensorkiln._native.

execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_native NB_STATIC NOMINSIZE NB_DOMAIN tensorkiln python/binding/module.cpp)
add_folders(_native python/binding)
target_link_libraries(_native PRIVATE core)
target_precompile_headers(_native PRIVATE ${common_headers})
target_include_directories(_native SYSTEM PRIVATE ${NB_DIR}/include)

# An option, so that a wheel can be made from a developer's build and leave it as it was.
string(COMPARE EQUAL "${SKBUILD}" "" outside_pip)
option(TENSORKILN_IN_PLACE "Build beside the package's sources, so that they run" ${outside_pip})
if(TENSORKILN_IN_PLACE)
  set(package_sources ${PROJECT_SOURCE_DIR}/python/tensorkiln)
  set_target_properties(_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package_sources})
  file(CREATE_LINK ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} ${package_sources}/bin SYMBOLIC)
endif()
include(cmake/wheel.cmake)
