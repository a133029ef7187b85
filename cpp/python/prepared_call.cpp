#include "python/prepared_call.hpp"

#include "python/decoder.hpp"
#include "python/encoder.hpp"
#include "python/stream.hpp"

namespace piecemill {
namespace {

using SharedEncoder = std::shared_ptr<Encoder>;
using SharedDecoder = std::shared_ptr<PythonDecoder>;

bool is_batch(py::handle texts, py::handle pairs) {
  if (pairs.is_none()) return is_list_or_tuple(texts) || PyUnicode_Check(texts.ptr()) != 0;
  return is_list_or_tuple(texts) && is_list_or_tuple(pairs) && py::len(texts) == py::len(pairs);
}

template <auto kMethod>
PreparedCall single(SharedEncoder encoder) {
  return {[encoder = std::move(encoder)](py::handle text, py::handle pair) {
    return (*encoder.*kMethod)(text, pair);
  }};
}

PreparedCall count(SharedEncoder encoder) {
  return {
      [encoder = std::move(encoder)](py::handle text, py::handle) { return encoder->count(text); }};
}

PreparedCall encode_with_offsets(const SharedEncoder& encoder, py::handle result, py::handle slots,
                                 py::handle vocabulary) {
  return {[encoder, result = new_reference(result), slots = new_reference(slots),
           vocabulary = new_reference(vocabulary)](py::handle text, py::handle pair) {
    return call(result, encoder->encode_aligned(text, pair), slots, vocabulary);
  }};
}

PreparedCall encode_batch(const SharedEncoder& encoder, py::handle result) {
  return {[encoder, result = new_reference(result), ids = py::str("ids"),
           bounds = py::str("bounds")](py::handle texts, py::handle pairs) {
    if (!is_batch(texts, pairs)) return py::object();
    const py::object rows = encoder->encode_rows(texts, pairs, false);
    return call(result, rows.attr(ids), rows.attr(bounds));
  }};
}

PreparedCall padded(const SharedEncoder& encoder, py::handle fields) {
  return {[encoder, padding = PaddedArrays(fields)](py::handle texts, py::handle pairs) {
    return is_batch(texts, pairs) ? encoder->encode_padded(texts, pairs, padding) : py::object();
  }};
}

PreparedCall count_batch(const SharedEncoder& encoder) {
  return {[=](py::handle texts, py::handle none) {
    return is_batch(texts, none) ? encoder->count_rows(texts) : py::object();
  }};
}

PreparedCall decode_ids(const SharedDecoder& decoder, bool skip_special, bool skip_unknown,
                        bool as_bytes) {
  const Decoder::Options options{skip_special, skip_unknown, as_bytes};
  return {[=](py::handle ids, py::handle) {
    return is_ids(ids) ? decoder->decode(ids, options) : py::object();
  }};
}

PreparedCall decode_batch(const SharedDecoder& decoder, bool skip_special, bool skip_unknown,
                          py::handle ragged) {
  const Decoder::Options options{skip_special, skip_unknown, false};
  return {[decoder, options, ragged = new_reference(ragged)](py::handle rows, py::handle) {
    if (!py::type::handle_of(rows).is(ragged)) return decoder->decode_rows(rows, options);
    return decoder->decode_ragged(rows.attr("ids"), rows.attr("bounds"), options);
  }};
}

PreparedCall decode_stream(const SharedDecoder& decoder, bool skip_special, bool skip_unknown,
                           py::handle result, py::handle explain) {
  const Decoder::Options options{skip_special, skip_unknown, false};
  return {[decoder, options, result = new_reference(result), explain = new_reference(explain)](
              py::handle prompt, py::handle) {
    const py::object state = is_ids(prompt) ? new_stream(decoder, prompt, options) : py::none();
    return state.is_none() ? py::object() : call(result, state, explain);
  }};
}

}  // namespace

void bind_prepared_calls(py::module_& module) {
  py::class_<PreparedCall>(module, "PreparedCall", py::is_final())
      .def_static("encode", single<&Encoder::encode>)
      .def_static("encode_array", single<&Encoder::encode_array>)
      .def_static("count", count)
      .def_static("encode_with_offsets", encode_with_offsets)
      .def_static("encode_batch", encode_batch)
      .def_static("padded", padded)
      .def_static("count_batch", count_batch)
      .def_static("decode", decode_ids)
      .def_static("decode_batch", decode_batch)
      .def_static("decode_stream", decode_stream);
}

}  // namespace piecemill
