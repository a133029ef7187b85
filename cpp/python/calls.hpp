// A method of `Tokenizer` with its options settled, as `piecemill.calls.direct` prepares it.
#pragma once

#include <functional>

#include "python/bindings.hpp"

namespace piecemill {

inline py::object kept(py::handle object) { return py::reinterpret_borrow<py::object>(object); }

struct Call {
  // Takes the method's positional arguments, with None for a second that it lacks. It returns
  // nothing for any that are not plainly valid, and has then used up no iterator.
  std::function<py::object(py::handle first, py::handle second)> run;
};

}  // namespace piecemill
