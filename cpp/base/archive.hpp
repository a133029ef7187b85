// Serializes a tokenizer's tables for a compiled file, and opens them again without copying: the
// opened tables point straight into the file's bytes.
//
// A class lists its fields once, in a `transfer` method that is used both for storing and for
// opening. The file is untrusted, so `transfer` must then check everything that the class's code
// relies on to stay in bounds and to terminate. It need not check that the ids come out right,
// because a file with a wrong vocabulary would give wrong ids too.
//
//   void LengthSplitter::transfer(Archive& archive) {
//     archive(length_);
//     Archive::require(length_ > 0, "a split by length");  // Or splitting would never end.
//   }
//
// The `transfer` methods of base/ are in archive.cpp, and most others are in their folder's
// stored.cpp. Any change to a `transfer`, or to what a field means, needs a new `kLayout` (the file
// format's version) in compiled/file.hpp.
#pragma once

#include <array>
#include <concepts>
#include <optional>
#include <stdexcept>
#include <string>
#include <typeinfo>

#include "base/buffer.hpp"

namespace piecemill {

class Archive {
 public:
  // Every table starts at a multiple of this many bytes.
  static constexpr size_t kAlignment = 64;

  // An archive for storing, which appends to `out`.
  explicit Archive(Buffer<u8>& out) : out_(&out) {}
  // An archive for opening. The bytes must be aligned, and kSlack bytes after them must be
  // readable.
  explicit Archive(Table<u8> bytes) : in_(std::move(bytes)) {}

  bool opening() const { return out_ == nullptr; }

  void operator()(auto&... fields) { (field(fields), ...); }

  // Throws unless the condition holds. Checks also run while storing, so no file is written that
  // could not be opened.
  static void require(bool holds, const char* what) {
    if (!holds) throw std::invalid_argument(std::string("the tables are inconsistent, in ") + what);
  }
  static void require_all(const auto& items, const auto& holds, const char* what) {
    // A 32-bit accumulator and no early exit let the compiler vectorize this loop.
    u32 all = 1;
    for (const auto& item : items) all &= static_cast<u32>(holds(item));
    require(all != 0, what);
  }

  // Transfers a list by calling visit(item) for each item. When opening, items are created one at a
  // time, so a false count cannot cause a huge allocation.
  template <class Items>
  void each(Items& items, const auto& visit) {
    size_t count = items.size();
    field(count);
    require(!opening() || count <= (in_.size() - at_) / sizeof(u64), "a list");
    for (size_t index = 0; index < count; ++index) {
      if (opening()) items.emplace_back();
      visit(items[index]);
    }
  }

  // Transfers a fixed-size table with run-length encoding, which suits tables that are mostly zeros
  // or long runs of one value. Every nonzero value must pass `valid`.
  template <class T>
  void sparse(Table<T>& table, size_t size, const auto& valid, const char* what) {
    struct Run {
      u32 first, end, value;
    };
    std::vector<Run> found;
    for (u32 at = 0; !opening() && at < table.size(); ++at) {
      if (table[at] == 0) continue;
      if (at == 0 || table[at] != table[at - 1]) found.push_back({at, at, table[at]});
      ++found.back().end;
    }
    Table<Run> runs(std::move(found));
    field(runs);
    if (opening() && table.empty()) table = Table<T>(size, Use::kSparse);
    count_memory(kCostOfMapping);
    u32 done = 0;
    for (const auto [first, end, value] : runs) {
      require(done <= first && first < end && end <= size && valid(static_cast<T>(value)), what);
      count_memory(((end - first) * sizeof(T)) +
                   std::min<size_t>((first - done) * sizeof(T), kPage));
      if (opening()) std::fill(&table[first], &table[end], static_cast<T>(value));
      done = end;
    }
  }

  // Transfers a polymorphic object whose class is one of `Kinds`, or null. The class is stored as
  // its position in `Kinds`, so their order is part of the file format.
  template <class... Kinds, class Base>
  void one_of(std::shared_ptr<const Base>& object) {
    const Base* const held = object.get();
    const bool matches[] = {held == nullptr,
                            (held != nullptr && typeid(*held) == typeid(Kinds))...};
    auto number = static_cast<size_t>(std::ranges::find(matches, true) - matches);
    field(number);
    require(number <= sizeof...(Kinds), "the kind of a stage");
    size_t place = 0;
    const auto if_chosen = [&]<class Kind>() {
      if (++place != number) return;
      if (opening()) object = std::make_shared<Kind>();
      const_cast<Kind&>(static_cast<const Kind&>(*object)).transfer(*this);
    };
    (if_chosen.template operator()<Kinds>(), ...);
  }

 private:
  // A sanitizer cannot detect a read that runs from one table of a file into the next, so sanitized
  // builds copy each table into an allocation of its own.
#ifdef PIECEMILL_SANITIZED
  static constexpr bool kIsolatesTables = true;
#else
  static constexpr bool kIsolatesTables = false;
#endif
  static constexpr size_t kPage = 4096;
  static constexpr size_t kCostOfMapping = 16 * kPage;

  // Writes the bytes when storing, or reads them when opening, and then pads to a multiple of 8.
  void copy(void* bytes, size_t size);
  // Skips `count` items of the input, and returns the offset of the first.
  size_t take(size_t count, size_t item_size);
  void align(size_t alignment);
  // Counts the memory that `sparse` fills, and throws past a limit. Without the limit, a small file
  // could use up all memory, as a few bytes of runs can expand to megabytes.
  void count_memory(size_t bytes);

  template <class T>
  void field(T& value) {
    if constexpr (requires { value.transfer(*this); }) {
      value.transfer(*this);
    } else if constexpr (requires { transfer(*this, value); }) {
      transfer(*this, value);
    } else if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
      auto wide = static_cast<i64>(value);
      copy(&wide, sizeof wide);
      require(static_cast<i64>(static_cast<T>(wide)) == wide, "a number");
      if (opening()) value = static_cast<T>(wide);
    } else {
      // Padding bytes are undefined, so the same model would not always give the same file.
      static_assert(std::is_same_v<T, double> || std::has_unique_object_representations_v<T>);
      copy(&value, sizeof value);
    }
  }

  // The string is checked to be valid UTF-8.
  void field(std::string& text);

  template <class T>
  void field(std::vector<T>& items) {
    each(items, [this](T& item) { field(item); });
  }

  template <class T>
  void field(Table<T>& table) {
    size_t count = table.size();
    field(count);
    align(kAlignment);
    if (opening()) {
      table = in_.part<T>(take(count, sizeof(T)), count);
      align(sizeof(u64));
      if (kIsolatesTables) {
        std::vector<T> items(count + (sizeof(T) == 1 ? kSlack : 0));
        std::ranges::copy(table, items.begin());
        table = Table(std::move(items)).template part<T>(0, count);
      }
    } else {
      copy(table.data(), count * sizeof(T));
    }
  }

  Buffer<u8>* out_ = nullptr;
  Table<u8> in_;
  size_t at_ = 0;
  size_t memory_used_ = 0;
};

}  // namespace piecemill
