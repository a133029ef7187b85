// Counts the distinct words of a corpus. These counts are the only input of both trainers.
#pragma once

#include <mutex>

#include "base/char_table.hpp"
#include "engine/engine.hpp"

namespace piecemill {

// The order of the words varies between runs, so no trainer's result may depend on it.
struct Words {
  Strings texts;
  std::vector<u64> counts;
  size_t size() const { return counts.size(); }
};

// A hash table from word to count, with open addressing. Words of up to 16 bytes are stored inline.
class WordTable {
 public:
  // If one table is copied into another, they need different odd salts. Otherwise the words would
  // arrive in the order of their slots and form long probe sequences.
  explicit WordTable(u64 salt = 1) : salt_(salt) {}

  static u64 hash_of(Word word) { return hash_bytes(bytes_of(word), word.size()); }
  size_t size() const { return size_; }
  void prefetch_slot(u64 hash) const { prefetch(&slots_[first_slot(hash)]); }
  // Returns whether the word is new.
  bool add(Word word, u64 hash, u64 count);
  void clear();

  // Calls visit(word, count), in the order of the salted hashes, apart from collisions.
  template <class Visit>
  void for_each(const Visit& visit) const {
    for (size_t at = 0; at < capacity(); ++at) {
      if (slots_[at].size != 0) visit(word_in(slots_[at]), slots_[at].count);
    }
  }

 private:
  static constexpr size_t kInline = 16;
  struct Slot {
    u64 head[2];
    u64 count;
    u32 size;
    // Where a longer word is in `long_words_`.
    u32 offset;
  };

  size_t capacity() const { return size_t{1} << bits_; }
  size_t first_slot(u64 hash) const { return hash * salt_ >> (64 - bits_); }
  Word word_in(const Slot& slot) const {
    const u8* const head = reinterpret_cast<const u8*>(slot.head);
    return view_of(slot.size <= kInline ? head : &long_words_[slot.offset], slot.size);
  }
  void grow();

  u64 salt_;
  u32 bits_ = 10;
  size_t size_ = 0;
  Table<Slot> slots_{capacity(), Use::kSparse};
  Buffer<u8> long_words_;
};

// Each thread counts in a small table of its own, and flushes it into shared, sharded tables when
// it is full. So memory grows with the distinct words, but not with the number of threads.
class WordCounter {
 public:
  // Counting throws if the distinct words exceed `most_bytes` in total.
  WordCounter(u32 threads, size_t most_bytes) : workers_(threads), most_bytes_(most_bytes) {}

  void add(const Pipeline& pipeline, const Parsing& parsing, std::span<const Source> texts);
  // Returns the words. The counter must not be used afterwards.
  Words finish();

 private:
  class Tally;
  struct Worker {
    WordTable table;
    size_t bytes = 0;
    PipelineScratch scratch;
  };
  struct Shard {
    std::mutex mutex;
    WordTable table{kSilver};
  };
  static constexpr u32 kShardBits = 4;

  u32 threads() const { return static_cast<u32>(workers_.size()); }
  void flush_to_shards(const Worker& worker);

  std::vector<std::unique_ptr<Worker>> workers_;
  std::array<Shard, 1U << kShardBits> shards_;
  std::atomic<size_t> bytes_{0};
  size_t most_bytes_;
};

// These match Python's `PieceClass`, which documents them. Each higher value is a script.
namespace piece_class {
inline constexpr u8 kDropped = 0, kAlone = 1, kOpens = 2, kAny = 3, kInherits = 4;
}

// Splits the words at places that no token may span, and counts the parts. `classes` has a byte for
// each code point. With `byte_level`, the words are written in the byte-level alphabet, and the
// classes apply to the decoded text.
Words cut_words(const Words& words, std::string_view classes, bool byte_level);

}  // namespace piecemill
