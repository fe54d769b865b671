# The CPU target. Libraries are found by their files, so that CMAKE_PREFIX_PATH may name any folder
# with include/ and lib/, and because oneDNN's own CMake package asks for OpenCL.

find_package(OpenMP REQUIRED COMPONENTS CXX)
find_path(HIGHWAY_INCLUDE_DIR hwy/highway.h REQUIRED)
find_library(HIGHWAY_LIBRARY hwy REQUIRED)

set(cpu_folder ${PROJECT_SOURCE_DIR}/src/targets/cpu)
file(GLOB cpu_sources CONFIGURE_DEPENDS ${cpu_folder}/*.cpp)
file(GLOB loop_sources CONFIGURE_DEPENDS ${cpu_folder}/loops/*.cpp)
target_sources(core PRIVATE ${cpu_sources} ${loop_sources})
add_folders(core src/targets/cpu/kernels src/targets/cpu/products)
target_include_directories(core SYSTEM PRIVATE ${HIGHWAY_INCLUDE_DIR})
target_link_libraries(core PUBLIC ${HIGHWAY_LIBRARY} ${OpenMP_CXX_LIBRARIES})
set_source_files_properties(${cpu_folder}/threads.cpp PROPERTIES
                            COMPILE_FLAGS ${OpenMP_CXX_FLAGS} SKIP_PRECOMPILE_HEADERS ON)
# Highway includes these again for every instruction set.
set_source_files_properties(${loop_sources} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

if(TENSORKILN_ONEDNN)
  find_path(ONEDNN_INCLUDE_DIR oneapi/dnnl/dnnl.hpp)
  find_library(ONEDNN_LIBRARY dnnl)
endif()
if(TENSORKILN_ONEDNN AND ONEDNN_INCLUDE_DIR AND ONEDNN_LIBRARY)
  message(STATUS "oneDNN: ${ONEDNN_LIBRARY}")
  add_folders(core src/targets/cpu/onednn)
  target_include_directories(core SYSTEM PRIVATE ${ONEDNN_INCLUDE_DIR})
  target_link_libraries(core PUBLIC ${ONEDNN_LIBRARY})
  set_property(SOURCE ${cpu_folder}/survey.cpp PROPERTY COMPILE_DEFINITIONS TENSORKILN_ONEDNN)
else()
  message(WARNING "BUILDING WITHOUT oneDNN: INT8 and some grouped convolutions on the CPU will be "
                  "several times slower. Install it (libdnnl-dev on Debian and Ubuntu), or name its "
                  "folder in CMAKE_PREFIX_PATH, and leave TENSORKILN_ONEDNN on.")
endif()
