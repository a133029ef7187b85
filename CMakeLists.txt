cmake_minimum_required(VERSION 3.21)
project(piecemill LANGUAGES CXX)

option(PIECEMILL_WERROR "Treat compiler warnings as errors" OFF)
set(PIECEMILL_SANITIZE "" CACHE STRING "A value for -fsanitize=, such as address,undefined")
set(PIECEMILL_UNSANITIZE "" CACHE STRING "A value for -fno-sanitize=")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module NumPy)
find_package(pybind11 CONFIG REQUIRED)
find_package(Threads REQUIRED)
include(cmake/pcre2.cmake)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS cpp/*.cpp)
pybind11_add_module(_core NO_EXTRAS ${sources})
target_include_directories(_core PRIVATE cpp)
target_link_libraries(_core PRIVATE pcre2 Python::NumPy Threads::Threads)

# On Windows, both kinds of Python have the same headers, which must be told.
if(WIN32 AND Python_SOABI MATCHES "^cp[0-9]+t")
  target_compile_definitions(_core PRIVATE Py_GIL_DISABLED=1)
endif()
if(MSVC)
  target_compile_options(_core PRIVATE /W3 /utf-8 /bigobj)
else()
  # A fused multiply-add would round scores differently from one machine to the next.
  target_compile_options(_core PRIVATE -Wall -Wextra -Wshadow -ffp-contract=off
                                       $<$<BOOL:${PIECEMILL_WERROR}>:-Werror>)
endif()
if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  target_link_options(_core PRIVATE LINKER:--exclude-libs,ALL)
endif()
if(PIECEMILL_SANITIZE)
  target_compile_options(_core PRIVATE -fsanitize=${PIECEMILL_SANITIZE} -fno-sanitize-recover=all
                                       -fno-omit-frame-pointer -g1)
  target_link_options(_core PRIVATE -fsanitize=${PIECEMILL_SANITIZE})
  if(PIECEMILL_UNSANITIZE)
    target_compile_options(_core PRIVATE -fno-sanitize=${PIECEMILL_UNSANITIZE})
  endif()
endif()

install(TARGETS _core LIBRARY DESTINATION piecemill)
