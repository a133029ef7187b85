// Wraps a C++ value in a minimal Python object. It is used on hot paths, where pybind11's classes
// are too slow to create and to unwrap.
#pragma once

#include "python/bindings.hpp"

namespace piecemill {

// The garbage collector cannot see inside a box, so the value must not be part of a reference
// cycle.
template <class T>
class Box {
  static_assert(alignof(T) <= alignof(PyObject) && std::is_nothrow_move_constructible_v<T>);

 public:
  static constexpr Py_ssize_t kOffset = sizeof(PyObject);

  // Creates the Python type. Call it once, at import.
  static py::handle define(const char* name, unsigned flags = 0,
                           std::vector<PyType_Slot> slots = {}) {
    slots.insert(slots.end(), {{Py_tp_dealloc, reinterpret_cast<void*>(deallocate)}, {}});
    flags |= Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION;
    PyType_Spec spec{name, static_cast<int>(kOffset + sizeof(T)), 0, flags, slots.data()};
    const py::handle type = checked(PyType_FromSpec(&spec)).release();
    type_ = reinterpret_cast<PyTypeObject*>(type.ptr());
    return type;
  }

  static py::object make(T value) {
    py::object box = checked(PyType_GenericAlloc(type_, 0));
    new (box.ptr() + 1) T(std::move(value));
    return box;
  }

  static bool is(PyObject* object) { return object != nullptr && Py_TYPE(object) == type_; }
  static T& open(PyObject* box) { return *reinterpret_cast<T*>(box + 1); }

 private:
  static void deallocate(PyObject* box) {
    PyTypeObject* const type = Py_TYPE(box);
    open(box).~T();
    type->tp_free(box);
    Py_DECREF(type);
  }

  static inline PyTypeObject* type_ = nullptr;
};

}  // namespace piecemill
