# What `cmake --install` gives a C++ program: the library, its headers, the command, and the files
# that find_package(TensorKiln) reads.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/TensorKiln)
install(TARGETS tensorkiln EXPORT TensorKiln INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/tensorkiln TYPE INCLUDE)
install(FILES LICENSE NOTICE TYPE DOC)
if(TARGET tensorkiln_cli)
  install(TARGETS tensorkiln_cli)
endif()

# No third-party library shows in the interface, so the exported target is the whole package.
install(EXPORT TensorKiln NAMESPACE TensorKiln:: FILE TensorKilnConfig.cmake
        DESTINATION ${package_folder})
write_basic_package_version_file(TensorKilnConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/TensorKilnConfigVersion.cmake DESTINATION ${package_folder})
