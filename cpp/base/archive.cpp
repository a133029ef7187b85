// The Archive class, and the `transfer` methods of the classes in base/.
#include "base/archive.hpp"

#include <span>

#include "base/char_table.hpp"
#include "base/strings.hpp"
#include "base/trie.hpp"

namespace piecemill {

size_t Archive::take(size_t count, size_t item_size) {
  require(count <= (in_.size() - at_) / item_size, "a size that reaches past their end");
  return std::exchange(at_, at_ + (count * item_size));
}

void Archive::align(size_t alignment) {
  if (opening()) {
    take((0 - at_) % alignment, 1);
  } else {
    out_->fill(0, (0 - out_->size()) % alignment);
  }
}

void Archive::copy(void* bytes, size_t size) {
  if (opening()) {
    std::copy_n(&in_[take(size, 1)], size, static_cast<u8*>(bytes));
  } else {
    out_->append(static_cast<const u8*>(bytes), size);
  }
  align(sizeof(u64));
}

void Archive::count_memory(size_t bytes) {
  constexpr size_t kMostBytes = size_t{1} << 30;
  require((memory_used_ += bytes) <= kMostBytes, "character tables of more than 1 GB");
}

void Archive::field(std::string& text) {
  size_t size = text.size();
  field(size);
  if (opening()) {
    text = view_of(&in_[take(size, 1)], size);
    align(sizeof(u64));
  } else {
    copy(text.data(), size);
  }
  require(utf8::valid(text), "a text");
}

void CharTable::transfer(Archive& archive, const std::function<bool(u8)>& valid) {
  const auto allowed = [&](u8 value) { return !valid || valid(value); };
  archive.sparse(values_, utf8::kCodePoints, allowed, "a table of characters");
}

void StringTable::transfer(Archive& archive) {
  archive(blob_, bounds_);
  Archive::require(!bounds_.empty() && bounds_.size() <= kNoId && bounds_[size()] == blob_.size(),
                   "a list of tokens");
  // Each bound is compared with the next. Clang before 16 cannot compile libstdc++'s views::iota.
  Archive::require_all(
      std::span(bounds_.data(), size()), [](const auto& bound) { return bound <= (&bound)[1]; },
      "a list of tokens");
}

void StringIndex::transfer(Archive& archive, size_t strings) {
  // A lookup probes until it reaches an empty slot, so a long run of full slots would make it slow
  // or endless. No index that we build has a run this long.
  constexpr size_t kLongestSearch = 16384;
  archive(shift_, slots_);
  if (slots_.empty()) return;
  bool valid = shift_ - 32 < 32 && slots_.size() == size_t{1} << (64 - shift_);
  size_t full = 0;
  for (const u32 slot : slots_) {
    full = slot == 0 ? 0 : full + 1;
    valid &=
        (slot == 0 || index_in(slot) < strings) && full < std::min(kLongestSearch, slots_.size());
  }
  Archive::require(valid, "an index of tokens");
}

void Trie::transfer(Archive& archive, u32 alphabet, size_t ids) {
  archive(nodes_, root_);
  const auto valid = [&](Node node) {
    return node.is_valid(static_cast<u32>(nodes_.size() - alphabet), static_cast<u32>(ids));
  };
  Archive::require(size_t{root_} + alphabet <= nodes_.size(), "a trie");
  Archive::require_all(nodes_, valid, "a trie");
}

void Alphabet::transfer(Archive& archive) {
  archive(size_);
  Archive::require(size_ - 1 < Trie::kLabelMask, "an alphabet");
  archive.sparse(
      labels_, utf8::kCodePoints, [&](u32 label) { return label < size_; }, "an alphabet");
}

}  // namespace piecemill
