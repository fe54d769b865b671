# A script: joins the files of FOLDER into one page, and writes it to OUTPUT as a C++ string.

cmake_minimum_required(VERSION 3.22)

# The page's Content-Security-Policy names its one script and style by their SHA-256, in base 64.
function(policy_hash text result)
  set(digits ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/)
  string(SHA256 hex "${text}")
  set(encoded)
  foreach(start RANGE 0 60 6)
    string(SUBSTRING ${hex}00 ${start} 6 group)
    foreach(shift 18 12 6 0)
      math(EXPR index "(0x${group} >> ${shift}) & 63")
      string(SUBSTRING ${digits} ${index} 1 digit)
      string(APPEND encoded ${digit})
    endforeach()
  endforeach()
  string(SUBSTRING ${encoded} 0 43 encoded)
  set(${result} "sha256-${encoded}=" PARENT_SCOPE)
endfunction()

# Sets `name` to the files' text, and `name`_hash.
function(join_files name)
  set(joined)
  foreach(path ${ARGN})
    file(READ ${path} text)
    string(REPLACE "\r" "" text "${text}")
    string(APPEND joined "\n${text}")
  endforeach()
  policy_hash("${joined}" hash)
  set(${name} "${joined}" PARENT_SCOPE)
  set(${name}_hash ${hash} PARENT_SCOPE)
endfunction()

# The scripts only define things until the page has loaded, so their order does not matter.
file(GLOB scripts ${FOLDER}/*.js)
file(GLOB styles ${FOLDER}/*.css)
join_files(script ${scripts})
join_files(style ${styles})
file(READ ${FOLDER}/page.html page)
string(CONFIGURE "${page}" page @ONLY)
file(WRITE ${OUTPUT} "R\"page(${page})page\"\n")
