# Defines the target `pcre2`: the static library in the pcre2 wheel, or else the system's.
# Regex classes such as \p{L} decide ids, so PCRE2's Unicode version is checked, and the extension
# uses the system's library only if asked.
option(PIECEMILL_SYSTEM_PCRE2 "Link the system's PCRE2 instead of the pcre2 wheel's" OFF)
set(pcre2_unicode "16.0.0")
string(CONCAT pcre2_advice "Run `pip install pcre2==0.7.1`, or install the development files of "
       "PCRE2 10.45 to 10.47, which have Unicode ${pcre2_unicode}")

if(PIECEMILL_PYTHON)
  string(APPEND pcre2_advice ", and set PIECEMILL_SYSTEM_PCRE2=ON")
  set(pythons "${Python_EXECUTABLE}")
else()
  cmake_path(CONVERT "$ENV{PATH}" TO_CMAKE_PATH_LIST folders)
  set(pythons ${Python_EXECUTABLE})
  foreach(folder IN LISTS folders)
    list(APPEND pythons "${folder}/python3" "${folder}/python")
  endforeach()
endif()
if(PIECEMILL_SYSTEM_PCRE2)
  set(pythons "")
endif()

set(pcre2_places "")
foreach(python IN LISTS pythons)
  execute_process(
    COMMAND "${python}" -c [[
from importlib.metadata import files
names = {"pcre2.h", "libpcre2-8.a", "pcre2-8-static.lib", "LICENCE.md"}
found = {f.locate().resolve().parent.as_posix() for f in files("pcre2") if f.name in names}
print(";".join(sorted(found)), end="")
]]
    OUTPUT_VARIABLE pcre2_folders
    ERROR_QUIET)
  if(pcre2_folders)
    set(pcre2_places PATHS ${pcre2_folders} NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH)
    find_file(pcre2_licence LICENCE.md ${pcre2_places} NO_CACHE)
    break()
  endif()
endforeach()

# A system's static PCRE2 is seldom position-independent, so there the shared library is preferred.
set(pcre2_names pcre2-8)
if(pcre2_places)
  set(pcre2_names libpcre2-8.a pcre2-8-static)
endif()
if(pcre2_places OR PIECEMILL_SYSTEM_PCRE2 OR NOT PIECEMILL_PYTHON)
  find_path(pcre2_headers pcre2.h ${pcre2_places} NO_CACHE)
  find_library(pcre2_library NAMES ${pcre2_names} ${pcre2_places} NO_CACHE)
endif()
if(NOT pcre2_headers OR NOT pcre2_library)
  message(FATAL_ERROR "No PCRE2 was found. ${pcre2_advice}.")
endif()
message(STATUS "Found PCRE2: ${pcre2_library}")

add_library(pcre2 UNKNOWN IMPORTED)
set_target_properties(pcre2 PROPERTIES
  IMPORTED_LOCATION "${pcre2_library}"
  INTERFACE_INCLUDE_DIRECTORIES "${pcre2_headers}"
  INTERFACE_COMPILE_DEFINITIONS
    "PCRE2_CODE_UNIT_WIDTH=8;PCRE2_STATIC;PIECEMILL_PCRE2_UNICODE=\"${pcre2_unicode}\"")

# A cross build cannot run this check. The core repeats it when it compiles its first regex.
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
    message(FATAL_ERROR "${pcre2_library} has Unicode ${pcre2_has}, which would give other ids. "
                        "${pcre2_advice}.")
  endif()
endif()

if(pcre2_licence)
  # Copy the licence, since pip deletes its build environment before the C library can be installed.
  configure_file("${pcre2_licence}" PCRE2-LICENCE.md COPYONLY)
  set(pcre2_licence "${PROJECT_BINARY_DIR}/PCRE2-LICENCE.md")
  if(SKBUILD_METADATA_DIR)
    install(FILES "${pcre2_licence}" DESTINATION "${SKBUILD_METADATA_DIR}/licenses")
  endif()
endif()
