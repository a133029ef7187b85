// The word cache's table for words of up to 15 bytes. All threads read and fill it without a lock.
// It compares whole keys, so a hash collision never gives wrong ids.
//
// A word hashes to one 64-byte line with two entries, and is looked up without a branch:
//
//   [ ids 0 | key 0, count 0 | ids 1 | key 1, count 1 ]      16 bytes each
//
// An entry is written once and never changes, so a reader needs no check that it has stayed the
// same. A writer claims an empty entry by setting the key's second half, writes the ids, and then
// sets the key's first half. A reader that sees the first half therefore sees all of the entry.
#pragma once

#include <span>

#include "base/arena.hpp"
#include "base/hash.hpp"

namespace piecemill {

// A word's ids.
struct IdRun {
  // This many numbers at `ids` can always be read, and no other thread is writing them.
  static constexpr u32 kLeastReadable = 8;

  const u32* ids;
  u32 count;
};

class ShortWords {
 public:
  static constexpr u32 kLongest = 15;

  // A short word's bytes, inverted and then padded with zeros. UTF-8 never contains 0xFF, so an
  // inverted byte is never zero and the key needs no length.
  struct Key {
    u64 first, second;

    // `size` is at most 16. Pass 16 for any word that is not short, to get a key that never
    // matches.
    PIECEMILL_INLINE static Key of(const u8* text, size_t size) {
      const u64* const mask = kKeyMasks.words[size];
      return {~load<u64>(text) & mask[0], ~load<u64>(text + 8) & mask[1]};
    }
    PIECEMILL_INLINE size_t home(u32 shift) const { return hash_pair(first, second) >> shift; }
  };

  // A key, with either up to four ids or an IdRun that points to them.
  class alignas(32) Entry {
   public:
    static constexpr u32 kOwnIds = 4;
    static constexpr u32 kMostCounted = 127;

    PIECEMILL_INLINE bool starts_like(Key key) const {
      return first_.load(std::memory_order_relaxed) == key.first;
    }
    PIECEMILL_INLINE bool has(Key key) const {
      const u64 first = first_.load(std::memory_order_acquire);
      return ((first ^ key.first) | ((second() ^ key.second) << 8)) == 0;
    }
    PIECEMILL_INLINE bool is_claimed() const { return second() != 0; }

    // The ids, with their number capped at kMostCounted.
    PIECEMILL_INLINE IdRun rough_run() const {
      const u64 bits = second();
      const u32* const elsewhere = load<const u32*>(held_);
      return {PIECEMILL_UNPREDICTABLE(bits >= kElsewhere) ? elsewhere : held_,
              static_cast<u32>(bits >> kCountShift) & kMostCounted};
    }
    PIECEMILL_INLINE IdRun run() const {
      const IdRun rough = rough_run();
      return rough.count < kMostCounted ? rough : load<IdRun>(held_);
    }

    // For an entry outside any table, which stands for a word that the table lacks.
    PIECEMILL_INLINE void point_to(IdRun run) {
      std::memcpy(held_, &run, sizeof run);
      second_.store(kElsewhere | count_bits(run), std::memory_order_relaxed);
    }

   private:
    friend ShortWords;
    // The last byte of `second_` has the count, and a flag that `held_` is an IdRun.
    static constexpr u32 kCountShift = 56;
    static constexpr u64 kElsewhere = u64{1} << 63;

    PIECEMILL_INLINE static u64 count_bits(IdRun run) {
      return u64{std::min(run.count, kMostCounted)} << kCountShift;
    }
    PIECEMILL_INLINE u64 second() const { return second_.load(std::memory_order_relaxed); }

    u32 held_[kOwnIds]{};
    std::atomic<u64> first_, second_;
  };

  struct alignas(64) Line {
    Entry entries[2];

    // Returns the only entry that may have the key.
    PIECEMILL_INLINE const Entry& candidate(Key key) const {
      return entries[size_t{entries[1].starts_like(key)}];
    }
    // Whether the line that holds `entry` has no room for another word.
    PIECEMILL_INLINE static bool is_full(const Entry* entry) {
      const auto second = reinterpret_cast<std::uintptr_t>(entry) | sizeof(Entry);
      return reinterpret_cast<const Entry*>(second)->is_claimed();  // NOLINT(*-no-int-to-ptr)
    }
  };

  // One thread's state while it fills this table.
  struct Writer {
    Arena::Block block;
    u32 words = 0;
    bool wants_successor = false;
  };

  // The two sizes, as powers of two of lines: 2 MB for a tokenizer that sees few words, and 8 MB.
  static constexpr u32 kSmallBits = 15;
  static constexpr u32 kLargeBits = 17;

  explicit ShortWords(u32 bits)
      : bits_(bits),
        lines_(size_t{1} << bits, Use::kDense),
        long_runs_({size_t{8} << bits, bits > kSmallBits ? Use::kDense : Use::kSparse}) {}

  u32 shift() const { return 64 - bits_; }
  const Line* lines() const { return lines_.data(); }
  void prefetch_line(Key key) const { prefetch(&lines_[key.home(shift())]); }

  // Returns false if there is no room for the word. The words that come first tend to be the most
  // frequent, so those are the ones to keep.
  PIECEMILL_INLINE bool add(Key key, IdRun run, Writer& writer) {
    if (++writer.words % kWordsPerReport == 0) [[unlikely]] {
      writer.wants_successor |= (words_ += kWordsPerReport) > most_words();
    }
    Line& line = lines_[key.home(shift())];
    if (line.candidate(key).has(key)) return true;
    Entry& entry = line.entries[size_t{line.entries[0].is_claimed()}];
    if (entry.is_claimed()) return false;
    u64 second = key.second | Entry::count_bits(run);
    const void* held = run.ids;
    // A run of no ids also takes this path, because the claim must not be zero.
    if (run.count - 1 >= Entry::kOwnIds) {
      u32* const room = long_runs_.take(writer.block, std::max(run.count, IdRun::kLeastReadable));
      writer.wants_successor |= room == nullptr;
      if (room == nullptr) return false;
      copy_roughly(room, std::exchange(run.ids, room), run.count);
      second |= Entry::kElsewhere;
      held = &run;
    }
    if (u64 empty = 0; !entry.second_.compare_exchange_strong(empty, second)) return false;
    std::memcpy(entry.held_, held, sizeof entry.held_);
    entry.first_.store(key.first, std::memory_order_release);
    return true;
  }

  // Returns the table to use once this one is crowded: a larger one with the same words or, at the
  // largest size, an empty one, which can follow a change in the kind of text.
  std::shared_ptr<ShortWords> successor() const;

 private:
  static constexpr u32 kWordsPerReport = 256;

  // The key of a long word has only its second byte. No entry has such a key, not even an empty
  // one.
  struct KeyMasks : PrefixMasks {
    constexpr KeyMasks() {
      words[16][0] = 0xFF00;
      words[16][1] = 0;
    }
  };
  static const KeyMasks kKeyMasks;

  size_t most_words() const { return bits_ < kLargeBits ? lines_.size() : lines_.size() * 3; }

  u32 bits_;
  Table<Line> lines_;
  Arena long_runs_;
  // How many words have been offered to this table.
  alignas(kCacheLines) std::atomic<size_t> words_{0};
};

inline constexpr ShortWords::KeyMasks ShortWords::kKeyMasks;

}  // namespace piecemill
