# The project's own build, cross-compiled for tools/test-windows by Clang with MinGW's libraries.
cmake_minimum_required(VERSION 3.21)
set(CMAKE_SYSTEM_NAME Windows)
set(CMAKE_SYSTEM_PROCESSOR AMD64)
set(CMAKE_CXX_COMPILER_TARGET x86_64-w64-mingw32)
set(CMAKE_RC_COMPILER x86_64-w64-mingw32-windres)
# MinGW's libstdc++ was built by GCC, which emulates thread-local storage.
set(CMAKE_CXX_FLAGS "-O2 -femulated-tls")
add_link_options(-fuse-ld=lld -static -s)
project(piecemill_for_wine LANGUAGES CXX)

set(PYBIND11_USE_CROSSCOMPILING ON)
set(PYTHON_MODULE_EXT_SUFFIX .pyd)

add_subdirectory(../.. piecemill)
foreach(target piecemill_core _core)
  set_target_properties(${target} PROPERTIES PRECOMPILE_HEADERS "${PROJECT_SOURCE_DIR}/as_msvc.hpp")
endforeach()
# As one file, the bindings parse pybind11's headers only once.
set_target_properties(_core PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)

add_library(bcryptprimitives SHARED process_prng.cpp)
set_target_properties(bcryptprimitives PROPERTIES PREFIX "")
