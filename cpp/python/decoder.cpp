#include "stages/decoder.hpp"

#include "python/bindings.hpp"

namespace piecemill {
namespace {

[[noreturn]] void raise_unknown(const py::handle& id) {
  PyErr_SetObject(PyExc_KeyError, id.ptr());
  throw py::error_already_set();
}

// The value of a small, exact int, or else a negative number.
PIECEMILL_INLINE i64 small_value(PyObject* item) {
  if (!PyLong_CheckExact(item)) return -1;
  auto* const number = reinterpret_cast<PyLongObject*>(item);
#if PY_VERSION_HEX >= 0x030C0000
  return PyUnstable_Long_IsCompact(number) != 0 ? PyUnstable_Long_CompactValue(number) : -1;
#else
  return Py_SIZE(item) == 1 ? i64{number->ob_digit[0]} : -1;
#endif
}

template <class Int>
bool read_array(const py::handle& source, Buffer<i64>& ids) {
  if (!py::array_t<Int, 0>::check_(source)) return false;
  const auto items = py::reinterpret_borrow<py::array_t<Int, 0>>(source).template unchecked<1>();
  i64* const out = ids.resize(static_cast<size_t>(items.size()));
  for (py::ssize_t at = 0; at < items.size(); ++at) out[at] = load<Int>(items.data(at));
  return true;
}

void read_ids(const py::handle& source, bool skip_unknown, Buffer<i64>& ids) {
  const bool is_sequence = PyList_Check(source.ptr()) != 0 || PyTuple_Check(source.ptr()) != 0;
  if (!is_sequence && (read_array<i32>(source, ids) || read_array<i64>(source, ids))) return;
  const py::object items = checked(PySequence_Fast(source.ptr(), "ids must be a sequence"));
  Py_ssize_t size = PySequence_Fast_GET_SIZE(items.ptr());
  i64* const out = ids.resize(static_cast<size_t>(size));
  PyObject** held = PySequence_Fast_ITEMS(items.ptr());
  for (Py_ssize_t at = 0; at < size; ++at) {
    out[at] = small_value(held[at]);
    if (out[at] >= 0) continue;
    const auto item = py::reinterpret_borrow<py::object>(held[at]);
    const py::object number = checked(PyNumber_Index(item.ptr()));
    int overflow = 0;
    out[at] = PyLong_AsLongLongAndOverflow(number.ptr(), &overflow);
    if (overflow != 0 && !skip_unknown) raise_unknown(number);
    // `__index__` is Python code, which may have changed the list.
    size = std::min(size, PySequence_Fast_GET_SIZE(items.ptr()));
    held = PySequence_Fast_ITEMS(items.ptr());
  }
  ids.resize(static_cast<size_t>(size));
}

// The GIL guards the buffers: a call takes them, and gives them back unless they have grown large.
class PythonDecoder {
 public:
  explicit PythonDecoder(Decoder decoder) : decoder_(std::move(decoder)) {}

  template <bool kAsBytes>
  py::object decode(const py::handle& source, bool skip_special, bool skip_unknown) {
    Buffers buffers = std::move(spare_);
    read_ids(source, skip_unknown, buffers.ids);
    try {
      decoder_.decode({buffers.ids.data(), buffers.ids.size()},
                      {skip_special, skip_unknown, kAsBytes}, buffers.text);
    } catch (const Decoder::Unknown& unknown) {
      raise_unknown(py::int_(unknown.id));
    }
    py::object text = kAsBytes ? py::object(bytes_from(buffers.text)) : to_str(buffers);
    if (buffers.text.capacity() + buffers.ids.capacity() < (size_t{1} << 20))
      spare_ = std::move(buffers);
    return text;
  }

 private:
  struct Buffers {
    Buffer<i64> ids;
    Buffer<u8> text;
    Buffer<u16> units;
  };

  // CPython's own decoder branches on every character, which is slow where scripts mix.
  static py::object to_str(Buffers& buffers) {
    const Buffer<u8>& text = buffers.text;
    const Kernels& simd = kernels();
    u16* const units = buffers.units.resize(text.size());
    const u16* const end = simd.is_utf8(text.data(), text.size())
                               ? simd.to_ucs2(text.data(), text.size(), units)
                               : nullptr;
    if (end != nullptr)
      return checked(PyUnicode_FromKindAndData(PyUnicode_2BYTE_KIND, units, end - units));
    return checked(PyUnicode_DecodeUTF8(reinterpret_cast<const char*>(text.data()),
                                        static_cast<Py_ssize_t>(text.size()), "replace"));
  }

  Decoder decoder_;
  Buffers spare_;
};

std::vector<TokenEdit> edits_from(const py::handle& rows) {
  using Row = std::tuple<u8, std::string, std::string, size_t, size_t>;
  std::vector<TokenEdit> edits;
  for (const auto& [kind, text, other, start, stop] : rows.cast<std::vector<Row>>()) {
    edits.push_back({static_cast<TokenEdit::Kind>(kind), text, other, start, stop});
  }
  return edits;
}

// `rules` is a `piecemill.native.decode.Rules`.
PythonDecoder make_decoder(const py::object& vocab, const std::map<u32, std::string>& overrides,
                           const py::bytes& flags, const py::object& rules) {
  const Strings base = tokens_of(vocab);
  Strings tokens;
  auto next = overrides.begin();
  for (u32 id = 0; id < std::string_view(flags).size(); ++id) {
    if (next != overrides.end() && next->first == id) {
      tokens.push((next++)->second);
    } else {
      tokens.push(id < base.size() ? base[id] : "");
    }
  }
  const auto flag = [&](const char* name) { return rules.attr(name).cast<bool>(); };
  const py::sequence edits = rules.attr("edits");
  return PythonDecoder(Decoder(
      std::move(tokens), flags,
      {{edits_from(edits[0]), edits_from(edits[1]), edits_from(edits[2]), edits_from(edits[3])},
       edits_from(rules.attr("last_edits")),
       flag("drop_repeats"),
       flag("first_until_text"),
       flag("skips_end_runs"),
       flag("spoils_byte_runs")}));
}

}  // namespace

void bind_decoder(py::module_& module) {
  py::class_<PythonDecoder>(module, "Decoder")
      .def(py::init(&make_decoder))
      .def("decode", &PythonDecoder::decode<false>)
      .def("decode_bytes", &PythonDecoder::decode<true>);
}

}  // namespace piecemill
