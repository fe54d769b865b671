cmake_minimum_required(VERSION 3.22)
project(TensorKiln VERSION 0.1.0 LANGUAGES CXX)

option(TENSORKILN_PYTHON "Build the Python extension" OFF)
option(TENSORKILN_TESTS "Build the C++ tests and examples" OFF)
option(TENSORKILN_CUDA "Build the CUDA target if its headers are found" ON)
option(TENSORKILN_ONEDNN "Use oneDNN if it is found" ON)
option(TENSORKILN_UNITY "Compile each folder as one file: faster at first, slower after an edit" ON)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)  # oneDNN may lie outside the system's folders.
add_compile_options(-Wall -Wextra -fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=)
# GCC 12 raises these two falsely inside std::string and std::variant.
add_compile_options("$<$<CXX_COMPILER_ID:GNU>:-Wno-restrict;-Wno-maybe-uninitialized>")
if(TENSORKILN_SANITIZE)
  include(cmake/sanitizers.cmake)
endif()

find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(Threads REQUIRED)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)
if(TENSORKILN_PYTHON)
  find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
endif()

# An object library, because files register their operators and converters as they load, and a
# static library would leave out the ones that nothing names.
add_library(core OBJECT)
target_include_directories(core PUBLIC include src)
target_include_directories(core SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
target_compile_definitions(core PUBLIC TENSORKILN_VERSION="${PROJECT_VERSION}")
target_link_libraries(core PUBLIC fmt::fmt nlohmann_json::nlohmann_json Threads::Threads
                                  ${CMAKE_DL_LIBS})

# Parsing these is half of the time that a file takes.
set(common_headers <fmt/format.h> <fmt/ranges.h> <algorithm> <array> <cmath> <deque> <filesystem>
    <functional> <map> <memory> <mutex> <numeric> <optional> <set> <span> <string> <unordered_map>
    <variant> <vector>)
target_precompile_headers(core PRIVATE ${common_headers})

# Adds every source file in the folders, so that a new pass or operator needs no change here.
function(add_folders target)
  foreach(folder ${ARGN})
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${folder}/*.cpp)
    target_sources(${target} PRIVATE ${sources})
  endforeach()
endfunction()

add_folders(core src/support src/ir src/ops src/frontends src/passes src/plan src/runtime
                 src/export src/targets/tensorrt src/profile src/compiler src/verify)
# These take little time to run, and much to compile with -O2.
file(GLOB_RECURSE cold_sources src/frontends/*.cpp src/export/*.cpp src/targets/tensorrt/*.cpp
     src/passes/*.cpp src/profile/*.cpp
     src/compiler/*.cpp src/verify/*.cpp src/cli/*.cpp python/binding/*.cpp)
list(FILTER cold_sources EXCLUDE REGEX "binding/execution|verify/difference")
set_source_files_properties(${cold_sources} PROPERTIES COMPILE_FLAGS $<$<CONFIG:Release>:-O1>)
include(cmake/arrays.cmake)
include(cmake/onnx.cmake)
include(cmake/cpu.cmake)
include(cmake/cuda.cmake)
include(cmake/report.cmake)

add_library(tensorkiln SHARED)
add_library(TensorKiln::tensorkiln ALIAS tensorkiln)
target_include_directories(tensorkiln PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_compile_features(tensorkiln INTERFACE cxx_std_20)
# Only source stays compatible between releases.
set_target_properties(tensorkiln PROPERTIES VERSION ${PROJECT_VERSION}
                      SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
target_link_libraries(tensorkiln PRIVATE core)

include(cmake/cli.cmake)
include(cmake/install.cmake)
if(TENSORKILN_PYTHON)
  include(cmake/python.cmake)
endif()
if(TENSORKILN_TESTS)
  include(cmake/tests.cmake)
endif()
if(TENSORKILN_UNITY)
  include(cmake/unity.cmake)
endif()
