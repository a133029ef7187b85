#include "python/arrays.hpp"

// This file uses the API that NumPy 1 has too, and columns.cpp that of NumPy 2. So the two cannot
// be compiled as one.
#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#include <numpy/arrayobject.h>

namespace piecemill {
namespace {

// Python code does the import, since it can make a fork in another thread wait for it.
void import_numpy() {
  static std::atomic<bool> imported{false};
  if (imported.load(std::memory_order_acquire)) return;
  call(py::module_::import("piecemill.base.lazy").attr("import_numpy"));
  if (PyArray_ImportNumPyAPI() < 0) throw py::error_already_set();
  imported.store(true, std::memory_order_release);
}

}  // namespace

bool is_array(py::handle object) {
  import_numpy();
  return PyArray_Check(object.ptr()) != 0;
}

bool is_plain_array(py::handle object) {
  return is_array(object) && PyArray_CheckExact(object.ptr());
}

std::pair<py::object, void*> new_int_array(size_t item_size, std::span<const Py_intptr_t> shape) {
  import_numpy();
  py::object array = checked(PyArray_SimpleNew(static_cast<int>(shape.size()), shape.data(),
                                               item_size == 4 ? NPY_INT32 : NPY_INT64));
  void* const data = PyArray_DATA(reinterpret_cast<PyArrayObject*>(array.ptr()));
  return {std::move(array), data};
}

}  // namespace piecemill
