// The functions of piecemill.h. Each runs inside `guarded`, so that no exception leaves it.
#include <mutex>

#include "base/cpu_quota.hpp"
#include "base/mapped_file.hpp"
#include "c/errors.hpp"
#include "c/options.hpp"
#include "c/stream.hpp"
#include "compiled/file.hpp"
#include "simd/checks.hpp"

using namespace piecemill;

struct piecemill_tokenizer {
  explicit piecemill_tokenizer(CompiledTables tables)
      : file(tables.encoding.file),
        engine(std::move(tables.encoding), default_threads()),
        decoder(std::make_shared<Decoder>(std::move(tables.decoder))),
        presets(std::move(tables.presets)) {}

  std::shared_ptr<const MappedFile> file;
  Engine engine;
  std::shared_ptr<const Decoder> decoder;
  Presets presets;
};

struct piecemill_stream {
  // Shared, so that a server can replace its tokenizer while requests are still streaming.
  std::shared_ptr<const MappedFile> file;
  std::shared_ptr<const Decoder> decoder;
  TextStream text;
};

namespace {

const piecemill_tokenizer& opened(const piecemill_tokenizer* tokenizer) {
  expect(tokenizer != nullptr, "the tokenizer is null");
  return *tokenizer;
}

// Returns read(), which reads the file's tables, or throws if the file has been overwritten. That
// may happen during a long call, so the file is checked afterwards too. Encoding does not come
// through here, because `Batch` makes the first check itself.
decltype(auto) while_unchanged(const MappedFile& file, const auto& read) {
  file.check_unchanged();
  decltype(auto) result = read();
  file.check_unchanged();
  return result;
}

Source source_of(piecemill_text text, const Presets& presets, const Plan& plan, size_t row,
                 bool second) {
  expect(text.utf8 != nullptr || text.size == 0, "a text is null");
  if (text.size > presets.longest_text) {
    throw std::length_error("a text has " + std::to_string(text.size) +
                            " bytes, and the limit is " + std::to_string(presets.longest_text));
  }
  // The engine validates only the bytes that it reads, and with `max_length` it may stop early.
  if (text.size > plan.budget && !is_text({text.utf8, text.size})) throw MalformedRow(row, second);
  return {text.size > 0 ? text.utf8 : "", static_cast<u32>(text.size), Source::kUtf8};
}

// Copies as many items as fit, and returns how many there are in all.
int64_t deliver(auto items, auto* out, size_t capacity) {
  std::copy_n(items.begin(), std::min(items.size(), capacity), out);
  return std::ssize(items);
}

int64_t encode_row(const piecemill_tokenizer& tok, piecemill_text text, const piecemill_text* pair,
                   const piecemill_options* given, Batch::Out<i32> out, size_t capacity) {
  expect(out.ids != nullptr || capacity == 0, "ids is null");
  CallOptions options(tok.presets, given);
  const Plan& plan = options.plan(pair != nullptr);
  const Source sources[] = {
      source_of(text, tok.presets, plan, 0, false),
      pair != nullptr ? source_of(*pair, tok.presets, plan, 0, true) : Source()};
  Batch batch(tok.engine, plan, out.offsets != nullptr);
  if (pair == nullptr && out.type_ids == nullptr && out.offsets == nullptr) {
    if (const auto row = batch.run_short(sources[0])) return deliver(*row, out.ids, capacity);
  }
  batch.run({{sources, 1}, {sources + 1, size_t{pair != nullptr}}, 1});
  tok.engine.check_file();
  if (out.offsets != nullptr) batch.count_offsets_in_bytes();
  const size_t length = batch.length(0);
  if (length <= capacity) {
    batch.write(0, out);
  } else if (capacity > 0) {
    auto* const whole = reinterpret_cast<i32*>(batch.spare().resize(length * 4));
    batch.write<i32>(0, {whole, whole + length,
                         out.offsets != nullptr ? whole + (length * 2) : nullptr, nullptr});
    std::copy_n(whole, capacity, out.ids);
    if (out.type_ids != nullptr) std::copy_n(whole + length, capacity, out.type_ids);
    if (out.offsets != nullptr) std::copy_n(whole + (length * 2), capacity * 2, out.offsets);
  }
  return static_cast<int64_t>(length);
}

// A batch's texts, validated and in the form that the engine reads.
struct Sources {
  Sources(const piecemill_text* texts, const piecemill_text* pairs, size_t rows,
          const Presets& presets, const Plan& plan) {
    expect(texts != nullptr || rows == 0, "texts is null");
    first.resize(rows);
    second.resize(pairs != nullptr ? rows : 0);
    for (size_t row = 0; row < rows; ++row) {
      first[row] = source_of(texts[row], presets, plan, row, false);
      if (pairs != nullptr) second[row] = source_of(pairs[row], presets, plan, row, true);
    }
  }

  std::vector<Source> first, second;
};

// Encodes a batch, and returns write(batch, columns), with columns of the caller's integer type.
int64_t encode_rows(const piecemill_tokenizer& tok, const piecemill_text* texts,
                    const piecemill_text* pairs, size_t rows, CallOptions& call,
                    const piecemill_arrays* out, const auto& write) {
  expect(out != nullptr && (out->input_ids != nullptr || out->capacity == 0), "input_ids is null");
  expect(out->item_size == sizeof(i32) || out->item_size == sizeof(i64), "item_size is not 4 or 8");
  const Plan& plan = call.plan(pairs != nullptr);
  const Sources sources(texts, pairs, rows, tok.presets, plan);
  Batch batch(tok.engine, plan, out->offsets != nullptr);
  batch.run({sources.first, sources.second, rows});
  tok.engine.check_file();
  if (out->offsets != nullptr) batch.count_offsets_in_bytes();
  const auto write_as = [&]<class Int>(Int /*zero*/) {
    return write(batch, Batch::Out<Int>{static_cast<Int*>(out->input_ids),
                                        static_cast<Int*>(out->token_type_ids),
                                        static_cast<Int*>(out->offsets), nullptr});
  };
  return out->item_size == sizeof(i32) ? write_as(i32{}) : write_as(i64{});
}

std::vector<i64> widened(const int32_t* ids, size_t count) {
  expect(ids != nullptr || count == 0, "ids is null");
  return {ids, ids + count};
}

// Runs a stream's step or flush, points `utf8` at the resulting text, and returns its size.
int64_t advance_stream(piecemill_stream* stream, const piecemill_options* options,
                       const char** utf8, const auto& advance) {
  return guarded(options, [&]() -> int64_t {
    expect(utf8 != nullptr, "utf8 is null");
    *utf8 = "";
    expect(stream != nullptr, "the stream is null");
    read_options(options);
    const std::string& text =
        while_unchanged(*stream->file, [&]() -> auto& { return advance(stream->text); });
    *utf8 = text.c_str();
    return std::ssize(text);
  });
}

}  // namespace

int piecemill_open(const char* path, piecemill_tokenizer** out) {
  return piecemill_open_with(path, nullptr, out);
}

int piecemill_open_with(const char* path, const piecemill_options* options,
                        piecemill_tokenizer** out) {
  const auto open = [&] {
    static std::once_flag chosen;
    std::call_once(chosen, choose_kernels, "");
    const std::filesystem::path file(reinterpret_cast<const char8_t*>(path));
    std::optional<CompiledTables> tables = CompiledFile(map_file(file)).tables();
    if (!tables) throw TablesOfAnotherRelease();
    *out = new piecemill_tokenizer(std::move(*tables));
    return 0;
  };
  return guarded(options, [&] {
    if (out != nullptr) *out = nullptr;
    expect(path != nullptr && out != nullptr, "path or out is null");
    read_options(options);
    return guarded(options, open, path);
  });
}

void piecemill_close(piecemill_tokenizer* tokenizer) { delete tokenizer; }

const char* piecemill_error() { return threads_last_error(); }

int64_t piecemill_encode(const piecemill_tokenizer* tokenizer, const char* utf8, size_t size,
                         const piecemill_options* options, int32_t* ids, size_t capacity) {
  return piecemill_encode_row(tokenizer, {utf8, size}, nullptr, options, ids, nullptr, nullptr,
                              capacity);
}

int64_t piecemill_encode_row(const piecemill_tokenizer* tokenizer, piecemill_text text,
                             const piecemill_text* pair, const piecemill_options* options,
                             int32_t* ids, int32_t* type_ids, int32_t* offsets, size_t capacity) {
  return guarded(options, [&] {
    return encode_row(opened(tokenizer), text, pair, options, {ids, type_ids, offsets, nullptr},
                      capacity);
  });
}

int64_t piecemill_encode_batch(const piecemill_tokenizer* tokenizer, const piecemill_text* texts,
                               const piecemill_text* pairs, size_t rows,
                               const piecemill_options* options, const piecemill_arrays* out) {
  return guarded(options, [&] {
    const piecemill_tokenizer& tok = opened(tokenizer);
    CallOptions call(tok.presets, options);
    const Padding padding = call.padding();
    const auto write = [&]<class Int>(const Batch& batch, Batch::Out<Int> columns) {
      const size_t width = batch.padded_width(padding);
      if (rows > 0 && width > 0 && width <= out->capacity / rows)
        batch.write_padded(padding, columns, static_cast<Int*>(out->attention_mask));
      return static_cast<int64_t>(width);
    };
    return encode_rows(tok, texts, pairs, rows, call, out, write);
  });
}

int64_t piecemill_encode_ragged(const piecemill_tokenizer* tokenizer, const piecemill_text* texts,
                                const piecemill_text* pairs, size_t rows,
                                const piecemill_options* options, const piecemill_arrays* out,
                                int64_t* bounds) {
  return guarded(options, [&] {
    const piecemill_tokenizer& tok = opened(tokenizer);
    expect(bounds != nullptr, "bounds is null");
    expect(out == nullptr || out->attention_mask == nullptr,
           "attention_mask must be null, as rows without padding have none");
    CallOptions call(tok.presets, options);
    const auto write = [&](const Batch& batch, auto columns) {
      if (batch.total_length() > out->capacity) columns.ids = nullptr;
      batch.write_ragged(bounds, nullptr, columns);
      return static_cast<int64_t>(batch.total_length());
    };
    return encode_rows(tok, texts, pairs, rows, call, out, write);
  });
}

int64_t piecemill_decode(const piecemill_tokenizer* tokenizer, const int32_t* ids, size_t count,
                         const piecemill_options* options, char* utf8, size_t capacity) {
  return guarded(options, [&] {
    const piecemill_tokenizer& tok = opened(tokenizer);
    expect(utf8 != nullptr || capacity == 0, "utf8 is null");
    Buffer<u8> room;
    const std::string_view text = while_unchanged(*tok.file, [&] {
      return tok.decoder->decode(widened(ids, count), decoding(options), room);
    });
    if (is_text(text)) return deliver(text, utf8, capacity);
    std::string repaired(text);
    repair_text(repaired);
    return deliver(std::string_view(repaired), utf8, capacity);
  });
}

int64_t piecemill_token_bytes(const piecemill_tokenizer* tokenizer, int32_t id,
                              const piecemill_options* options, char* bytes, size_t capacity) {
  return guarded(options, [&] {
    const piecemill_tokenizer& tok = opened(tokenizer);
    expect(bytes != nullptr || capacity == 0, "bytes is null");
    const Decoder::Options skips = decoding(options);
    const auto read = [&] {
      if (static_cast<u32>(id) >= tok.decoder->size()) tok.decoder->check(id, skips);
      return tok.decoder->token_bytes(static_cast<u32>(id));
    };
    return deliver(while_unchanged(*tok.file, read), bytes, capacity);
  });
}

int piecemill_stream_open(const piecemill_tokenizer* tokenizer, const int32_t* prompt, size_t count,
                          const piecemill_options* options, piecemill_stream** out) {
  return guarded(options, [&] {
    expect(out != nullptr, "out is null");
    *out = nullptr;
    const piecemill_tokenizer& tok = opened(tokenizer);
    TextStream text = while_unchanged(*tok.file, [&] {
      return TextStream(*tok.decoder, decoding(options), widened(prompt, count));
    });
    *out = new piecemill_stream{tok.file, tok.decoder, std::move(text)};
    return 0;
  });
}

int64_t piecemill_stream_step(piecemill_stream* stream, const int32_t* ids, size_t count,
                              const piecemill_options* options, const char** utf8) {
  return advance_stream(stream, options, utf8, [&](TextStream& text) -> const std::string& {
    expect(ids != nullptr || count == 0, "ids is null");
    return text.step({ids, count});
  });
}

int64_t piecemill_stream_flush(piecemill_stream* stream, const piecemill_options* options,
                               const char** utf8) {
  return advance_stream(stream, options, utf8, std::mem_fn(&TextStream::flush));
}

void piecemill_stream_close(piecemill_stream* stream) { delete stream; }

int piecemill_get(const piecemill_tokenizer* tokenizer, int property, int64_t* value) {
  return piecemill_get_with(tokenizer, property, nullptr, value);
}

int piecemill_get_with(const piecemill_tokenizer* tokenizer, int property,
                       const piecemill_options* options, int64_t* value) {
  return guarded(options, [&] {
    const piecemill_tokenizer& tok = opened(tokenizer);
    read_options(options);
    const Presets& presets = tok.presets;
    const i64 values[] = {static_cast<i64>(tok.decoder->size()),
                          presets.bos_id,
                          presets.eos_id,
                          presets.pad_id,
                          presets.unk_id,
                          presets.model_max_length,
                          i64{presets.takes_type_ids}};
    expect(property >= 0 && property < std::ssize(values), "there is no such property");
    expect(value != nullptr, "value is null");
    if (values[property] < 0) return 0;
    *value = values[property];
    return 1;
  });
}
