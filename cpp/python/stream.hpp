// The core's stream as a Python object.
#pragma once

#include "python/box.hpp"
#include "python/decoder.hpp"
#include "python/ints.hpp"
#include "stages/decode/decode_stream.hpp"

namespace piecemill {

struct Stream {
  DecodeStream state;
  std::span<PyObject*> strs;
  Decoder::Options options;
  std::shared_ptr<const PythonDecoder> decoder;
};

void bind_stream();

// A `piecemill.rows.engine.Stream`, or None for a decoder that needs the general one.
py::object new_stream(std::shared_ptr<const PythonDecoder> decoder, py::handle prompt,
                      Decoder::Options options);

// Returns nothing unless the stream is the core's own.
py::object try_step(PyObject* stream, PyObject* id);

// What most steps say, borrowed, with nothing else to do. Null for any other step.
PIECEMILL_INLINE PyObject* known_step(PyObject* box, PyObject* id) {
  if (kFreeThreaded || !Box<Stream>::is(box)) return nullptr;
  const Stream& stream = Box<Stream>::open(box);
  const auto index = static_cast<u64>(small_value(id));
  // If the token is new, this wait for memory is over when the next one is.
  stream.state.prefetch_token(static_cast<i64>(index));
  return index < stream.strs.size() && stream.state.is_plain() ? stream.strs[index] : nullptr;
}

}  // namespace piecemill
