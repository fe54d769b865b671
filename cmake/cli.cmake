# The native command, bin/tensorkiln. The library has that name among CMake's targets.

find_path(CLI11_INCLUDE_DIR CLI/CLI.hpp)
find_path(MINIZIP_INCLUDE_DIR minizip/unzip.h)
find_library(MINIZIP_LIBRARY minizip)
find_package(ZLIB)
if(NOT (CLI11_INCLUDE_DIR AND MINIZIP_INCLUDE_DIR AND MINIZIP_LIBRARY AND ZLIB_FOUND))
  message(WARNING "BUILDING WITHOUT the tensorkiln command, which needs CLI11, minizip and zlib "
                  "(libcli11-dev, libminizip-dev and zlib1g-dev on Debian and Ubuntu).")
  return()
endif()

add_executable(tensorkiln_cli)
add_folders(tensorkiln_cli src/cli)
set_target_properties(tensorkiln_cli PROPERTIES OUTPUT_NAME tensorkiln)
target_include_directories(tensorkiln_cli SYSTEM PRIVATE ${CLI11_INCLUDE_DIR} ${MINIZIP_INCLUDE_DIR})
target_link_libraries(tensorkiln_cli PRIVATE core ${MINIZIP_LIBRARY} ZLIB::ZLIB)
