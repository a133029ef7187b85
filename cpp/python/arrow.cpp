// Uses Arrow's C data interface to read string columns and to export ids as a list array, both
// without copying the data.
#include "python/columns.hpp"

namespace piecemill {
namespace {

// Arrow's specification fixes the layout of these three structs.
struct ArrowSchema {
  const char *format, *name, *metadata;
  i64 flags, n_children;
  ArrowSchema **children, *dictionary;
  void (*release)(ArrowSchema*);
  void* private_data;
};

struct ArrowArray {
  i64 length, null_count, offset, n_buffers, n_children;
  const void** buffers;
  ArrowArray **children, *dictionary;
  void (*release)(ArrowArray*);
  void* private_data;
};

struct ArrowArrayStream {
  int (*get_schema)(ArrowArrayStream*, ArrowSchema*);
  int (*get_next)(ArrowArrayStream*, ArrowArray*);
  const char* (*get_last_error)(ArrowArrayStream*);
  void (*release)(ArrowArrayStream*);
  void* private_data;
};

template <class T>
void release_if_live(T* held) {
  if (held->release != nullptr) held->release(held);
}

template <class T>
void dispose(T* held) {
  release_if_live(held);
  delete held;
}

template <class T>
std::shared_ptr<T> owned() {
  return {new T{}, dispose<T>};
}

template <class T>
T& unwrap(const py::handle& capsule, const char* name) {
  void* const held = PyCapsule_GetPointer(capsule.ptr(), name);
  if (held == nullptr) throw py::error_already_set();
  return *static_cast<T*>(held);
}

// These are Arrow's format codes for string, large string and string view.
bool holds_strings(std::string_view format) {
  return format == "u" || format == "U" || format == "vu";
}

template <class Offset>
std::string_view offset_row(const ArrowArray& array, i64 index) {
  const auto* const bounds =
      static_cast<const u8*>(array.buffers[1]) + (index * i64{sizeof(Offset)});
  const auto start = load<Offset>(bounds);
  const auto end = load<Offset>(bounds + sizeof(Offset));
  if (start < 0 || end < start) throw py::value_error("an Arrow column's offsets are out of order");
  return {static_cast<const char*>(array.buffers[2]) + start, static_cast<size_t>(end - start)};
}

std::string_view view_row(const ArrowArray& array, i64 index) {
  const char* const view = static_cast<const char*>(array.buffers[1]) + (index * 16);
  const auto size = load<u32>(view);
  if (size <= 12) return {view + 4, size};
  const i64 buffer = load<u32>(view + 8);
  const i64 start = load<u32>(view + 12);
  const auto* const sizes = static_cast<const i64*>(array.buffers[array.n_buffers - 1]);
  if (buffer >= array.n_buffers - 3 || start + size > sizes[buffer]) {
    throw py::value_error("an Arrow column's view points outside its buffers");
  }
  return {static_cast<const char*>(array.buffers[2 + buffer]) + start, size};
}

void add_rows(const ArrowArray& array, std::string_view format, Column& column) {
  const auto* const valid =
      static_cast<const u8*>(array.null_count != 0 ? array.buffers[0] : nullptr);
  const auto row = format == "u" ? offset_row<i32> : format == "U" ? offset_row<i64> : view_row;
  for (i64 index = array.offset; index < array.offset + array.length; ++index) {
    if (valid != nullptr && ((valid[index / 8] >> (index % 8)) & 1) == 0) {
      refuse_null(column.rows.size(), column.name);
    }
    const std::string_view text = row(array, index);
    column.rows.push_back(make_source(text.data(), text.size(), Source::kUtf8));
  }
}

// The private data of an exported array. `owner` keeps the NumPy array with its values alive.
struct Export {
  PyObject* owner;
  const void* buffers[2];
  ArrowArray child{};
  ArrowArray* children[1] = {&child};
};

void release_export(ArrowArray* array) {
  auto* const held = static_cast<Export*>(array->private_data);
  release_if_live(&held->child);
  if (Py_IsInitialized() != 0) {
    const py::gil_scoped_acquire gil;
    Py_DECREF(held->owner);
  }
  delete held;
  array->release = nullptr;
}

ArrowArray& export_into(ArrowArray& out, const py::array& data, i64 length, i64 children) {
  auto* const held = new Export{data.inc_ref().ptr(), {nullptr, data.data()}};
  out = {length, 0, 0, 2, children, held->buffers, held->children, nullptr, release_export, held};
  return held->child;
}

struct ListSchema {
  ArrowSchema item{"i",    "item",  nullptr, 2,
                   0,      nullptr, nullptr, [](ArrowSchema* schema) { schema->release = nullptr; },
                   nullptr};
  ArrowSchema* children[1] = {&item};
};

void release_list_schema(ArrowSchema* schema) {
  delete static_cast<ListSchema*>(schema->private_data);
  schema->release = nullptr;
}

template <class T>
py::capsule capsule_of(T* held, const char* name) {
  return {held, name, [](void* pointer) { dispose(static_cast<T*>(pointer)); }};
}

}  // namespace

// Returns null if the column is not of a string type. The caller then reads it row by row.
std::shared_ptr<Column> column_from_arrow(const py::object& texts, const std::string& name) {
  auto column = std::make_shared<Column>();
  column->name = name;
  if (py::hasattr(texts, "__arrow_c_array__")) {
    const py::tuple capsules = call(texts.attr("__arrow_c_array__"));
    column->python_owner = capsules;
    const char* const format = unwrap<ArrowSchema>(capsules[0], "arrow_schema").format;
    if (!holds_strings(format)) return nullptr;
    add_rows(unwrap<ArrowArray>(capsules[1], "arrow_array"), format, *column);
    return column;
  }
  const py::object capsule = call(texts.attr("__arrow_c_stream__"));
  auto& stream = unwrap<ArrowArrayStream>(capsule, "arrow_array_stream");
  const auto check = [&](int error) {
    if (error == 0) return;
    const char* const why = stream.get_last_error(&stream);
    throw py::value_error("the Arrow stream of " + name +
                          " failed: " + (why != nullptr ? why : "no reason given"));
  };
  const auto schema = owned<ArrowSchema>();
  check(stream.get_schema(&stream, schema.get()));
  if (!holds_strings(schema->format)) return nullptr;
  for (;;) {
    const auto chunk = owned<ArrowArray>();
    check(stream.get_next(&stream, chunk.get()));
    if (chunk->release == nullptr) return column;
    column->owners.push_back(chunk);
    add_rows(*chunk, schema->format, *column);
  }
}

py::tuple export_arrow(const py::array_t<i32, py::array::c_style>& ids,
                       const py::array_t<i64, py::array::c_style>& bounds) {
  const std::span<const i64> rows(bounds.data(), static_cast<size_t>(bounds.size()));
  if (rows.empty() || rows.front() < 0 || rows.back() > ids.size() ||
      !std::ranges::is_sorted(rows)) {
    throw py::value_error("the bounds do not fit the ids");
  }
  auto* const list = new ListSchema;
  const py::capsule schema = capsule_of(
      new ArrowSchema{"+L", "", nullptr, 0, 1, list->children, nullptr, release_list_schema, list},
      "arrow_schema");
  auto* const exported = new ArrowArray{};
  const py::capsule array = capsule_of(exported, "arrow_array");
  export_into(export_into(*exported, bounds, bounds.size() - 1, 1), ids, ids.size(), 0);
  return py::make_tuple(schema, array);
}

}  // namespace piecemill
