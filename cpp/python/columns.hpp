// Lets the engine read texts in place, from the memory of a Python `str`, NumPy or Arrow.
#pragma once

#include "engine/pipeline.hpp"
#include "python/bindings.hpp"

namespace piecemill {

inline Limit text_limit;

inline Source make_source(const void* data, size_t size, Source::Form form) {
  text_limit.check(size);
  return {data, static_cast<u32>(size), form};
}

// Raises a generic TypeError for anything but a `str`. Python code then names the bad argument.
PIECEMILL_INLINE Source source_of(PyObject* text) {
  if (PyUnicode_Check(text) == 0) throw py::type_error("a text is not a str");
#if PY_VERSION_HEX < 0x030C0000
  if (PyUnicode_READY(text) != 0) throw py::error_already_set();
#endif
  const auto width = PyUnicode_KIND(text);
  Source::Form form = PyUnicode_IS_ASCII(text) != 0 ? Source::kAscii : Source::kLatin1;
  if (width != PyUnicode_1BYTE_KIND)
    form = width == PyUnicode_2BYTE_KIND ? Source::kUcs2 : Source::kUcs4;
  return make_source(PyUnicode_DATA(text), static_cast<size_t>(PyUnicode_GET_LENGTH(text)), form);
}

// A batch of texts, and the objects that keep their memory alive.
struct Column {
  // Accepts a list or tuple of `str`, one `str`, or a Column. The result stays valid while the GIL
  // is released.
  static std::shared_ptr<const Column> of(const py::handle& texts);

  std::vector<Source> rows;
  py::object python_owner;
  std::vector<std::shared_ptr<void>> owners;
  // The argument's name, for error messages. It is set only if the rows are not Python objects,
  // because Python code then cannot find the bad row itself.
  std::string name;
};

std::shared_ptr<Column> column_from_arrow(const py::object& texts, const std::string& name);
py::tuple export_arrow(const py::array_t<i32, py::array::c_style>& ids,
                       const py::array_t<i64, py::array::c_style>& bounds);

[[noreturn]] inline void refuse_null(size_t row, const std::string& name) {
  throw py::type_error("row " + std::to_string(row) + " of " + name + " must be a str, not null");
}

}  // namespace piecemill
