// Lists of strings packed into one block of bytes, and a hash index from text to list position.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "base/buffer.hpp"
#include "base/hash.hpp"

namespace piecemill {

// A list of strings that can grow. String i is the bytes from bounds[i] to bounds[i + 1].
class Strings {
 public:
  Strings() { blob_.room(0); }
  Strings(std::string_view blob, std::vector<u32> bounds) : bounds_(std::move(bounds)) {
    blob_.append(bytes_of(blob), blob.size());
  }

  size_t size() const { return bounds_.size() - 1; }
  std::string_view all() const { return view_of(blob_.data(), blob_.size()); }
  const std::vector<u32>& bounds() const { return bounds_; }
  std::string_view operator[](size_t index) const {
    return view_of(blob_.data() + bounds_[index], bounds_[index + 1] - bounds_[index]);
  }
  void push(std::string_view text) {
    blob_.append(bytes_of(text), text.size());
    bounds_.push_back(static_cast<u32>(blob_.size()));
  }

 private:
  friend class StringTable;
  Buffer<u8> blob_;
  std::vector<u32> bounds_{0};
};

// The read-only form of Strings, which can be stored in a compiled file.
class StringTable {
 public:
  StringTable() = default;
  explicit StringTable(Strings strings)
      : blob_(std::move(strings.blob_)), bounds_(std::move(strings.bounds_)) {}

  size_t size() const { return bounds_.size() - 1; }
  std::string_view all() const { return view_of(blob_.data(), blob_.size()); }
  std::span<const u32> bounds() const { return bounds_; }
  std::string_view operator[](size_t index) const {
    return view_of(blob_.data() + bounds_[index], bounds_[index + 1] - bounds_[index]);
  }
  void transfer(Archive& archive);

 private:
  Table<u8> blob_;
  Table<u32> bounds_;
};

// A hash index over some or all of a list of strings. It stores only positions, so each call is
// given the list. Text to look up must have slack after it.
class StringIndex {
 public:
  StringIndex() = default;
  explicit StringIndex(size_t count)
      : shift_(64 - static_cast<u32>(std::bit_width((count * 2) + 8))),
        slots_(size_t{1} << (64 - shift_), Use::kDense) {}

  bool is_made() const { return !slots_.empty(); }
  void transfer(Archive& archive, size_t strings);

  // Adds `strings[index]`. If an equal string was there, replaces it and returns its index.
  // Otherwise returns kNoId.
  u32 insert(const auto& strings, u32 index) {
    const u64 hash = hash_of(strings[index]);
    u32& slot = slot_for(strings, strings[index], hash);
    return index_in(std::exchange(slot, tag_of(hash) | (index + 1)));
  }

  // Returns the index of `text`, or kNoId if it is absent.
  u32 find(const auto& strings, std::string_view text) const {
    return index_in(slot_for(strings, text, hash_of(text)));
  }

 private:
  static u64 hash_of(std::string_view text) { return hash_bytes(bytes_of(text), text.size()); }
  static u32 tag_of(u64 hash) { return static_cast<u32>(hash) & ~kNoId; }
  static u32 index_in(u32 slot) { return (slot - 1) & kNoId; }

  u32& slot_for(const auto& strings, std::string_view text, u64 hash) const {
    const size_t mask = ~u64{0} >> shift_;
    for (size_t at = hash >> shift_;; at = (at + 1) & mask) {
      u32& slot = slots_[at];
      if (slot == 0) return slot;
      if ((slot & ~kNoId) != tag_of(hash)) continue;
      const std::string_view held = strings[index_in(slot)];
      if (held.size() == text.size() && same_bytes(bytes_of(held), bytes_of(text), text.size())) {
        return slot;
      }
    }
  }

  u32 shift_ = 0;
  // Each slot has part of the hash in its high bits and the string's index plus one in its low
  // bits. Zero is an empty slot.
  Table<u32> slots_;
};

}  // namespace piecemill
