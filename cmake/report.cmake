# The HTML report. Its markup, style and scripts travel inside the library as one text.

file(GLOB page_files CONFIGURE_DEPENDS src/report/page/*)
set(page_template ${PROJECT_BINARY_DIR}/generated/page_template.inc)
add_custom_command(
  OUTPUT ${page_template}
  COMMAND ${CMAKE_COMMAND} -DFOLDER=${PROJECT_SOURCE_DIR}/src/report/page -DOUTPUT=${page_template}
          -P ${CMAKE_CURRENT_LIST_DIR}/embed_page.cmake
  DEPENDS ${page_files} ${CMAKE_CURRENT_LIST_DIR}/embed_page.cmake
  VERBATIM)
add_custom_target(page_template DEPENDS ${page_template})
add_dependencies(core page_template)

add_folders(core src/report)
file(GLOB report_sources src/report/*.cpp)
set_source_files_properties(${report_sources} PROPERTIES
  COMPILE_FLAGS $<$<CONFIG:Release>:-O1> INCLUDE_DIRECTORIES ${PROJECT_BINARY_DIR}/generated)
