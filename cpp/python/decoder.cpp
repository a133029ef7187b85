#include "python/decoder.hpp"

#include "python/arrays.hpp"
#include "python/ints.hpp"
#include "python/stream.hpp"
#include "python/strs.hpp"

namespace piecemill {
namespace {

// Buffers that have grown to this many items are freed after the call.
constexpr size_t kKeptItems = size_t{1} << 20;
// A batch lets other threads and signal handlers run after about this many ids.
constexpr size_t kIdsInOneTurn = size_t{1} << 20;
// The fixed cost of a row, counted as this many ids.
constexpr size_t kIdsPerRow = 32;

// An array of int32 or int64, with any strides.
class IdArray {
 public:
  static std::optional<IdArray> of(py::handle source, py::ssize_t dimensions) {
    if (!is_array(source)) return std::nullopt;
    const bool narrow = py::array_t<i32, 0>::check_(source);
    if (!narrow && !py::array_t<i64, 0>::check_(source)) return std::nullopt;
    auto array = py::reinterpret_borrow<py::array>(source);
    if (array.ndim() != dimensions) return std::nullopt;
    return IdArray(std::move(array), narrow);
  }

  size_t rows() const { return rows_; }
  size_t width() const { return width_; }

  std::span<const i64> read(size_t row, size_t begin, size_t end, Buffer<i64>& ids) const {
    i64* const out = ids.resize(end - begin);
    const py::ssize_t step = step_;
    const u8* item = static_cast<const u8*>(array_.data()) +
                     (static_cast<py::ssize_t>(row) * row_step_) +
                     (static_cast<py::ssize_t>(begin) * step);
    for (size_t at = 0; at < end - begin; ++at, item += step)
      out[at] = narrow_ ? load<i32>(item) : load<i64>(item);
    return {out, end - begin};
  }

 private:
  IdArray(py::array array, bool narrow)
      : array_(std::move(array)),
        narrow_(narrow),
        rows_(static_cast<size_t>(array_.shape(0))),
        width_(static_cast<size_t>(array_.shape(array_.ndim() - 1))),
        row_step_(array_.strides(0)),
        step_(array_.strides(array_.ndim() - 1)) {}

  py::array array_;
  bool narrow_;
  size_t rows_, width_;
  py::ssize_t row_step_, step_;
};

// Reads a list or tuple into `ids`, and returns false unless all its items are small ints. Cache
// misses would dominate, so the list is prefetched well ahead, and each id's entry in the decoder
// as soon as the id is known.
bool read_small(PyObject* sequence, const Decoder& decoder, Buffer<i64>& ids) {
  constexpr size_t kItemsPerLine = 64 / sizeof(PyObject*);
  constexpr size_t kAhead = 384;
  [[maybe_unused]] const Locked locked(sequence);
  const auto size = static_cast<size_t>(PySequence_Fast_GET_SIZE(sequence));
  PyObject* const* const items = PySequence_Fast_ITEMS(sequence);
  const auto prefetch_item = [=](size_t at) { prefetch(static_cast<const void*>(items + at)); };
  for (size_t at = 0; at < std::min(size, kAhead); at += kItemsPerLine) prefetch_item(at);
  i64* const out = ids.resize(size);
  const auto prefetch_token = decoder.prefetcher();
  const auto take = [&](size_t begin, size_t count) {
    for (size_t done = 0; done < count; ++done) {
      const i64 id = out[begin + done] = small_value(items[begin + done]);
      if (id == kNotSmall) return false;
      prefetch_token(id);
    }
    return true;
  };
  size_t at = 0;
  for (; at + kItemsPerLine <= size; at += kItemsPerLine) {
    prefetch_item(std::min(at + kAhead, size));
    if (!take(at, kItemsPerLine)) return false;
  }
  return take(at, size - at);
}

std::shared_ptr<PythonDecoder> make_decoder(const py::object& vocab,
                                            std::map<u32, std::string> texts,
                                            std::vector<u32> skipped, std::vector<u32> plain_text,
                                            std::vector<u32> verbatim,
                                            std::vector<DecodePass> passes, bool first_until_text,
                                            bool skips_end_runs, bool spoils_byte_runs,
                                            std::string_view denormalization) {
  return std::make_shared<PythonDecoder>(
      Decoder(tokens_of(vocab), items_of<Kind>(vocab.attr("kinds")),
              {std::move(texts), std::move(skipped), std::move(plain_text), std::move(verbatim)},
              {std::move(passes), first_until_text, skips_end_runs, spoils_byte_runs,
               Charsmap(denormalization)}));
}

template <bool kAsBytes>
py::object decode(const PythonDecoder& decoder, py::handle ids, bool skip_special,
                  bool skip_unknown) {
  return decoder.decode(ids, {skip_special, skip_unknown, kAsBytes});
}

}  // namespace

bool is_ids(py::handle source) { return is_list_or_tuple(source) || IdArray::of(source, 1); }

void raise_unknown(py::handle id) {
  PyErr_SetObject(PyExc_KeyError, id.ptr());
  throw py::error_already_set();
}

i64 id_of(py::handle item, Decoder::Options options) {
  const py::object number = checked(exit_safely([&] { return PyNumber_Index(item.ptr()); }));
  int overflow = 0;
  const i64 id = PyLong_AsLongLongAndOverflow(number.ptr(), &overflow);
  if (overflow != 0 && !options.skip_unknown) raise_unknown(number);
  return id;
}

PythonDecoder::Scratch::~Scratch() {
  if (get()->text.capacity() + get()->ids.capacity() >= kKeptItems) *get() = {};
}

std::span<const i64> PythonDecoder::read(py::handle source, Decoder::Options options,
                                         Buffer<i64>& ids) const {
  if (is_list_or_tuple(source)) {
    if (read_small(source.ptr(), decoder_, ids)) return {ids.data(), ids.size()};
  } else if (const auto array = IdArray::of(source, 1)) {
    return array->read(0, 0, array->width(), ids);
  }
  // A copy, because `__index__` is Python code, which may change a list.
  const py::tuple items = checked(exit_safely([&] { return PySequence_Tuple(source.ptr()); }));
  ids.clear();
  for (const py::handle item : items) ids.push(id_of(item, options));
  return {ids.data(), ids.size()};
}

py::object PythonDecoder::text_of(std::span<const i64> ids, Decoder::Options options,
                                  Buffers& buffers) const {
  try {
    const std::string_view text = decoder_.decode(ids, options, buffers.text);
    return options.keep_bad_bytes ? bytes_from(text)
                                  : to_str(text, decoder_.gives_utf8(), buffers.units);
  } catch (const Decoder::Unknown& unknown) {
    raise_unknown(py::int_(unknown.id));
  }
}

py::object PythonDecoder::decode(py::handle ids, Decoder::Options options) const {
  const Scratch scratch(*this);
  return text_of(read(ids, options, scratch->ids), options, *scratch.get());
}

template <class Read>
py::object PythonDecoder::texts_of(size_t rows, Decoder::Options options,
                                   const Read& read_row) const {
  const Scratch scratch(*this);
  py::object texts = checked(PyList_New(static_cast<Py_ssize_t>(rows)));
  size_t work = 0;
  for (size_t row = 0; row < rows; ++row) {
    const std::span<const i64> ids = read_row(row, scratch->ids);
    py::object text = text_of(ids, options, *scratch.get());
    PyList_SET_ITEM(texts.ptr(), static_cast<Py_ssize_t>(row), text.release().ptr());
    work += ids.size() + kIdsPerRow;
    if (work < kIdsInOneTurn) continue;
    work = 0;
    {
      const WithoutGil pause;
    }
    if (PyErr_CheckSignals() != 0) throw py::error_already_set();
  }
  return texts;
}

py::object PythonDecoder::decode_rows(py::handle rows, Decoder::Options options) const {
  if (is_list_or_tuple(rows)) {
    // A copy, because another thread may change the list.
    const py::tuple held = checked(PySequence_Tuple(rows.ptr()));
    for (const py::handle row : held) {
      if (!is_ids(row)) return {};
    }
    return texts_of(held.size(), options, [&](size_t row, Buffer<i64>& ids) {
      return read(PyTuple_GET_ITEM(held.ptr(), static_cast<Py_ssize_t>(row)), options, ids);
    });
  }
  // A subclass of ndarray, such as a masked array, may give other rows than its memory holds.
  const auto array = is_plain_array(rows) ? IdArray::of(rows, 2) : std::nullopt;
  if (!array) return {};
  return texts_of(array->rows(), options, [&](size_t row, Buffer<i64>& ids) {
    return array->read(row, 0, array->width(), ids);
  });
}

py::object PythonDecoder::decode_ragged(py::handle ids, py::handle bounds,
                                        Decoder::Options options) const {
  const auto flat = IdArray::of(ids, 1);
  const auto given = IdArray::of(bounds, 1);
  if (!flat || !given || given->width() == 0) return {};
  Buffer<i64> copy;
  const std::span<const i64> ends = given->read(0, 0, given->width(), copy);
  if (ends.front() < 0 || !std::ranges::is_sorted(ends) ||
      std::cmp_greater(ends.back(), flat->width()))
    return {};
  return texts_of(ends.size() - 1, options, [&](size_t row, Buffer<i64>& out) {
    return flat->read(0, static_cast<size_t>(ends[row]), static_cast<size_t>(ends[row + 1]), out);
  });
}

void bind_decoder(py::module_& module) {
  using Action = TokenEdit::Action;
  using Edits = std::vector<TokenEdit>;
  bind_enum<Action>(module, "Action",
                    {{"REPLACE", Action::kReplace},
                     {"REPLACE_MATCHES", Action::kReplaceMatches},
                     {"DROP_PREFIX", Action::kDropPrefix},
                     {"PREPEND", Action::kPrepend},
                     {"STRIP", Action::kStrip},
                     {"DECODE_BYTE_LEVEL", Action::kDecodeByteLevel},
                     {"BYTE", Action::kByte}});
  py::class_<TokenEdit>(module, "TokenEdit", py::is_final())
      .def(py::init<Action, std::string, std::string, size_t, size_t, std::shared_ptr<Finder>>(),
           "action"_a, "text"_a = "", "other"_a = "", "start"_a = 0, "stop"_a = 0,
           "finder"_a = nullptr);
  py::class_<DecodePass>(module, "DecodePass", py::is_final())
      .def(py::init<Edits, Edits, Edits, Edits, bool, bool>(), "middle"_a, "first"_a, "last"_a,
           "only"_a, "drops_repeats"_a, "fuses"_a);
  py::class_<PythonDecoder, std::shared_ptr<PythonDecoder>>(module, "Decoder", py::is_final())
      .def(py::init(&make_decoder), "vocab"_a, "texts"_a, "skipped"_a, "plain_text"_a, "verbatim"_a,
           "passes"_a, "first_until_text"_a, "skips_end_runs"_a, "spoils_byte_runs"_a,
           "denormalization"_a)
      .def("decode", decode<false>)
      .def("decode_bytes", decode<true>)
      .def("stream", [](std::shared_ptr<PythonDecoder> decoder, py::handle prompt,
                        bool skip_special, bool skip_unknown) {
        return new_stream(std::move(decoder), prompt, {skip_special, skip_unknown, false});
      });
  bind_stream();
}

}  // namespace piecemill
