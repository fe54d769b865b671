# The CUDA target needs headers only: its libraries are opened at run time, and NVRTC compiles its
# kernels. The `nvidia-*` wheels come before the system, since they are what PyTorch will load.

set(cuda_hints)
if(Python_EXECUTABLE)
  execute_process(
    COMMAND ${Python_EXECUTABLE} -c "import sys; print(';'.join(filter(None, sys.path)), end='')"
    OUTPUT_VARIABLE python_folders)
  foreach(folder ${python_folders})
    list(APPEND cuda_hints ${folder}/nvidia/cudnn/include ${folder}/nvidia/cu13/include)
  endforeach()
endif()
list(APPEND cuda_hints $ENV{CUDA_HOME}/include /usr/local/cuda/include)

set(cuda_folders)
set(cuda_missing)
foreach(header cudnn.h cuda.h nvrtc.h cublasLt.h crt/host_defines.h nv/target)
  string(MAKE_C_IDENTIFIER "TENSORKILN_${header}_DIR" variable)
  find_path(${variable} ${header} HINTS ${cuda_hints} PATH_SUFFIXES cccl)
  if(${variable})
    list(APPEND cuda_folders ${${variable}})
  else()
    list(APPEND cuda_missing ${header})
  endif()
endforeach()

target_sources(core PRIVATE src/targets/cuda/target.cpp)
if(cuda_missing OR NOT TENSORKILN_CUDA)
  message(WARNING "Building WITHOUT THE CUDA TARGET: engines will not run on a GPU. "
                  "TENSORKILN_CUDA is ${TENSORKILN_CUDA}; missing headers: ${cuda_missing}")
  target_sources(core PRIVATE src/targets/cuda/absent.cpp)
  return()
endif()

# Device code travels inside the library as text.
file(GLOB device_files CONFIGURE_DEPENDS src/targets/cuda/device/*.cuh)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${device_files})
set(device_text)
foreach(path ${device_files})
  get_filename_component(name ${path} NAME)
  file(READ ${path} text)
  string(APPEND device_text "{\"${name}\", R\"cuh(${text})cuh\"},\n")
endforeach()
file(CONFIGURE OUTPUT generated/device_files.inc CONTENT "@device_text@" @ONLY)

add_folders(core src/targets/cuda/api src/targets/cuda/codegen src/targets/cuda/kernels
                 src/targets/cuda/run)
file(GLOB cuda_sources src/targets/cuda/*/*.cpp)
list(TRANSFORM cuda_folders PREPEND -isystem)
set_source_files_properties(${cuda_sources} PROPERTIES
  COMPILE_OPTIONS "${cuda_folders};-I${PROJECT_BINARY_DIR}/generated")
