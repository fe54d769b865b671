# The install component `python`: what a wheel holds beside the package's sources.

set(in_wheel COMPONENT python EXCLUDE_FROM_ALL)
set(wheel_targets _native)
install(TARGETS _native LIBRARY DESTINATION tensorkiln ${in_wheel})
set_property(TARGET _native PROPERTY INSTALL_RPATH $ORIGIN/lib)
if(TARGET tensorkiln_cli)
  list(APPEND wheel_targets tensorkiln_cli)
  install(TARGETS tensorkiln_cli RUNTIME DESTINATION tensorkiln/bin ${in_wheel})
  set_property(TARGET tensorkiln_cli PROPERTY INSTALL_RPATH $ORIGIN/../lib)
endif()
set_target_properties(${wheel_targets} PROPERTIES BUILD_WITH_INSTALL_RPATH ON)
add_custom_target(wheel_contents DEPENDS ${wheel_targets})

# auditwheel would rename OpenMP, and its threads would then spin beside PyTorch's. Under its own
# name, the process gets only the copy that is loaded first.
if(OpenMP_gomp_LIBRARY)
  file(REAL_PATH ${OpenMP_gomp_LIBRARY} openmp_file)
  install(FILES ${openmp_file} DESTINATION tensorkiln/lib RENAME libgomp.so.1 ${in_wheel})
endif()

# The full notices of what NOTICE lists.
function(install_notice name path)
  if(EXISTS "${path}")
    file(REAL_PATH ${path} path)
    install(FILES ${path} DESTINATION tensorkiln/licenses RENAME ${name}.txt ${in_wheel})
  endif()
endfunction()

foreach(name libdnnl libhwy libfmt libminizip)
  install_notice(${name} /usr/share/doc/${name}-dev/copyright)
endforeach()
install_notice(libprotobuf-lite /usr/share/doc/libprotobuf-dev/copyright)
install_notice(libOpenCL /usr/share/doc/ocl-icd-libopencl1/copyright)
install_notice(libgomp /usr/share/doc/libgomp1/copyright)
install_notice(GPL-3.0 /usr/share/common-licenses/GPL-3)
install_notice(nlohmann-json /usr/share/doc/nlohmann-json3-dev/copyright)
install_notice(xxHash /usr/share/doc/libxxhash-dev/copyright)
install_notice(CLI11 /usr/share/doc/libcli11-dev/copyright)
install_notice(stb_image /usr/share/doc/libstb-dev/copyright)
file(GLOB nanobind_notice ${NB_DIR}/../nanobind-*.dist-info/licenses/LICENSE)
install_notice(nanobind "${nanobind_notice}")

function(install_python_notice name package file)
  list(TRANSFORM python_folders APPEND /${package}-*.dist-info/licenses/${file})
  file(GLOB found ${python_folders})
  list(POP_FRONT found first)
  install_notice(${name} "${first}")
endfunction()

install_python_notice(ONNX onnx LICENSE)
install_python_notice(NVTX nvidia_nvtx License.txt)

# robin-map has its notice only at the head of each header.
set(robin_map_header ${NB_DIR}/ext/robin_map/include/tsl/robin_map.h)
if(EXISTS ${robin_map_header})
  file(READ ${robin_map_header} head LIMIT 4096)
  string(REGEX REPLACE "#ifndef.*" "" head "${head}")
  file(WRITE ${PROJECT_BINARY_DIR}/generated/robin-map.txt "${head}")
  install_notice(robin-map ${PROJECT_BINARY_DIR}/generated/robin-map.txt)
endif()
