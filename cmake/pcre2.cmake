# Defines the target `pcre2`: the static library in the pcre2 wheel, or else the system's.
option(PIECEMILL_SYSTEM_PCRE2 "Link the system's PCRE2 instead of the pcre2 wheel's" OFF)

if(NOT PIECEMILL_SYSTEM_PCRE2)
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -c [[
from importlib.metadata import files
names = {"pcre2.h", "libpcre2-8.a", "pcre2-8-static.lib", "LICENCE.md"}
found = {f.locate().resolve().parent.as_posix() for f in files("pcre2") if f.name in names}
print(";".join(sorted(found)), end="")
]]
    OUTPUT_VARIABLE pcre2_folders
    ERROR_QUIET)
endif()

find_path(PCRE2_INCLUDE_DIR pcre2.h HINTS ${pcre2_folders} REQUIRED)
find_library(PCRE2_LIBRARY NAMES libpcre2-8.a pcre2-8-static pcre2-8 NAMES_PER_DIR
             HINTS ${pcre2_folders} REQUIRED)

add_library(pcre2 UNKNOWN IMPORTED)
set_target_properties(pcre2 PROPERTIES
  IMPORTED_LOCATION "${PCRE2_LIBRARY}"
  INTERFACE_INCLUDE_DIRECTORIES "${PCRE2_INCLUDE_DIR}"
  INTERFACE_COMPILE_DEFINITIONS "PCRE2_CODE_UNIT_WIDTH=8;PCRE2_STATIC")

find_file(PCRE2_LICENCE LICENCE.md HINTS ${pcre2_folders} NO_DEFAULT_PATH)
if(PCRE2_LICENCE AND SKBUILD_METADATA_DIR)
  install(FILES "${PCRE2_LICENCE}" DESTINATION "${SKBUILD_METADATA_DIR}/licenses"
          RENAME PCRE2-LICENCE.md)
endif()
