// Makes and recognizes NumPy arrays. NumPy is imported by the first call that needs it.
#pragma once

#include "python/bindings.hpp"

namespace piecemill {

// The first is true for subclasses of `ndarray` too.
bool is_array(py::handle object);
bool is_plain_array(py::handle object);

std::pair<py::object, void*> new_int_array(size_t item_size, std::span<const Py_intptr_t> shape);

// Makes a C-ordered array, and returns it with a pointer to its data. This avoids the extra
// allocations of pybind11's constructor.
template <class T, class... Sizes>
  requires std::is_same_v<T, i32> || std::is_same_v<T, i64>
std::pair<py::object, T*> new_array(Sizes... sizes) {
  const Py_intptr_t shape[] = {static_cast<Py_intptr_t>(sizes)...};
  auto [array, data] = new_int_array(sizeof(T), shape);
  return {std::move(array), static_cast<T*>(data)};
}

}  // namespace piecemill
