#include "python/stream.hpp"

#include "python/strs.hpp"

namespace piecemill {
namespace {

Stream& stream_in(py::handle box) {
  if (!Box<Stream>::is(box.ptr())) throw py::type_error("not a stream");
  return Box<Stream>::open(box.ptr());
}

PIECEMILL_INLINE py::object step(PyObject* box, i64 id) {
  [[maybe_unused]] const Locked locked(box);
  try {
    Stream& stream = Box<Stream>::open(box);
    stream.decoder->check_file();
    const auto index = static_cast<size_t>(id);
    const bool keeps = static_cast<u64>(id) < stream.strs.size() && stream.state.is_plain() &&
                       stream.state.is_whole(id);
    py::object text = to_str(stream.state.step(id));
    if (keeps && stream.strs[index] == nullptr) stream.strs[index] = text.inc_ref().ptr();
    return text;
  } catch (const Decoder::Unknown& unknown) {
    raise_unknown(py::int_(unknown.id));
  }
}

}  // namespace

py::object new_stream(std::shared_ptr<const PythonDecoder> decoder, py::handle prompt,
                      Decoder::Options options) {
  decoder->check_file();
  if (!DecodeStream::suits(decoder->decoder())) return py::none();
  try {
    DecodeStream state = decoder->with_ids(prompt, options, [&](std::span<const i64> ids) {
      return DecodeStream(decoder->decoder(), options, ids);
    });
    const std::span<PyObject*> strs = decoder->token_strs();
    return Box<Stream>::make({std::move(state), strs, options, std::move(decoder)});
  } catch (const Decoder::Unknown& unknown) {
    raise_unknown(py::int_(unknown.id));
  }
}

py::object try_step(PyObject* stream, PyObject* id) {
  if (!Box<Stream>::is(stream)) return {};
  const i64 value = small_value(id);
  // An array of ids has `__index__` too, which would raise.
  if (value == kNotSmall && PySequence_Check(id) != 0) return {};
  return step(stream, value != kNotSmall ? value : id_of(id, Box<Stream>::open(stream).options));
}

void bind_stream() {
  const py::handle type = Box<Stream>::define("piecemill._core.Stream");
  type.attr("step") = py::cpp_function(
      [](py::handle box, py::handle id) {
        return step(box.ptr(), id_of(id, stream_in(box).options));
      },
      py::is_method(type));
  type.attr("flush") = py::cpp_function(
      [](py::handle box) {
        [[maybe_unused]] const Locked locked(box.ptr());
        stream_in(box).decoder->check_file();
        return to_str(stream_in(box).state.flush());
      },
      py::is_method(type));
}

}  // namespace piecemill
