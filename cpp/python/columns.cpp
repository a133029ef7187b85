#include "python/columns.hpp"

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#define NPY_TARGET_VERSION NPY_2_0_API_VERSION
#include <numpy/arrayobject.h>
#include <pybind11/gil_safe_call_once.h>

namespace piecemill {
namespace {

void add_fixed_width_rows(const py::array& texts, Column& column) {
  column.python_owner = texts;
  const auto width = static_cast<size_t>(texts.itemsize()) / 4;
  for (py::ssize_t row = 0; row < texts.size(); ++row) {
    const auto* const text = static_cast<const u32*>(texts.data(row));
    size_t size = width;
    while (size > 0 && text[size - 1] == 0) --size;
    column.rows.push_back(make_source(text, size, Source::kUcs4));
  }
}

// Reads NumPy 2's StringDType. The strings are copied, because they may move once the lock on their
// allocator is released.
void add_variable_width_rows(const py::array& texts, Column& column) {
  // Only NumPy 2 has such arrays, so this import never runs under an older version.
  PYBIND11_CONSTINIT static py::gil_safe_call_once_and_store<bool> imported;
  imported.call_once_and_store_result([] {
    if (PyArray_ImportNumPyAPI() < 0) throw py::error_already_set();
    return true;
  });
  const py::dtype type = texts.dtype();
  const auto copy = std::make_shared<Buffer<u8>>();
  std::vector<size_t> bounds{0};
  {
    const std::unique_ptr<npy_string_allocator, void (*)(npy_string_allocator*)> allocator(
        NpyString_acquire_allocator(reinterpret_cast<PyArray_StringDTypeObject*>(type.ptr())),
        NpyString_release_allocator);
    for (py::ssize_t row = 0; row < texts.size(); ++row) {
      const auto* packed = static_cast<const npy_packed_static_string*>(texts.data(row));
      npy_static_string text{0, nullptr};
      if (NpyString_load(allocator.get(), packed, &text) != 0)
        refuse_null(bounds.size() - 1, column.name);
      copy->append(reinterpret_cast<const u8*>(text.buf), text.size);
      bounds.push_back(copy->size());
    }
  }
  for (size_t row = 0; row + 1 < bounds.size(); ++row) {
    column.rows.push_back(
        make_source(copy->data() + bounds[row], bounds[row + 1] - bounds[row], Source::kUtf8));
  }
  column.owners.push_back(copy);
}

std::shared_ptr<Column> column_from_numpy(const py::array& texts, const std::string& name) {
  auto column = std::make_shared<Column>();
  column->name = name;
  const char kind = texts.dtype().kind();
  if (texts.ndim() != 1 || (kind != 'U' && kind != 'T'))
    throw py::type_error("not a column of strings");
  if (kind == 'U') {
    add_fixed_width_rows(py::array::ensure(texts, NPY_ARRAY_ALIGNED), *column);
  } else {
    add_variable_width_rows(texts, *column);
  }
  return column;
}

py::str row_of(const Column& column, size_t row) {
  if (row >= column.rows.size()) throw py::index_error("the column has no such row");
  const Source& text = column.rows[row];
  if (text.form == Source::kUtf8) return {static_cast<const char*>(text.data), text.size};
  // Only NumPy's fixed-width strings are held in another form.
  return checked(PyUnicode_FromKindAndData(PyUnicode_4BYTE_KIND, text.data, text.size));
}

}  // namespace

std::shared_ptr<const Column> Column::of(const py::handle& texts) {
  const bool is_one = PyUnicode_Check(texts.ptr()) != 0;
  if (!is_one && !is_list_or_tuple(texts)) {
    return texts.cast<std::shared_ptr<Column>>();
  }
  auto column = std::make_shared<Column>();
  // A copy, because another thread may change the list.
  column->python_owner =
      checked(is_one ? PyTuple_Pack(1, texts.ptr()) : PySequence_Tuple(texts.ptr()));
  PyObject* const held = column->python_owner.ptr();
  column->rows.reserve(static_cast<size_t>(PyTuple_GET_SIZE(held)));
  for (Py_ssize_t row = 0; row < PyTuple_GET_SIZE(held); ++row) {
    column->rows.push_back(source_of(PyTuple_GET_ITEM(held, row)));
  }
  return column;
}

void bind_columns(py::module_& module) {
  text_limit = Limit("TEXT_CHARACTERS", "the text's length");
  py::class_<Column, std::shared_ptr<Column>>(module, "Column", py::is_final())
      .def_static("from_numpy", column_from_numpy)
      .def_static("from_arrow", column_from_arrow)
      .def("__getitem__", row_of)
      .def("__len__", [](const Column& column) { return column.rows.size(); });
  module.def("export_arrow", export_arrow);
}

}  // namespace piecemill
