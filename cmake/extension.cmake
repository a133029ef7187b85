# Python's extension module, piecemill._core.
find_package(pybind11 CONFIG REQUIRED)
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

# On Windows, both kinds of Python have the same headers, which must be told.
if(WIN32 AND Python_SOABI MATCHES "^cp[0-9]+t")
  target_compile_definitions(_core PRIVATE Py_GIL_DISABLED=1)
endif()
if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  target_link_options(_core PRIVATE LINKER:--exclude-libs,ALL)
endif()

install(TARGETS _core LIBRARY DESTINATION piecemill)
