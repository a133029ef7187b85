// The core's stream as a Python object.
#include "python/box.hpp"
#include "python/decoder.hpp"
#include "python/ints.hpp"
#include "python/strs.hpp"
#include "stages/decode_stream.hpp"

namespace piecemill {
namespace {

struct Stream {
  std::shared_ptr<const PythonDecoder> decoder;
  Decoder::Options options;
  DecodeStream state;
};

Stream& stream_in(py::handle box) {
  if (!Box<Stream>::is(box.ptr())) throw py::type_error("not a stream");
  return Box<Stream>::open(box.ptr());
}

PIECEMILL_INLINE py::object step(PyObject* box, i64 id) {
  [[maybe_unused]] const Locked locked(box);
  try {
    return to_str(Box<Stream>::open(box).state.step(id));
  } catch (const Decoder::Unknown& unknown) {
    raise_unknown(py::int_(unknown.id));
  }
}

}  // namespace

py::object new_stream(std::shared_ptr<const PythonDecoder> decoder, py::handle prompt,
                      Decoder::Options options) {
  if (!DecodeStream::suits(decoder->decoder())) return py::none();
  try {
    DecodeStream state = decoder->with_ids(prompt, options, [&](std::span<const i64> ids) {
      return DecodeStream(decoder->decoder(), options, ids);
    });
    return Box<Stream>::make({std::move(decoder), options, std::move(state)});
  } catch (const Decoder::Unknown& unknown) {
    raise_unknown(py::int_(unknown.id));
  }
}

py::object try_step(PyObject* stream, PyObject* id) {
  if (!Box<Stream>::is(stream)) return {};
  const i64 value = small_value(id);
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
        return to_str(stream_in(box).state.flush());
      },
      py::is_method(type));
}

}  // namespace piecemill
