// The functions of piecemill.h. Each runs inside `guarded`, so that no exception leaves it.
#include <cstdio>
#include <mutex>

#include "base/cpu_quota.hpp"
#include "base/mapped_file.hpp"
#include "c/options.hpp"
#include "compiled/file.hpp"
#include "simd/checks.hpp"

using namespace piecemill;

struct piecemill_tokenizer {
  explicit piecemill_tokenizer(CompiledTables tables)
      : engine(std::move(tables.encoding), default_threads()),
        decoder(std::move(tables.decoder)),
        presets(std::move(tables.presets)) {}

  Engine engine;
  Decoder decoder;
  Presets presets;
};

namespace {

// Of a fixed size, since the fault may be that there is no memory.
thread_local char last_error[1024] = "";

int fail(int code, const char* subject, const char* cause) noexcept {
  std::snprintf(last_error, sizeof last_error, "%.700s%s%.300s", subject, *subject != 0 ? ": " : "",
                cause);
  return code;
}

template <class Work>
auto guarded(const Work& work, int code = PIECEMILL_BAD_INPUT, const char* subject = "") noexcept
    -> decltype(work()) {
  char cause[128];
  try {
    return work();
  } catch (const std::bad_alloc&) {
    return fail(PIECEMILL_NO_MEMORY, subject, "out of memory");
  } catch (const MalformedText&) {
    return fail(code, subject, "the text is not UTF-8");
  } catch (const MalformedRow& fault) {
    std::snprintf(cause, sizeof cause, "the %s in row %zu is not UTF-8",
                  fault.second ? "pair" : "text", fault.row);
  } catch (const Decoder::Unknown& unknown) {
    std::snprintf(cause, sizeof cause,
                  "the id %lld is not in the vocabulary; skip_unknown_ids leaves such ids out",
                  static_cast<long long>(unknown.id));
  } catch (const std::exception& error) {
    return fail(code, subject, error.what());
  }
  return fail(code, subject, cause);
}

const piecemill_tokenizer& opened(const piecemill_tokenizer* tokenizer) {
  expect(tokenizer != nullptr, "the tokenizer is null");
  return *tokenizer;
}

Source source_of(piecemill_text text, const Presets& presets, const Plan& plan, size_t row,
                 bool second) {
  expect(text.utf8 != nullptr || text.size == 0, "a text is null");
  if (text.size > presets.longest_text) {
    throw std::length_error("a text has " + std::to_string(text.size) +
                            " bytes, and the limit is " + std::to_string(presets.longest_text));
  }
  // The engine checks only what it reads, and it stops early where there is a budget.
  if (text.size > plan.budget && !is_text({text.utf8, text.size})) throw MalformedRow(row, second);
  return {text.size > 0 ? text.utf8 : "", static_cast<u32>(text.size), Source::kUtf8};
}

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

template <class Int>
void write_arrays(const Batch& batch, const Padding& padding, const piecemill_arrays& out) {
  const auto column = [](void* items) { return static_cast<Int*>(items); };
  batch.write_padded<Int>(
      padding, {column(out.input_ids), column(out.token_type_ids), column(out.offsets), nullptr},
      column(out.attention_mask));
}

}  // namespace

int piecemill_open(const char* path, piecemill_tokenizer** out) {
  if (out != nullptr) *out = nullptr;
  if (path == nullptr || out == nullptr)
    return fail(PIECEMILL_BAD_INPUT, "", "an argument is null");
  const auto open = [&] {
    static std::once_flag chosen;
    std::call_once(chosen, choose_kernels, "");
    const std::filesystem::path file(reinterpret_cast<const char8_t*>(path));
    std::optional<CompiledTables> tables = CompiledFile(map_file(file)).tables();
    if (!tables) {
      return fail(PIECEMILL_COMPILE_AGAIN, path,
                  "its tables are those of another release of piecemill; compile it again with "
                  "this one: piecemill compile -m FILE -o FILE");
    }
    *out = new piecemill_tokenizer(std::move(*tables));
    return 0;
  };
  return guarded(open, PIECEMILL_BAD_FILE, path);
}

void piecemill_close(piecemill_tokenizer* tokenizer) { delete tokenizer; }

const char* piecemill_error() { return last_error; }

int64_t piecemill_encode(const piecemill_tokenizer* tokenizer, const char* utf8, size_t size,
                         const piecemill_options* options, int32_t* ids, size_t capacity) {
  return piecemill_encode_row(tokenizer, {utf8, size}, nullptr, options, ids, nullptr, nullptr,
                              capacity);
}

int64_t piecemill_encode_row(const piecemill_tokenizer* tokenizer, piecemill_text text,
                             const piecemill_text* pair, const piecemill_options* options,
                             int32_t* ids, int32_t* type_ids, int32_t* offsets, size_t capacity) {
  return guarded([&] {
    return encode_row(opened(tokenizer), text, pair, options, {ids, type_ids, offsets, nullptr},
                      capacity);
  });
}

int64_t piecemill_encode_batch(const piecemill_tokenizer* tokenizer, const piecemill_text* texts,
                               const piecemill_text* pairs, size_t rows,
                               const piecemill_options* options, const piecemill_arrays* out) {
  return guarded([&] {
    const piecemill_tokenizer& tok = opened(tokenizer);
    expect(texts != nullptr || rows == 0, "texts is null");
    expect(out != nullptr && (out->input_ids != nullptr || out->capacity == 0),
           "input_ids is null");
    expect(out->item_size == sizeof(i32) || out->item_size == sizeof(i64),
           "item_size is not 4 or 8");
    CallOptions call(tok.presets, options);
    const Plan& plan = call.plan(pairs != nullptr);
    const Padding padding = call.padding();
    std::vector<Source> first(rows);
    std::vector<Source> second(pairs != nullptr ? rows : 0);
    for (size_t row = 0; row < rows; ++row) {
      first[row] = source_of(texts[row], tok.presets, plan, row, false);
      if (pairs != nullptr) second[row] = source_of(pairs[row], tok.presets, plan, row, true);
    }
    Batch batch(tok.engine, plan, out->offsets != nullptr);
    batch.run({first, second, rows});
    const size_t width = batch.padded_width(padding);
    if (rows > 0 && width > 0 && width <= out->capacity / rows) {
      if (out->offsets != nullptr) batch.count_offsets_in_bytes();
      (out->item_size == sizeof(i32) ? write_arrays<i32> : write_arrays<i64>)(batch, padding, *out);
    }
    return static_cast<int64_t>(width);
  });
}

int64_t piecemill_decode(const piecemill_tokenizer* tokenizer, const int32_t* ids, size_t count,
                         const piecemill_options* options, char* utf8, size_t capacity) {
  return guarded([&] {
    const piecemill_tokenizer& tok = opened(tokenizer);
    expect(ids != nullptr || count == 0, "ids is null");
    expect(utf8 != nullptr || capacity == 0, "utf8 is null");
    const std::vector<i64> wide(ids, ids + count);
    Buffer<u8> room;
    const std::string_view text =
        tok.decoder.decode(wide, CallOptions(tok.presets, options).decoding(), room);
    if (is_text(text)) return deliver(text, utf8, capacity);
    std::string repaired(text);
    repair_text(repaired);
    return deliver(std::string_view(repaired), utf8, capacity);
  });
}

int piecemill_get(const piecemill_tokenizer* tokenizer, int property, int64_t* value) {
  return guarded([&] {
    const piecemill_tokenizer& tok = opened(tokenizer);
    const Presets& presets = tok.presets;
    const i64 values[] = {static_cast<i64>(tok.decoder.size()),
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
