# The C library, with its header, CMake package and pkg-config file. `cmake --install BUILD
# --component c` installs them, and `--strip` may be added.
#
# On Linux there is a static library too, lib/libpiecemill.a. A program links it in one of 3 ways:
#
#   target_link_libraries(program piecemill::static)
#   cc program.c $(pkg-config --cflags --libs piecemill-static)
#   cc -static program.c $(pkg-config --static --cflags --libs piecemill)
#
# It is one object, partially linked from the shared library's objects and PCRE2, in which only the
# functions of piecemill.h are global. So it cannot clash with a program's own PCRE2. A system's
# shared PCRE2 cannot go inside, and is a dependency instead.
#
# For a release, set -DPIECEMILL_BUNDLE_CXX_RUNTIME=ON. Both libraries then hold a private copy of
# libstdc++, so a program needs only a C compiler to link them, and no C++ runtime to run. The
# unwinder stays outside, as a process should have only one and C compilers provide it.
#
# A cross build needs the target's CMAKE_NM and CMAKE_OBJCOPY. CMake finds them by itself beside a
# GCC such as aarch64-conda-linux-gnu-g++.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

option(PIECEMILL_BUNDLE_CXX_RUNTIME "Put a private copy of the C++ runtime in the C library" OFF)
if(PIECEMILL_BUNDLE_CXX_RUNTIME AND NOT CMAKE_SYSTEM_NAME STREQUAL "Linux")
  message(FATAL_ERROR "PIECEMILL_BUNDLE_CXX_RUNTIME is only for Linux.")
endif()

file(GLOB sources CONFIGURE_DEPENDS cpp/c/*.cpp)
add_library(piecemill_c OBJECT ${sources})
target_link_libraries(piecemill_c PRIVATE piecemill_core)
target_include_directories(piecemill_c PRIVATE include)
target_compile_definitions(piecemill_c PRIVATE PIECEMILL_EXPORTS)

set(headers $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
            $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
set(libraries piecemill)
add_library(piecemill SHARED $<TARGET_OBJECTS:piecemill_c>)
add_library(piecemill::piecemill ALIAS piecemill)
target_link_libraries(piecemill PRIVATE piecemill_core)
target_include_directories(piecemill INTERFACE ${headers})
set_target_properties(piecemill PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)

# Hidden visibility alone would export PCRE2's symbols and some of the standard library's.
if(APPLE)
  target_link_options(piecemill PRIVATE "LINKER:-exported_symbol,_piecemill_*")
elseif(UNIX)
  set(exports "${PROJECT_BINARY_DIR}/piecemill.map")
  file(CONFIGURE OUTPUT "${exports}" CONTENT "{ global: piecemill_*; local: *; };\n")
  # Worker threads sleep in the library's code, so it is never unloaded.
  target_link_options(piecemill PRIVATE "LINKER:--version-script,${exports}" LINKER:-z,nodelete)
endif()

if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  # The archives that go inside the static library, and what a program must link beside it.
  set(inside $<TARGET_FILE:piecemill_core>)
  set(outside -pthread -lm)
  get_target_property(pcre2_file pcre2 IMPORTED_LOCATION)
  if(pcre2_file MATCHES "\\.a$")
    list(APPEND inside "${pcre2_file}")
  else()
    list(APPEND outside "${pcre2_file}")
  endif()
  set(runtime c++)
  if("stdc++" IN_LIST CMAKE_CXX_IMPLICIT_LINK_LIBRARIES)
    set(runtime stdc++)
  endif()
  if(NOT PIECEMILL_BUNDLE_CXX_RUNTIME)
    list(APPEND outside -l${runtime})
  elseif(NOT runtime STREQUAL "stdc++")
    message(FATAL_ERROR "PIECEMILL_BUNDLE_CXX_RUNTIME needs a compiler that uses libstdc++.")
  else()
    # An older libgcc lacks functions that this compiler calls, such as Arm's atomic operations.
    list(APPEND inside -l:libstdc++.a -lgcc)
    # A toolchain's archives may hold 25 MB of debug information, which `--strip` would leave in.
    list(APPEND inside $<$<CONFIG:Release,MinSizeRel>:-Wl,--strip-debug>)
    target_link_options(piecemill PRIVATE -static-libstdc++)
  endif()

  separate_arguments(flags NATIVE_COMMAND "${CMAKE_CXX_COMPILER_ARG1} ${CMAKE_CXX_FLAGS}")
  if(CMAKE_CXX_COMPILER_TARGET AND CMAKE_CXX_COMPILE_OPTIONS_TARGET)
    list(APPEND flags ${CMAKE_CXX_COMPILE_OPTIONS_TARGET}${CMAKE_CXX_COMPILER_TARGET})
  endif()
  if(CMAKE_SYSROOT)
    list(APPEND flags "--sysroot=${CMAKE_SYSROOT}")
  endif()
  set(script "${CMAKE_CURRENT_LIST_DIR}/make_symbols_local.cmake")
  add_custom_command(
    OUTPUT piecemill.o
    COMMAND "${CMAKE_CXX_COMPILER}" ${flags} -r -nostdlib -o piecemill_linked.o
            $<TARGET_OBJECTS:piecemill_c> ${inside}
    COMMAND "${CMAKE_COMMAND}" "-DNM=${CMAKE_NM}" "-DOBJCOPY=${CMAKE_OBJCOPY}"
            -DINPUT=piecemill_linked.o -DOUTPUT=piecemill.o -P "${script}"
    DEPENDS piecemill_c $<TARGET_OBJECTS:piecemill_c> piecemill_core "${script}"
    COMMAND_EXPAND_LISTS VERBATIM)

  list(APPEND libraries piecemill_static)
  add_library(piecemill_static STATIC "${PROJECT_BINARY_DIR}/piecemill.o")
  add_library(piecemill::static ALIAS piecemill_static)
  target_link_libraries(piecemill_static INTERFACE ${outside})
  target_include_directories(piecemill_static INTERFACE ${headers})
  set_target_properties(piecemill_static PROPERTIES OUTPUT_NAME piecemill EXPORT_NAME static
                                                    LINKER_LANGUAGE CXX)
  list(JOIN outside " " static_flags)
endif()

set(package "${CMAKE_INSTALL_LIBDIR}/cmake/piecemill")
write_basic_package_version_file(piecemillConfigVersion.cmake COMPATIBILITY SameMajorVersion)
# Paths are relative to the .pc file, so that they are right for any --prefix.
file(RELATIVE_PATH to_headers "${CMAKE_INSTALL_FULL_LIBDIR}" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
function(write_pkg_config name libs private_libs)
  file(CONFIGURE OUTPUT ${name}.pc @ONLY CONTENT [[
libdir=${pcfiledir}/..
includedir=${libdir}/@to_headers@

Name: @name@
Description: A fast, exact tokenizer for Unigram, BPE and WordPiece vocabularies
Version: @PROJECT_VERSION@
Libs: @libs@
Libs.private: @private_libs@
Cflags: -I${includedir}
]])
  set(pkg_configs ${pkg_configs} "${PROJECT_BINARY_DIR}/${name}.pc" PARENT_SCOPE)
endfunction()
write_pkg_config(piecemill [[-L${libdir} -lpiecemill]] "${static_flags}")
if(TARGET piecemill_static)
  # -lpiecemill finds the shared library first, unless the whole program is linked with -static.
  write_pkg_config(piecemill-static "\${libdir}/libpiecemill.a ${static_flags}" "")
endif()

# When the extension is built too, the C library stays out of the wheel. Installing the library then
# needs `cmake --install --component c`.
set(component COMPONENT c)
if(PIECEMILL_PYTHON)
  list(APPEND component EXCLUDE_FROM_ALL)
endif()
install(TARGETS ${libraries} EXPORT piecemill LIBRARY ${component} ARCHIVE ${component}
        RUNTIME ${component})
install(EXPORT piecemill NAMESPACE piecemill:: FILE piecemillConfig.cmake DESTINATION "${package}"
        ${component})
install(FILES "${PROJECT_BINARY_DIR}/piecemillConfigVersion.cmake" DESTINATION "${package}"
        ${component})
install(FILES include/piecemill.h TYPE INCLUDE ${component})
install(FILES ${pkg_configs} DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig" ${component})
install(FILES LICENSE TYPE DOC ${component})
if(pcre2_licence)
  install(FILES "${pcre2_licence}" TYPE DOC ${component})
endif()
