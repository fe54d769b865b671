# The native command, bin/tensorkiln. The library has that name among CMake's targets.

find_path(CLI11_INCLUDE_DIR CLI/CLI.hpp)
if(NOT CLI11_INCLUDE_DIR)
  message(WARNING "BUILDING WITHOUT the tensorkiln command, which needs CLI11 "
                  "(libcli11-dev on Debian and Ubuntu).")
  return()
endif()

add_executable(tensorkiln_cli)
add_folders(tensorkiln_cli src/cli)
target_precompile_headers(tensorkiln_cli PRIVATE ${common_headers} <nlohmann/json.hpp>)
set_target_properties(tensorkiln_cli PROPERTIES OUTPUT_NAME tensorkiln)
target_include_directories(tensorkiln_cli SYSTEM PRIVATE ${CLI11_INCLUDE_DIR})
target_link_libraries(tensorkiln_cli PRIVATE core)
