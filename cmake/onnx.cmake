# ONNX's own schema, from the `onnx` Python package or the system's, compiled for the lite runtime of
# Protocol Buffers. That runtime has no registry of messages, and the messages get a namespace of our
# own, so they meet none of the copies that PyTorch and ONNX Runtime bring into the process.

find_package(Protobuf CONFIG QUIET)
if(NOT Protobuf_FOUND)
  find_package(Protobuf REQUIRED)
endif()
find_program(PROTOC protoc REQUIRED)

find_program(onnx_python NAMES ${Python_EXECUTABLE} python3 NO_CACHE)
execute_process(
  COMMAND ${onnx_python} -c
          "import importlib.util as u; print(u.find_spec('onnx').submodule_search_locations[0])"
  OUTPUT_VARIABLE onnx_package OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
find_file(ONNX_SCHEMA onnx-ml.proto HINTS ${onnx_package} PATH_SUFFIXES onnx)
if(NOT ONNX_SCHEMA)
  message(FATAL_ERROR "ONNX's schema, onnx-ml.proto, was not found. Install the Python package onnx "
                      "or libonnx-dev, or name the file in ONNX_SCHEMA.")
endif()

set(schema_folder ${PROJECT_BINARY_DIR}/generated/onnx)
file(READ ${ONNX_SCHEMA} schema)
string(REGEX REPLACE "\noption optimize_for[^;]*;" "" schema "${schema}")
string(REGEX REPLACE "\npackage [^;]*;"
       "\npackage tensorkiln.onnx_schema;\noption optimize_for = LITE_RUNTIME;" schema "${schema}")
file(CONFIGURE OUTPUT ${schema_folder}/onnx_schema.proto CONTENT "@schema@" @ONLY)
if(${schema_folder}/onnx_schema.proto IS_NEWER_THAN ${schema_folder}/onnx_schema.pb.cc
   OR ${PROTOC} IS_NEWER_THAN ${schema_folder}/onnx_schema.pb.cc)
  execute_process(COMMAND ${PROTOC} --cpp_out=. onnx_schema.proto
                  WORKING_DIRECTORY ${schema_folder} COMMAND_ERROR_IS_FATAL ANY)
endif()

add_library(onnx_schema STATIC ${schema_folder}/onnx_schema.pb.cc)
target_compile_options(onnx_schema PRIVATE -O1 -w)
target_link_libraries(onnx_schema PRIVATE protobuf::libprotobuf-lite)
target_link_libraries(core INTERFACE onnx_schema)

# The generated header is slow to parse, so only these files see it.
get_target_property(protobuf_folders protobuf::libprotobuf-lite INTERFACE_INCLUDE_DIRECTORIES)
list(REMOVE_ITEM protobuf_folders ${CMAKE_CXX_IMPLICIT_INCLUDE_DIRECTORIES})
set_source_files_properties(src/frontends/onnx/reader.cpp src/export/writer.cpp PROPERTIES
                            INCLUDE_DIRECTORIES "${protobuf_folders}"
                            COMPILE_OPTIONS -isystem${schema_folder})
