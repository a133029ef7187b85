// Wraps DecodeStream, the streaming decoder, as a Python object.
#pragma once

#include "python/box.hpp"
#include "python/decoder.hpp"
#include "python/ints.hpp"
#include "stages/decode/decode_stream.hpp"

namespace piecemill {

struct Stream {
  DecodeStream state;
  // The decoder's cache of each token's `str`: see TokenStrs.
  std::span<PyObject*> strs;
  Decoder::Options options;
  std::shared_ptr<const PythonDecoder> decoder;
};

void bind_stream();

// Returns a `piecemill.rows.engine.Stream`, or None if the decoder needs Python's GeneralStream.
py::object new_stream(std::shared_ptr<const PythonDecoder> decoder, py::handle prompt,
                      Decoder::Options options);

// Runs one step. Returns a null object if `stream` is not a boxed Stream, or if `id` is a sequence.
py::object try_step(PyObject* stream, PyObject* id);

// The fastest path, which most steps take: if the token's `str` is cached and the stream's state
// does not change, returns that `str` as a borrowed reference. Otherwise returns null.
PIECEMILL_INLINE PyObject* known_step(PyObject* box, PyObject* id) {
  if (kFreeThreaded || !Box<Stream>::is(box)) return nullptr;
  const Stream& stream = Box<Stream>::open(box);
  const auto index = static_cast<u64>(small_value(id));
  // If the `str` is not cached, the slow path needs this entry. Overlap the two memory accesses.
  stream.state.prefetch_token(static_cast<i64>(index));
  return index < stream.strs.size() && stream.state.is_plain() ? stream.strs[index] : nullptr;
}

}  // namespace piecemill
