// A method of `Tokenizer` whose options are already validated: see `piecemill.calls.fast_paths`.
#pragma once

#include <functional>

#include "python/bindings.hpp"

namespace piecemill {

inline py::object new_reference(py::handle object) {
  return py::reinterpret_borrow<py::object>(object);
}

struct PreparedCall {
  // Takes the method's one or two positional arguments, with None for a missing second. For any
  // input that needs Python's validation it returns a null object, and has consumed no iterator.
  std::function<py::object(py::handle first, py::handle second)> run;
};

}  // namespace piecemill
