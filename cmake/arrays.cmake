# NumPy's files (the command's arrays, and MXNet 2's weights), and images.

find_path(MINIZIP_INCLUDE_DIR minizip/unzip.h)
find_library(MINIZIP_LIBRARY minizip)
find_package(ZLIB)

target_sources(core PRIVATE src/arrays/array_files.cpp src/arrays/npy.cpp)
if(MINIZIP_INCLUDE_DIR AND MINIZIP_LIBRARY AND ZLIB_FOUND)
  target_sources(core PRIVATE src/arrays/zip_archive.cpp)
  target_include_directories(core SYSTEM PRIVATE ${MINIZIP_INCLUDE_DIR})
  target_link_libraries(core PUBLIC ${MINIZIP_LIBRARY} ZLIB::ZLIB)
else()
  message(WARNING "BUILDING WITHOUT .npz files, which need minizip and zlib "
                  "(libminizip-dev and zlib1g-dev on Debian and Ubuntu).")
  target_sources(core PRIVATE src/arrays/zip_absent.cpp)
endif()

find_path(STB_INCLUDE_DIR stb_image.h PATH_SUFFIXES stb)
target_sources(core PRIVATE src/arrays/image.cpp src/arrays/pnm.cpp)
if(STB_INCLUDE_DIR)
  set_source_files_properties(src/arrays/image.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON
                              COMPILE_FLAGS "-DTENSORKILN_STB -isystem ${STB_INCLUDE_DIR}")
else()
  message(WARNING "BUILDING WITHOUT folders of images, which need stb_image "
                  "(libstb-dev on Debian and Ubuntu).")
endif()
