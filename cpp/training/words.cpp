#include "training/words.hpp"

#include <string>

namespace piecemill {
namespace {

void append_words(const WordTable& table, Words& words) {
  table.for_each([&](Word word, u64 count) {
    words.texts.push(word);
    words.counts.push_back(count);
  });
}

}  // namespace

bool WordTable::add(Word word, u64 hash, u64 count) {
  const u8* const text = bytes_of(word);
  const auto size = static_cast<u32>(word.size());
  const u64* const mask = kPrefixMasks.words[std::min<size_t>(size, kInline)];
  const u64 head[2] = {load<u64>(text) & mask[0], load<u64>(text + 8) & mask[1]};
  size_t at = first_slot(hash);
  for (; slots_[at].size != 0; at = (at + 1) & (capacity() - 1)) {
    Slot& slot = slots_[at];
    if (((slot.head[0] ^ head[0]) | (slot.head[1] ^ head[1]) | (slot.size ^ size)) != 0) continue;
    if (size > kInline && !same_bytes(&long_words_[slot.offset], text, size)) continue;
    slot.count += count;
    return false;
  }
  slots_[at] = {{head[0], head[1]}, count, size, static_cast<u32>(long_words_.size())};
  if (size > kInline) long_words_.append(text, size);
  if (++size_ * 2 > capacity()) grow();
  return true;
}

void WordTable::grow() {
  const Table<Slot> old = slots_;
  const size_t old_capacity = capacity();
  // A small table is cheap, so it grows 32-fold at once, which saves rehashing.
  const u32 bits = bits_ + (bits_ < 15 ? 5 : 1);
  slots_ = Table<Slot>(size_t{1} << bits, Use::kDense);
  bits_ = bits;
  for (const Slot& slot : std::span(old.data(), old_capacity)) {
    if (slot.size == 0) continue;
    size_t at = first_slot(hash_of(word_in(slot)));
    while (slots_[at].size != 0) at = (at + 1) & (capacity() - 1);
    slots_[at] = slot;
  }
}

void WordTable::clear() {
  std::fill_n(slots_.data(), capacity(), Slot{});
  long_words_.clear();
  size_ = 0;
}

class WordCounter::Tally final : public Consumer {
 public:
  explicit Tally(Worker& worker) : worker_(worker) {}
  void added_token(u32 /*id*/, Text /*matched*/, bool /*in_words*/) override {}

  void words(Text text, const Cuts& cuts, bool one_word, bool /*opens*/) override {
    if (one_word) {
      // With no pre-tokenizer, split before spaces. Otherwise every text would stay in memory.
      size_t start = 0;
      for (size_t at = 1; at <= text.size; ++at) {
        if (at < text.size && (text.data[at] != ' ' || text.data[at - 1] == ' ')) continue;
        const Word word = text.slice(std::exchange(start, at), at).view();
        add(word, WordTable::hash_of(word));
      }
      return;
    }
    // Prefetch the slots of a whole batch before reading any of them.
    constexpr size_t kBatch = 32;
    u64 hashes[kBatch];
    for (size_t first = 0; first < cuts.size(); first += kBatch) {
      const size_t count = std::min(kBatch, cuts.size() - first);
      const auto word = [&](size_t index) {
        const u32 start = cuts.starts[first + index];
        return view_of(text.data + start, cuts.ends[first + index] - start);
      };
      for (size_t index = 0; index < count; ++index) {
        worker_.table.prefetch_slot(hashes[index] = WordTable::hash_of(word(index)));
      }
      for (size_t index = 0; index < count; ++index) add(word(index), hashes[index]);
    }
  }

 private:
  void add(Word word, u64 hash) {
    if (worker_.table.add(word, hash, 1)) worker_.bytes += word.size();
  }

  Worker& worker_;
};

void WordCounter::add(const Pipeline& pipeline, const Parsing& parsing,
                      std::span<const Source> texts) {
  // Texts are cut into segments of about a chunk, and each task takes a few of those.
  constexpr size_t kChunk = 8192;
  constexpr size_t kTask = 32768;
  // Past either of these, a worker flushes its table into the shared ones.
  constexpr size_t kMostOwnWords = 120000;
  constexpr size_t kMostOwnBytes = size_t{8} << 20;
  struct Segment {
    const Source* source;
    size_t begin, end;
  };
  std::vector<Segment> segments;
  std::vector<size_t> starts{0};
  size_t work = 0;
  for (const Source& text : texts) {
    for (size_t at = 0; at < text.size; at = segments.back().end) {
      const size_t end = text.size - at > kChunk ? pipeline.next_cut(text, at + kChunk) : text.size;
      if (work >= kTask) {
        starts.push_back(segments.size());
        work = 0;
      }
      segments.push_back({&text, at, end});
      work += end - at;
    }
  }
  starts.push_back(segments.size());
  const auto task = [&](size_t number, u32 slot) {
    if (!workers_[slot]) workers_[slot] = std::make_unique<Worker>();
    Worker& worker = *workers_[slot];
    Tally tally(worker);
    for (size_t index = starts[number]; index < starts[number + 1]; ++index) {
      const auto [source, begin, end] = segments[index];
      pipeline.walk({*source, begin, end, nullptr}, parsing, tally, worker.scratch);
      if (worker.table.size() <= kMostOwnWords && worker.bytes <= kMostOwnBytes) continue;
      flush_to_shards(worker);
      worker.table.clear();
      worker.bytes = 0;
    }
  };
  run_tasks(starts.size() - 1, threads(), task);
}

// Adds a worker's counts to the shards, taking a lock once per batch of words.
void WordCounter::flush_to_shards(const Worker& worker) {
  constexpr size_t kBatch = 64;
  struct Counted {
    Word word;
    u64 hash, count;
  };
  std::vector<Counted> batch;
  size_t added = 0;
  const auto shard_of = [&](u64 hash) { return &shards_[hash >> (64 - kShardBits)]; };
  const auto flush = [&] {
    if (batch.empty()) return;
    Shard& shard = *shard_of(batch[0].hash);
    const std::scoped_lock lock(shard.mutex);
    for (const Counted& item : batch) shard.table.prefetch_slot(item.hash);
    for (const auto& [word, hash, count] : batch) {
      if (shard.table.add(word, hash, count)) added += word.size();
    }
    batch.clear();
  };
  // The words come nearly in the order of their shards, so most batches are full.
  worker.table.for_each([&](Word word, u64 count) {
    const u64 hash = WordTable::hash_of(word);
    if (batch.size() == kBatch || (!batch.empty() && shard_of(batch[0].hash) != shard_of(hash)))
      flush();
    batch.push_back({word, hash, count});
  });
  flush();
  if (bytes_.fetch_add(added) + added > most_bytes_) {
    throw std::length_error("the text's distinct words pass " + std::to_string(most_bytes_) +
                            " bytes, the limit; train on a sample of it");
  }
}

Words WordCounter::finish() {
  const auto task = [&](size_t slot, u32 /*worker*/) {
    if (workers_[slot]) flush_to_shards(*workers_[slot]);
    workers_[slot].reset();
  };
  run_tasks(workers_.size(), threads(), task);
  Words words;
  for (Shard& shard : shards_) append_words(std::exchange(shard.table, WordTable(kSilver)), words);
  return words;
}

Words cut_words(const Words& words, std::string_view classes, bool byte_level) {
  using namespace piece_class;
  if (classes.size() != utf8::kCodePoints) {
    throw std::invalid_argument("each code point needs a class");
  }
  WordTable parts(kGolden);
  std::string bytes;
  for (size_t index = 0; index < words.size(); ++index) {
    if (index % 4096 == 0) checkpoint();
    const Word word = words.texts[index];
    bytes.clear();
    // A character outside the byte-level alphabet leaves `bytes` empty, so its word stays whole.
    if (byte_level) kByteAlphabet.unspell(word, bytes);
    const std::string_view text = byte_level ? bytes : word;
    // The current part is [start, here) of the word.
    const u8* start = bytes_of(word);
    const u8* here = start;
    const auto cut = [&](const u8* end) {
      const Word part = view_of(start, static_cast<size_t>(end - start));
      if (!part.empty()) parts.add(part, WordTable::hash_of(part), words.counts[index]);
      start = end;
    };
    u8 before = kOpens;
    for (size_t at = 0; at < text.size();) {
      // A byte-level word can begin or end inside a character. Those bytes join anything.
      const u32 length = utf8::valid_length(bytes_of(text) + at, text.size() - at);
      u8 kind = length == 0 ? kAny : static_cast<u8>(classes[utf8::peek(bytes_of(text) + at)]);
      if (kind == kInherits) kind = before > kOpens ? before : kAny;
      // A character may follow a space marker or its own script. A marker always starts a new part.
      const bool free = before == kOpens || before == kAny || kind == kAny;
      if (kind <= kOpens || before <= kAlone || (!free && kind != before)) cut(here);
      for (const size_t end = at + std::max(length, 1U); at < end; ++at) {
        here += byte_level ? utf8::length_from_lead(*here) : 1;
      }
      if (kind == kDropped) start = here;
      before = kind;
    }
    cut(bytes_of(word) + word.size());
  }
  Words result;
  append_words(parts, result);
  return result;
}

}  // namespace piecemill
