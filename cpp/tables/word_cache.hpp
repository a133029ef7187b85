// One thread's bounded memory of words and their ids. Both tables compare whole keys.
//
// Short words sit in pairs of slots that one cache line answers without a branch. Longer words,
// and the ids that a slot has no room for, go in a log that starts afresh when it is full.
#pragma once

#include "base/buffer.hpp"
#include "base/hash.hpp"

namespace piecemill {

// A word's ids, with slack after them.
struct IdRun {
  const u32* ids;
  u32 count;
};

class WordCache {
 public:
  static constexpr u32 kShortBytes = 15;
  static constexpr u32 kShortIds = 4;
  static constexpr u32 kLongestWord = 128;

  // A word's bytes inverted, which in UTF-8 are never zero. In a slot the last is the id count.
  struct ShortKey {
    u64 first, second;

    // A longer word gets a key that no slot has.
    PIECEMILL_INLINE static ShortKey of(const u8* text, u32 size) {
      const u64* mask = kKeyMasks.words[std::min(size, kShortBytes + 1)];
      return {~load<u64>(text) & mask[0], ~load<u64>(text + 8) & mask[1]};
    }
    PIECEMILL_INLINE size_t home(u32 shift) const { return hash_pair(first, second) >> shift; }
    PIECEMILL_INLINE u32 count() const { return reinterpret_cast<const u8*>(this)[kShortBytes]; }
  };

  struct Slot {
    // With more than kShortIds, the first is their place in the log.
    u32 ids[kShortIds];
    ShortKey key;
  };
  struct alignas(64) Line {
    Slot slots[2];
  };

  // It starts small, which keeps it in the CPU's caches, and grows to 2 ** most_bits lines.
  explicit WordCache(u32 most_bits)
      : shift_(64 - std::min(most_bits, kFirstBits)),
        least_shift_(64 - most_bits),
        lines_(size_t{1} << most_bits, Use::kDense) {}

  u32 shift() const { return shift_; }
  const Line* lines() const { return lines_.data(); }
  const u32* log() const { return log_.data(); }

  PIECEMILL_INLINE void keep(const u8* text, u32 size, IdRun run) {
    if (run.count > kLongestWord) return;
    if (used_ + (2 * kLongestWord) > kLogWords) [[unlikely]] {
      restart_log();
    }
    if (filled_ > last_line() && shift_ > least_shift_) [[unlikely]] {
      grow();
    }
    size <= kShortBytes ? keep_short(ShortKey::of(text, size), run) : keep_long(text, size, run);
  }

  // Where Chinese or Japanese is not cut by spaces, a long word is a phrase that will not come
  // again.
  PIECEMILL_INLINE static bool is_worth_keeping(const u8* text, size_t size) {
    const u8* const middle = text + (size / 2);
    const auto is_unspaced = [](u8 lead) { return u32{lead - 0xE3U < 7}; };
    const u32 unspaced = is_unspaced(middle[-1]) | is_unspaced(middle[0]) | is_unspaced(middle[1]);
    return size <= choose(unspaced != 0, kShortBytes, kLongestWord);
  }

  // A lookup in the log is three steps, so that a batch of them can wait for memory together.
  PIECEMILL_INLINE void prefetch_index(u64 hash) const { prefetch(&index_entry(hash)); }

  // Where the word may be. Place 0 holds no word.
  PIECEMILL_INLINE u32 locate(u64 hash) const {
    const u32 entry = index_entry(hash) ^ tag_of(hash);
    const u32 place = choose(entry < kLogWords, entry, 0U);
    prefetch(&log_[place]);
    prefetch(&log_[place + 8]);
    return place;
  }

  // Null ids if it is not there.
  PIECEMILL_INLINE IdRun read(u32 place, const u8* text, u32 size) const {
    const u32* record = &log_[place];
    const bool same = (record[0] & 0xFFFF) == size &&
                      same_bytes(reinterpret_cast<const u8*>(record + 1), text, size);
    return {same ? record + 1 + ((size + 3) / 4) : nullptr, record[0] >> 16};
  }

 private:
  PIECEMILL_INLINE void keep_short(ShortKey key, IdRun run) {
    // Words that came early are the common ones, so the first slot is seldom given up.
    Slot* const slots = lines_[key.home(shift_)].slots;
    Slot& slot = slots[size_t{slots[0].key.first != 0} & size_t{++turn_ % 64 != 0}];
    filled_ += u32{slot.key.first == 0};
    std::memcpy(slot.ids, run.ids, sizeof slot.ids);
    slot.key = {key.first, key.second | (u64{run.count} << 56)};
    if (run.count <= kShortIds) return;
    slot.ids[0] = used_;
    copy_roughly(&log_[used_], run.ids, run.count);
    used_ += run.count;
  }

  // A record is the size and the count, the text, then the ids.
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

  // Each line becomes two, the last first so that none is overwritten.
  void grow() {
    for (size_t line = (~u64{0} >> shift_--) + 1; line-- > 0;) {
      const Line old = lines_[line];
      lines_[line * 2] = lines_[(line * 2) + 1] = {};
      for (const Slot& slot : old.slots) {
        if (slot.key.first == 0) continue;
        Slot* const slots =
            lines_[ShortKey{slot.key.first, slot.key.second << 8 >> 8}.home(shift_)].slots;
        slots[size_t{slots[0].key.first != 0}] = slot;
      }
    }
  }

  void restart_log() {
    std::fill_n(index_.data(), size_t{1} << kIndexBits, 0);
    for (size_t line = 0; line <= last_line(); ++line) {
      for (Slot& slot : lines_[line].slots) {
        if (slot.key.count() > kShortIds) slot.key = {};
      }
    }
    used_ = 1;
  }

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
  // Some bits of the hash above a place in the log.
  Table<u32> index_{size_t{1} << kIndexBits, Use::kDense};
  Table<u32> log_{kLogWords, Use::kDense};
  u32 used_ = 1;
  u32 turn_ = 0;
};

inline constexpr WordCache::KeyMasks WordCache::kKeyMasks;

}  // namespace piecemill
