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

// The ids of `texts` are known, whatever the vocabulary says of them.
PythonDecoder make_decoder(const py::object& vocab, const std::map<u32, std::string>& texts,
                           const std::vector<u32>& skipped, const std::vector<u32>& plain_text,
                           const std::vector<u32>& verbatim, std::vector<DecodePass> passes,
                           bool first_until_text, bool skips_end_runs, bool spoils_byte_runs) {
  const Strings base = tokens_of(vocab);
  const auto kinds = items_of<Kind>(vocab.attr("kinds"));
  Strings tokens;
  std::vector<u8> flags;
  auto next = texts.begin();
  for (u32 id = 0; id < base.size() || next != texts.end(); ++id) {
    const bool given = next != texts.end() && next->first == id;
    const bool in_vocab = id < base.size() && kinds.at(id) != Kind::kAbsent;
    const std::string_view own = in_vocab ? base[id] : "";
    tokens.push(given ? (next++)->second : own);
    flags.push_back(given || in_vocab ? Decoder::kKnown : 0);
  }
  for (const u32 id : skipped) flags.at(id) |= Decoder::kSkipped;
  for (const u32 id : plain_text) flags.at(id) |= Decoder::kPlainText;
  for (const u32 id : verbatim) flags.at(id) = Decoder::kKnown | Decoder::kVerbatim;
  return PythonDecoder({std::move(tokens),
                        std::move(flags),
                        {std::move(passes), first_until_text, skips_end_runs, spoils_byte_runs}});
}

}  // namespace

void bind_decoder(py::module_& module) {
  using Action = TokenEdit::Action;
  using Edits = std::vector<TokenEdit>;
  bind_enum<Action>(module, "Action",
                    {{"REPLACE", Action::kReplace},
                     {"REPLACE_MATCHES", Action::kReplaceMatches},
                     {"DROP_PREFIX", Action::kDropPrefix},
                     {"PREPEND", Action::kPrepend},
                     {"STRIP", Action::kStrip},
                     {"UNSPELL", Action::kUnspell},
                     {"BYTE", Action::kByte}});
  py::class_<TokenEdit>(module, "TokenEdit", py::is_final())
      .def(py::init<Action, std::string, std::string, size_t, size_t, std::shared_ptr<Finder>>(),
           "action"_a, "text"_a = "", "other"_a = "", "start"_a = 0, "stop"_a = 0,
           "finder"_a = nullptr);
  py::class_<DecodePass>(module, "DecodePass", py::is_final())
      .def(py::init<Edits, Edits, Edits, Edits, bool, bool>(), "middle"_a, "first"_a, "last"_a,
           "only"_a, "drops_repeats"_a, "fuses"_a);
  py::class_<PythonDecoder>(module, "Decoder", py::is_final())
      .def(py::init(&make_decoder), "vocab"_a, "texts"_a, "skipped"_a, "plain_text"_a, "verbatim"_a,
           "passes"_a, "first_until_text"_a, "skips_end_runs"_a, "spoils_byte_runs"_a)
      .def("decode", &PythonDecoder::decode<false>)
      .def("decode_bytes", &PythonDecoder::decode<true>);
}

}  // namespace piecemill
