# What ThreadSanitizer runs: the passes, the planner, the runtime and the CPU target.

file(GLOB_RECURSE left_out src/arrays/*.cpp src/compiler/*.cpp src/export/*.cpp
     src/frontends/*.cpp src/targets/tensorrt/*.cpp src/verify/*.cpp)
list(FILTER left_out EXCLUDE REGEX "compiler/(bounds|levels|stages)|frontends/common/control")
set_source_files_properties(${left_out} PROPERTIES
                            HEADER_FILE_ONLY ON SKIP_UNITY_BUILD_INCLUSION ON)
add_compile_options(-ffunction-sections)

find_package(GTest REQUIRED)
add_executable(tensorkiln_threads tests/cpp/helpers.cpp tests/cpp/load_test.cpp)
target_link_options(tensorkiln_threads PRIVATE -Wl,--gc-sections)
target_link_libraries(tensorkiln_threads PRIVATE core GTest::gtest GTest::gtest_main)
