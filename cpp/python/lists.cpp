// Turns one field of a batch, such as its ids or offsets, into padded Python lists.
// `PlainPaddedRows` in `compat/tokenizers/columns.py` is the reference implementation, and
// documents the behaviour.
#include "python/arrays.hpp"
#include "python/ints.hpp"

namespace piecemill {
namespace {

// Offset pairs recur too, so those that start before `kKeptStarts` and are shorter than
// `kKeptLengths` are shared as the ints are.
constexpr u32 kKeptStarts = 8192;
constexpr u32 kKeptLengths = 16;
std::atomic<PyObject*> kept_pairs[kKeptStarts * kKeptLengths];

// These two return a new reference.
PIECEMILL_INLINE PyObject* int_or_none(const i32* value) {
  return *value < 0 ? Py_NewRef(Py_None) : int_of(*value);
}

PIECEMILL_INLINE PyObject* pair(const i32* values) {
  const auto make = [&] {
    py::object tuple = checked(PyTuple_New(2));
    PyTuple_SET_ITEM(tuple.ptr(), 0, int_or_none(values));
    PyTuple_SET_ITEM(tuple.ptr(), 1, int_or_none(values + 1));
    // Ints make no cycles. The collector would find that out too, but only by visiting each tuple.
    PyObject_GC_UnTrack(tuple.ptr());
    return tuple;
  };
  const auto start = static_cast<u32>(values[0]);
  const u32 length = static_cast<u32>(values[1]) - start;
  if (start >= kKeptStarts || length >= kKeptLengths) return make().release().ptr();
  return made_once(kept_pairs[(start * kKeptLengths) + length], make);
}

class PaddedRows {
 public:
  template <class T>
  using Array = py::array_t<T, py::array::c_style>;

  PaddedRows(const py::object& values, const py::object& bounds, size_t width, i32 filler,
             bool left)
      : values_(values), bounds_(bounds), width_(width), filler_{filler, filler}, left_(left) {
    const bool pairs = values_.ndim() == 2 && values_.shape(1) == 2;
    if ((values_.ndim() != 1 && !pairs) || bounds_.ndim() != 1 || bounds_.size() == 0)
      throw py::value_error("the values or their bounds have the wrong shape");
    step_ = pairs ? 2 : 1;
    rows_ = static_cast<size_t>(bounds_.size()) - 1;
  }

  py::object row(size_t index) const {
    return step_ == 2 ? list_of<pair, 2>(find(index)) : list_of<int_or_none, 1>(find(index));
  }

  py::list lists() const {
    py::list all(rows_);
    for (size_t index = 0; index < rows_; ++index) all[index] = row(index);
    return all;
  }

  py::object array() const {
    size_t total = 0;
    for (size_t index = 0; index < rows_; ++index) total += find(index).size();
    auto [array, out] = step_ == 2 ? new_array<i64>(total, 2) : new_array<i64>(total);
    for (size_t index = 0; index < rows_; ++index) {
      const Row row = find(index);
      out = std::fill_n(out, row.before * step_, filler_[0]);
      out = std::copy_n(row.values, row.count * step_, out);
      out = std::fill_n(out, row.after * step_, filler_[0]);
    }
    return std::move(array);
  }

 private:
  // `count` values, with `before` and `after` padding values around them.
  struct Row {
    const i32* values;
    size_t before, count, after;
    size_t size() const { return before + count + after; }
  };

  Row find(size_t index) const {
    if (index >= rows_) throw py::index_error("there is no such row");
    const i64 start = bounds_.data()[index];
    const i64 end = bounds_.data()[index + 1];
    if (start < 0 || end < start || end > values_.shape(0))
      throw py::value_error("a row's bounds lie outside the values");
    const auto count = static_cast<size_t>(end - start);
    const size_t spare = width_ - std::min(width_, count);
    const i32* const values = values_.data() + (static_cast<size_t>(start) * step_);
    return {values, left_ ? spare : 0, count, left_ ? 0 : spare};
  }

  template <PyObject* (*kItem)(const i32*), size_t kStep>
  py::object list_of(const Row& row) const {
    py::object list = checked(PyList_New(static_cast<Py_ssize_t>(row.size())));
    PyObject** out = PySequence_Fast_ITEMS(list.ptr());
    const auto pad = [&](size_t count) {
      if (count == 0) return;
      PyObject* const filler = *out++ = kItem(filler_);
      while (--count > 0) *out++ = Py_NewRef(filler);
    };
    pad(row.before);
    for (size_t at = 0; at < row.count; ++at) *out++ = kItem(row.values + (at * kStep));
    pad(row.after);
    return list;
  }

  Array<i32> values_;
  Array<i64> bounds_;
  size_t rows_ = 0;
  // The number of ints in a value: 2 for offsets, and otherwise 1.
  size_t step_ = 1;
  size_t width_;
  i32 filler_[2];
  bool left_;
};

}  // namespace

void bind_lists(py::module_& module) {
  py::class_<PaddedRows>(module, "PaddedRows", py::is_final())
      .def(py::init<const py::object&, const py::object&, size_t, i32, bool>(), "values"_a,
           "bounds"_a, "width"_a, "filler"_a, "left"_a)
      .def("row", &PaddedRows::row)
      .def("lists", &PaddedRows::lists)
      .def("array", &PaddedRows::array);
}

}  // namespace piecemill
