# Python's extension module, piecemill._core.
# pip installs pybind11 in a second build environment, which is not on CMake's search path.
execute_process(
  COMMAND "${Python_EXECUTABLE}" -c "import pybind11; print(pybind11.get_cmake_dir(), end='')"
  OUTPUT_VARIABLE pybind11_hint
  ERROR_QUIET)
find_package(pybind11 CONFIG REQUIRED HINTS "${pybind11_hint}")
file(GLOB sources CONFIGURE_DEPENDS cpp/python/*.cpp)
pybind11_add_module(_core NO_EXTRAS ${sources})
target_link_libraries(_core PRIVATE piecemill_core Python::NumPy)
# Each of these files would otherwise spend most of its time on pybind11's headers, or under a
# sanitizer on instrumenting its own copy of pybind11's templates.
if(PIECEMILL_SANITIZE)
  set_target_properties(_core PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
else()
  target_precompile_headers(_core PRIVATE cpp/python/bindings.hpp)
endif()
set_source_files_properties(cpp/python/arrays.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# GCC 12.4 and later report overflows in pybind11's vectors that cannot happen.
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 12.4)
  target_compile_options(_core PRIVATE -Wno-array-bounds -Wno-stringop-overread)
endif()

# On Windows, free-threaded Python shares its headers with the usual build, so it needs this macro.
if(WIN32 AND Python_SOABI MATCHES "^cp[0-9]+t")
  target_compile_definitions(_core PRIVATE Py_GIL_DISABLED=1)
endif()
if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  # Hidden visibility alone would export PCRE2's symbols and some of the standard library's, which
  # another library in the process could then replace.
  set(exports "${PROJECT_BINARY_DIR}/_core.map")
  file(CONFIGURE OUTPUT "${exports}" CONTENT "{ global: PyInit__core; local: *; };\n")
  target_link_options(_core PRIVATE "LINKER:--version-script,${exports}")
endif()
if(PIECEMILL_BUNDLE_CXX_RUNTIME)
  target_link_options(_core PRIVATE -static-libstdc++)
  # pybind11 modules that name the same runtime share state and handle each other's exceptions.
  target_compile_definitions(_core PRIVATE PYBIND11_STDLIB="_piecemill_libstdcpp")
endif()

install(TARGETS _core LIBRARY DESTINATION piecemill)
