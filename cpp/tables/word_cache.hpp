// A bounded cache from words to their ids, used by one thread at a time. It compares whole keys, so
// a hash collision never gives wrong ids.
//
// A word of up to 15 bytes hashes to one 64-byte line with two slots, and is looked up without a
// branch:
//
//   [ ids 0 | ids 1 | key 0, count 0 | key 1, count 1 ]      16 bytes each
//
// Longer words, and ids that do not fit in a slot, go in an append-only log, which is cleared when
// it is full.
#pragma once

#include <span>

#include "base/buffer.hpp"
#include "base/hash.hpp"

namespace piecemill {

// A word's ids. They must have slack after them.
struct IdRun {
  const u32* ids;
  u32 count;
};

class WordCache {
 public:
  static constexpr u32 kShortBytes = 15;
  static constexpr u32 kLongestWord = 128;

  // A short word's bytes, inverted and then padded with zeros. UTF-8 never contains 0xFF, so an
  // inverted byte is never zero and the key needs no length.
  struct alignas(16) Key {
    u64 first, second;

    // `size` is at most 16. Pass 16 for any word that is not short, to get a key that never
    // matches.
    PIECEMILL_INLINE static Key of(const u8* text, size_t size) {
      const u64* const mask = kKeyMasks.words[size];
      return {~load<u64>(text) & mask[0], ~load<u64>(text + 8) & mask[1]};
    }
    PIECEMILL_INLINE size_t home(u32 shift) const { return hash_pair(first, second) >> shift; }
    bool empty() const { return first == 0; }
  };

  // The value of one cache entry: either up to four ids, or an IdRun that points to them. A Slot
  // must be inside a Line, because its count is stored in the last byte of the matching key.
  class alignas(16) Slot {
   public:
    static constexpr u32 kOwnIds = 4;
    static constexpr u32 kMostCounted = 127;

    // The number of ids, capped at kMostCounted.
    PIECEMILL_INLINE u32 rough_count() const { return count_byte() & kMostCounted; }
    PIECEMILL_INLINE bool points_elsewhere() const { return count_byte() > kMostCounted; }
    PIECEMILL_INLINE const u32* ids() const {
      const u32* const elsewhere = load<const u32*>(held_);
      return PIECEMILL_UNPREDICTABLE(points_elsewhere()) ? elsewhere : held_;
    }
    PIECEMILL_INLINE u32 count() const {
      return rough_count() < kMostCounted ? rough_count() : load<IdRun>(held_).count;
    }

    PIECEMILL_INLINE void hold(IdRun run) {
      std::memcpy(held_, run.ids, sizeof held_);
      count_byte() = static_cast<u8>(run.count);
    }
    PIECEMILL_INLINE void point_to(IdRun run) {
      std::memcpy(held_, &run, sizeof run);
      count_byte() = static_cast<u8>(std::min(run.count, kMostCounted) + kMostCounted + 1);
    }

   private:
    static constexpr size_t kToCount = 47;
    PIECEMILL_INLINE u8& count_byte() { return reinterpret_cast<u8*>(this)[kToCount]; }
    PIECEMILL_INLINE u8 count_byte() const { return reinterpret_cast<const u8*>(this)[kToCount]; }

    u32 held_[kOwnIds];
  };

  struct alignas(64) Line {
    Slot slots[2];
    Key keys[2];
  };

  // The cache starts small, so that it fits in the CPU's caches, and grows to 2^most_bits lines.
  explicit WordCache(u32 most_bits)
      : shift_(64 - std::min(most_bits, kFirstBits)),
        least_shift_(64 - most_bits),
        lines_(size_t{1} << most_bits, Use::kDense) {}

  u32 shift() const { return shift_; }
  const Line* lines() const { return lines_.data(); }

  PIECEMILL_INLINE void keep(const u8* text, u32 size, IdRun run) {
    if (run.count > kLongestWord) return;
    if (used_ + (2 * kLongestWord) > kLogWords) [[unlikely]] {
      restart_log();
    }
    if (filled_ > last_line() && shift_ > least_shift_) [[unlikely]] {
      grow();
    }
    size <= kShortBytes ? keep_short(Key::of(text, size), run) : keep_long(text, size, run);
  }

  // Whether a word is short enough to cache. Chinese and Japanese have no spaces, so a long word in
  // those scripts is a phrase that is unlikely to recur. They are recognized by a UTF-8 lead byte
  // from 0xE3 to 0xE9 in the middle of the word.
  PIECEMILL_INLINE static bool is_worth_keeping(const u8* text, size_t size) {
    const u8* const middle = text + (size / 2);
    const auto is_unspaced = [](u8 lead) { return u32{lead - 0xE3U < 7}; };
    const u32 unspaced = is_unspaced(middle[-1]) | is_unspaced(middle[0]) | is_unspaced(middle[1]);
    return size <= choose(unspaced != 0, kShortBytes, kLongestWord);
  }

  // A lookup in the log has three steps: `prefetch_index`, `locate` and `read`. Running each step
  // for many words before the next one overlaps their waits for memory.
  PIECEMILL_INLINE void prefetch_index(u64 hash) const { prefetch(&index_entry(hash)); }

  // Returns the position in the log where the word may be. Position 0 never holds a word.
  PIECEMILL_INLINE u32 locate(u64 hash) const {
    const u32 entry = index_entry(hash) ^ tag_of(hash);
    const u32 place = choose(entry < kLogWords, entry, 0U);
    prefetch(&log_[place]);
    prefetch(&log_[place + 8]);
    return place;
  }

  // Returns the word's ids, or null ids if the record at `place` is for another word.
  PIECEMILL_INLINE IdRun read(u32 place, const u8* text, u32 size) const {
    const u32* record = &log_[place];
    const bool same = (record[0] & 0xFFFF) == size &&
                      same_bytes(reinterpret_cast<const u8*>(record + 1), text, size);
    return {same ? record + 1 + ((size + 3) / 4) : nullptr, record[0] >> 16};
  }

 private:
  PIECEMILL_INLINE void keep_short(Key key, IdRun run) {
    // The words seen first tend to be the most frequent, so a new word usually goes in the second
    // slot. It replaces the first only once in kTurnsForFirstSlot insertions.
    Line& line = lines_[key.home(shift_)];
    const size_t way = size_t{!line.keys[0].empty()} & size_t{++turn_ % kTurnsForFirstSlot != 0};
    filled_ += u32{line.keys[way].empty()};
    line.keys[way] = key;
    if (run.count <= Slot::kOwnIds) {
      line.slots[way].hold(run);
      return;
    }
    line.slots[way].point_to({&log_[used_], run.count});
    copy_roughly(&log_[used_], run.ids, run.count);
    used_ += run.count;
  }

  // A record in the log is the word's size and its number of ids, then its text, then its ids.
  PIECEMILL_INLINE void keep_long(const u8* text, u32 size, IdRun run) {
    u32* record = &log_[used_];
    record[0] = size | (run.count << 16);
    copy_roughly(reinterpret_cast<u8*>(record + 1), text, size);
    const u32 header = 1 + ((size + 3) / 4);
    copy_roughly(record + header, run.ids, run.count);
    const u64 hash = hash_bytes(text, size);
    index_entry(hash) = tag_of(hash) | used_;
    used_ += header + run.count;
  }

  size_t last_line() const { return ~u64{0} >> shift_; }

  // Doubles the cache in place. Each line splits into two, starting from the last so that no line
  // is overwritten before it is moved.
  void grow() {
    for (size_t line = (~u64{0} >> shift_--) + 1; line-- > 0;) {
      const Line old = lines_[line];
      lines_[line * 2] = lines_[(line * 2) + 1] = {};
      for (size_t way = 0; way < 2; ++way) {
        if (old.keys[way].empty()) continue;
        Key bare = old.keys[way];
        bare.second &= ~u64{0} >> 8;
        Line& home = lines_[bare.home(shift_)];
        const auto free = size_t{!home.keys[0].empty()};
        home.keys[free] = old.keys[way];
        home.slots[free] = old.slots[way];
      }
    }
  }

  void restart_log() {
    std::fill_n(index_.data(), size_t{1} << kIndexBits, 0);
    for (Line& line : std::span(lines_.data(), last_line() + 1)) {
      for (size_t way = 0; way < 2; ++way) {
        if (line.slots[way].points_elsewhere()) line.keys[way] = {};
      }
    }
    used_ = 1;
  }

  static constexpr u32 kTurnsForFirstSlot = 64;
  static constexpr u32 kFirstBits = 15;
  static constexpr u32 kIndexBits = 16;
  static constexpr u32 kLogWords = 1U << 19;

  struct KeyMasks : PrefixMasks {
    constexpr KeyMasks() {
      words[16][0] = 0;
      words[16][1] = 0xFF;
    }
  };
  static const KeyMasks kKeyMasks;

  u32& index_entry(u64 hash) const { return index_[hash >> (64 - kIndexBits)]; }
  static u32 tag_of(u64 hash) { return static_cast<u32>(hash >> 8) & ~(kLogWords - 1); }

  u32 shift_;
  u32 least_shift_;
  size_t filled_ = 0;
  Table<Line> lines_;
  // The hash index of the log. Each entry has part of the hash in its high bits and a position in
  // the log in its low bits.
  Table<u32> index_{size_t{1} << kIndexBits, Use::kDense};
  Table<u32> log_{kLogWords, Use::kDense};
  u32 used_ = 1;
  u32 turn_ = 0;
};

inline constexpr WordCache::KeyMasks WordCache::kKeyMasks;

}  // namespace piecemill
