# The extension module tensorkiln._native.

execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_native NB_STATIC NOMINSIZE NB_DOMAIN tensorkiln python/binding/module.cpp)
add_folders(_native python/binding)
target_link_libraries(_native PRIVATE core)
target_precompile_headers(_native PRIVATE ${common_headers})
target_include_directories(_native SYSTEM PRIVATE ${NB_DIR}/include)

if(SKBUILD)
  # oneDNN may lie outside the system's folders.
  set_target_properties(_native PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS _native LIBRARY DESTINATION tensorkiln COMPONENT python)
else()
  # Beside the package's sources, so that they run where they are.
  set_target_properties(_native PROPERTIES
                        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_SOURCE_DIR}/python/tensorkiln)
endif()
