# The C library, with its header, CMake package and pkg-config file.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

file(GLOB sources CONFIGURE_DEPENDS cpp/c/*.cpp)
add_library(piecemill SHARED ${sources})
add_library(piecemill::piecemill ALIAS piecemill)
target_link_libraries(piecemill PRIVATE piecemill_core)
target_include_directories(piecemill PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                            $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
set_target_properties(piecemill PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0
                                           DEFINE_SYMBOL PIECEMILL_EXPORTS)

# Hidden visibility alone leaves PCRE2's symbols and some of the standard library's.
if(APPLE)
  target_link_options(piecemill PRIVATE "LINKER:-exported_symbol,_piecemill_*")
elseif(UNIX)
  set(exports "${PROJECT_BINARY_DIR}/piecemill.map")
  file(CONFIGURE OUTPUT "${exports}" CONTENT "{ global: piecemill_*; local: *; };\n")
  # Helper threads sleep in the library's code, so it is never unloaded.
  target_link_options(piecemill PRIVATE "LINKER:--version-script,${exports}" LINKER:-z,nodelete)
endif()

set(package "${CMAKE_INSTALL_LIBDIR}/cmake/piecemill")
write_basic_package_version_file(piecemillConfigVersion.cmake COMPATIBILITY SameMajorVersion)
# Paths go from the file's own place, so that they hold for any --prefix.
file(RELATIVE_PATH to_headers "${CMAKE_INSTALL_FULL_LIBDIR}" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
file(CONFIGURE OUTPUT piecemill.pc @ONLY CONTENT [[
libdir=${pcfiledir}/..
includedir=${libdir}/@to_headers@

Name: piecemill
Description: A fast, exact tokenizer for Unigram, BPE and WordPiece vocabularies
Version: @PROJECT_VERSION@
Libs: -L${libdir} -lpiecemill
Cflags: -I${includedir}
]])

# Beside the extension it stays out of the wheel, and needs `cmake --install --component c`.
set(component COMPONENT c)
if(PIECEMILL_PYTHON)
  list(APPEND component EXCLUDE_FROM_ALL)
endif()
install(TARGETS piecemill EXPORT piecemill LIBRARY ${component} ARCHIVE ${component}
        RUNTIME ${component})
install(EXPORT piecemill NAMESPACE piecemill:: FILE piecemillConfig.cmake DESTINATION "${package}"
        ${component})
install(FILES "${PROJECT_BINARY_DIR}/piecemillConfigVersion.cmake" DESTINATION "${package}"
        ${component})
install(FILES include/piecemill.h TYPE INCLUDE ${component})
install(FILES "${PROJECT_BINARY_DIR}/piecemill.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig"
        ${component})
install(FILES LICENSE TYPE DOC ${component})
if(pcre2_licence)
  install(FILES "${pcre2_licence}" TYPE DOC ${component})
endif()
