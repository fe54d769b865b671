# A build under Clang's sanitizers, of the C++ tests and the fuzzer alone. TENSORKILN_SANITIZE is
# `address` (with UBSan), `thread`, or `fuzz`, which is `address` with the coverage that libFuzzer
# steers by. Sanitizers cannot see into oneDNN's or CUDA's generated code, so both are left out.

set(sanitizer_checks_address address,undefined)
set(sanitizer_checks_fuzz ${sanitizer_checks_address},fuzzer-no-link)
set(sanitizer_checks_thread thread)
set(sanitizer_checks ${sanitizer_checks_${TENSORKILN_SANITIZE}})
if(NOT sanitizer_checks OR NOT CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  message(FATAL_ERROR "TENSORKILN_SANITIZE needs Clang, and one of address, fuzz and thread.")
endif()

set(TENSORKILN_CUDA OFF)
set(TENSORKILN_ONEDNN OFF)
set(CMAKE_BUILD_TYPE Sanitize)
set(CMAKE_POSITION_INDEPENDENT_CODE OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
add_compile_options(-fsanitize=${sanitizer_checks} -fno-sanitize-recover=all -w -gline-tables-only)
add_link_options(-fsanitize=${sanitizer_checks})
add_compile_definitions(_GLIBCXX_ASSERTIONS
                        "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4|HWY_AVX3|HWY_AVX3_DL)")

# Most of the code is other libraries' templates. ASan checks them; UBSan and the coverage do not.
set(unchecked ${PROJECT_BINARY_DIR}/unchecked.txt)
set(uncovered ${PROJECT_BINARY_DIR}/uncovered.txt)
file(CONFIGURE OUTPUT ${unchecked} CONTENT "[undefined]\nsrc:/usr/*\nsrc:*.pb.*\n")
file(CONFIGURE OUTPUT ${uncovered} CONTENT
     "fun:_ZSt*\nfun:_ZNSt*\nfun:_ZNKSt*\nfun:_ZN9__gnu_cxx*\nfun:_ZN3fmt*\nfun:_ZN8nlohmann*\n")
add_compile_options(-fsanitize-ignorelist=${unchecked})
if(TENSORKILN_SANITIZE STREQUAL fuzz)
  add_compile_options(-fsanitize-coverage-ignorelist=${uncovered})
elseif(TENSORKILN_SANITIZE STREQUAL address)
  # The same checks as calls, which compile faster.
  add_compile_options(-fsanitize-address-outline-instrumentation)
endif()
set_source_files_properties(${PROJECT_BINARY_DIR}/generated/onnx/onnx_schema.pb.cc PROPERTIES
                            COMPILE_OPTIONS -O0)

# Debian installs one release of LLVM's OpenMP at a time, and any will do.
file(GLOB openmp_folders /usr/lib/llvm-*/lib/clang/*/include /usr/lib/llvm-*/lib)
find_path(LLVM_OPENMP_INCLUDE_DIR omp.h HINTS ${openmp_folders} REQUIRED)
find_library(OpenMP_omp_LIBRARY omp HINTS ${openmp_folders} REQUIRED)
set(OpenMP_CXX_LIB_NAMES omp)
set(OpenMP_CXX_FLAGS "-fopenmp -idirafter${LLVM_OPENMP_INCLUDE_DIR}")

# Only Python and the command call these.
file(GLOB unreached_sources src/frontends/aten/*.cpp src/profile/*.cpp src/report/*.cpp
     src/compiler/support_table.cpp)
if(NOT TENSORKILN_TESTS)
  file(GLOB verify_sources src/verify/*.cpp)
  list(APPEND unreached_sources ${verify_sources})
endif()
set_source_files_properties(${unreached_sources} PROPERTIES
                            HEADER_FILE_ONLY ON SKIP_UNITY_BUILD_INCLUSION ON)

if(TENSORKILN_SANITIZE STREQUAL thread)
  include(cmake/thread_sanitizer.cmake)
else()
  file(GLOB fuzz_sources CONFIGURE_DEPENDS tests/fuzz/*.cpp)
  add_executable(tensorkiln_fuzz ${fuzz_sources})
  target_include_directories(tensorkiln_fuzz PRIVATE tests)
  target_link_options(tensorkiln_fuzz PRIVATE -fsanitize=fuzzer)
  target_link_libraries(tensorkiln_fuzz PRIVATE core)
endif()
