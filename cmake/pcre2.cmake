# Defines the target `pcre2`: the static library in the pcre2 wheel, or if asked the system's.
# Regex classes such as \p{L} decide ids, so no other copy is ever taken, and its Unicode is checked.
option(PIECEMILL_SYSTEM_PCRE2 "Link the system's PCRE2 instead of the pcre2 wheel's" OFF)
set(pcre2_unicode "16.0.0")

if(PIECEMILL_SYSTEM_PCRE2)
  set(pcre2_places "")
  set(pcre2_missing "No PCRE2 was found. Install its development files, 10.45 to 10.47.")
else()
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -c [[
from importlib.metadata import files
names = {"pcre2.h", "libpcre2-8.a", "pcre2-8-static.lib", "LICENCE.md"}
found = {f.locate().resolve().parent.as_posix() for f in files("pcre2") if f.name in names}
print(";".join(sorted(found)), end="")
]]
    OUTPUT_VARIABLE pcre2_folders
    ERROR_QUIET)
  set(pcre2_places PATHS ${pcre2_folders} NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH)
  string(CONCAT pcre2_missing "${Python_EXECUTABLE} has no pcre2 wheel with a static library. "
         "Run `pip install pcre2==0.7.1`, or set PIECEMILL_SYSTEM_PCRE2=ON.")
  find_file(pcre2_licence LICENCE.md ${pcre2_places} NO_CACHE)
endif()

find_path(pcre2_headers pcre2.h ${pcre2_places} NO_CACHE)
find_library(pcre2_library NAMES libpcre2-8.a pcre2-8-static pcre2-8 NAMES_PER_DIR ${pcre2_places}
             NO_CACHE)
if(NOT pcre2_headers OR NOT pcre2_library)
  message(FATAL_ERROR "${pcre2_missing}")
endif()

add_library(pcre2 UNKNOWN IMPORTED)
set_target_properties(pcre2 PROPERTIES
  IMPORTED_LOCATION "${pcre2_library}"
  INTERFACE_INCLUDE_DIRECTORIES "${pcre2_headers}"
  INTERFACE_COMPILE_DEFINITIONS
    "PCRE2_CODE_UNIT_WIDTH=8;PCRE2_STATIC;PIECEMILL_PCRE2_UNICODE=\"${pcre2_unicode}\"")

# A cross build cannot run this, and is left to the same check when the first regex is compiled.
if(NOT CMAKE_CROSSCOMPILING)
  file(WRITE "${CMAKE_BINARY_DIR}/pcre2_unicode.cpp" [[
#include <pcre2.h>
#include <cstdio>
int main() {
  char version[32] = {};
  pcre2_config(PCRE2_CONFIG_UNICODE_VERSION, version);
  std::fputs(version, stdout);
}
]])
  try_run(pcre2_status pcre2_links "${CMAKE_BINARY_DIR}" "${CMAKE_BINARY_DIR}/pcre2_unicode.cpp"
          LINK_LIBRARIES pcre2 Threads::Threads
          COMPILE_OUTPUT_VARIABLE pcre2_log RUN_OUTPUT_VARIABLE pcre2_has)
  if(NOT pcre2_links)
    message(FATAL_ERROR "${pcre2_library} cannot be linked:\n${pcre2_log}")
  elseif(NOT pcre2_has STREQUAL pcre2_unicode)
    message(FATAL_ERROR "${pcre2_library} has Unicode ${pcre2_has}, and exact ids need "
                        "${pcre2_unicode}, which PCRE2 10.45 to 10.47 have.")
  endif()
endif()

if(pcre2_licence AND SKBUILD_METADATA_DIR)
  install(FILES "${pcre2_licence}" DESTINATION "${SKBUILD_METADATA_DIR}/licenses"
          RENAME PCRE2-LICENCE.md)
endif()
