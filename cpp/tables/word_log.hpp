// The word cache's table for long words, and for short ones whose line in ShortWords is full. All
// threads read and fill it without a lock.
//
// Records are appended to a log and never change. A hash index has the position of one record for
// each hash, and a newer record takes the place of an older one there. A record is:
//
//   [ size and count | ids | the word, padded to a multiple of 16 bytes ]
//
// Readers work in blocks, and the padding keeps them out of the next record, which another thread
// may be writing.
#pragma once

#include "tables/short_words.hpp"

namespace piecemill {

class WordLog {
 public:
  // The most bytes, and the most ids, that a word may have.
  static constexpr u32 kLongest = 128;

  // One thread's state while it fills this table.
  struct Writer {
    Arena::Block block;
    bool wants_successor = false;
  };

  WordLog() : WordLog(Table<u32>(kNumbers, Use::kDense)) {}

  // A lookup has three steps: `prefetch_index`, `locate` and `read`. Running each step for many
  // words before the next one overlaps their waits for memory.
  PIECEMILL_INLINE void prefetch_index(u64 hash) const { prefetch(&index_entry(hash)); }

  // Returns the record where the word may be. The record at position 0 matches no word.
  PIECEMILL_INLINE const u32* locate(u64 hash) const {
    const u32 entry = index_entry(hash).load(std::memory_order_acquire) ^ tag_of(hash);
    const u32* const record = records_.data() + choose(entry < kNumbers, entry, 0U);
    prefetch(record);
    prefetch(record + 8);
    return record;
  }

  // Returns the word's ids, or null ids if the record is for another word.
  PIECEMILL_INLINE static IdRun read(const u32* record, const u8* text, u32 size) {
    const u32 count = record[0] >> 16;
    const bool same = (record[0] & 0xFFFF) == size &&
                      same_bytes(reinterpret_cast<const u8*>(record + 1 + count), text, size);
    return {same ? record + 1 : nullptr, count};
  }

  PIECEMILL_INLINE void add(const u8* text, u32 size, IdRun run, Writer& writer) {
    const u32 numbers = std::max(run.count + ((size + 15) / 16 * 4), IdRun::kLeastReadable);
    u32* const record = records_.take(writer.block, 1 + numbers);
    writer.wants_successor |= record == nullptr;
    if (record == nullptr) return;
    record[0] = size | (run.count << 16);
    copy_roughly(record + 1, run.ids, run.count);
    copy_roughly(reinterpret_cast<u8*>(record + 1 + run.count), text, size);
    const u64 hash = hash_bytes(text, size);
    const auto position = static_cast<u32>(record - records_.data());
    index_entry(hash).store(tag_of(hash) | position, std::memory_order_release);
  }

  // Returns the table to use once this one is full.
  static std::shared_ptr<WordLog> successor() { return std::make_shared<WordLog>(); }

 private:
  static constexpr u32 kIndexBits = 17;
  static constexpr u32 kIndexSize = 1U << kIndexBits;
  static constexpr u32 kNumbers = 1U << 20;

  // The index and the first records share a huge page.
  explicit WordLog(const Table<u32>& memory)
      : index_(memory.part<std::atomic<u32>>(0, kIndexSize)),
        records_(memory.part<u32>(kIndexSize, kNumbers - kIndexSize)) {}

  std::atomic<u32>& index_entry(u64 hash) const { return index_[hash >> (64 - kIndexBits)]; }
  static u32 tag_of(u64 hash) { return static_cast<u32>(hash >> 8) & ~(kNumbers - 1); }

  // Each entry has part of the hash in its high bits and a record's position in its low bits.
  Table<std::atomic<u32>> index_;
  Arena records_;
};

}  // namespace piecemill
