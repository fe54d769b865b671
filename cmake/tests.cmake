# The C++ tests and examples.

find_package(GTest REQUIRED)

add_executable(tensorkiln_tests)
add_folders(tensorkiln_tests tests/cpp)
# Optimising the tests themselves would take longer than it saves.
target_compile_options(tensorkiln_tests PRIVATE -O0)
target_precompile_headers(tensorkiln_tests PRIVATE ${common_headers} <gtest/gtest.h>)
target_include_directories(tensorkiln_tests SYSTEM PRIVATE ${HIGHWAY_INCLUDE_DIR})
target_link_libraries(tensorkiln_tests PRIVATE core GTest::gtest GTest::gtest_main)

# It links as a user's program does, and so sees only the public interface.
add_executable(run_engine examples/run_engine.cpp)
target_link_libraries(run_engine PRIVATE TensorKiln::tensorkiln)
