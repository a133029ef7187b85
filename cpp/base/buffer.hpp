// Storage for plain data: a growable buffer for scratch work and a fixed table for lookups.
#pragma once

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <new>
#include <type_traits>
#include <utility>
#include <vector>

#include "base/common.hpp"

namespace piecemill {

// How many bytes this thread has ever added to Buffers. Its rise over a call bounds what the call
// has left allocated, whichever buffers those are.
inline thread_local size_t buffer_bytes_added = 0;

// A vector that never initialises its items and has kSlack spare bytes after them, and a few
// before.
template <class T>
class Buffer {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  Buffer() = default;
  Buffer(Buffer&& other) noexcept { swap(other); }
  Buffer& operator=(Buffer&& other) noexcept {
    swap(other);
    return *this;
  }
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer() { std::free(block()); }

  T* data() const { return data_; }
  T* begin() const { return data_; }
  T* end() const { return data_ + size_; }
  size_t size() const { return size_; }
  size_t capacity() const { return capacity_; }
  bool empty() const { return size_ == 0; }
  T& operator[](size_t index) const { return data_[index]; }
  T& back() const { return data_[size_ - 1]; }

  // Makes room for `count` more items and returns where they go. `set_end` then keeps them.
  T* room(size_t count) {
    if (size_ + count >= capacity_) [[unlikely]] {
      grow(size_ + count);
    }
    return end();
  }
  void set_end(const T* end) { size_ = static_cast<size_t>(end - data_); }
  void clear() { size_ = 0; }

  T* resize(size_t count) {
    if (count >= capacity_) [[unlikely]] {
      grow(count);
    }
    size_ = count;
    return data_;
  }
  void push(T item) {
    *room(1) = item;
    ++size_;
  }
  void append(const T* items, size_t count) {
    std::copy_n(items, count, room(count));
    size_ += count;
  }
  void fill(T item, size_t count) {
    std::fill_n(room(count), count, item);
    size_ += count;
  }
  void swap(Buffer& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    std::swap(capacity_, other.capacity_);
  }

 private:
  static constexpr size_t kFront = 16;

  u8* block() const { return data_ != nullptr ? reinterpret_cast<u8*>(data_) - kFront : nullptr; }

  void grow(size_t least) {
    const size_t capacity = std::max(least + 16, capacity_ + (capacity_ / 2));
    void* grown = std::realloc(block(), kFront + (capacity * sizeof(T)) + kSlack);
    if (grown == nullptr) throw std::bad_alloc();
    data_ = reinterpret_cast<T*>(static_cast<u8*>(grown) + kFront);
    buffer_bytes_added += (capacity - std::exchange(capacity_, capacity)) * sizeof(T);
  }

  T* data_ = nullptr;
  size_t size_ = 0;
  size_t capacity_ = 0;
};

// Whether a table is mostly left untouched, or used all over and worth huge pages.
enum class Use : u8 { kSparse, kDense };

// Zeroed memory straight from the system, so that untouched pages cost nothing.
std::shared_ptr<void> map_zeroed(size_t bytes, Use use);

// Asks for huge pages under the part of a large block that can have them.
void advise_huge_pages(void* block, size_t bytes);

// A fixed array, which is written only while it is built. Copies share it. Its items may lie in
// memory of its own, in a container that it has taken over, or in a mapped file.
template <class T>
class Table {
 public:
  Table() = default;
  // It starts as zeros.
  Table(size_t count, Use use)
      : memory_(map_zeroed((count * sizeof(T)) + kSlack, use)), size_(count) {}
  explicit Table(std::vector<T> items) { take_over(std::move(items)); }
  explicit Table(Buffer<T> items) { take_over(std::move(items)); }
  Table(const std::shared_ptr<void>& owner, void* items, size_t count)
      : memory_(owner, items), size_(count) {}

  T* data() const { return static_cast<T*>(memory_.get()); }
  T* begin() const { return data(); }
  T* end() const { return data() + size_; }
  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T& operator[](size_t index) const { return data()[index]; }

  // Some of its memory, as items of another type.
  template <class Item>
  Table<Item> part(size_t first, size_t count) const {
    return {memory_, data() + first, count};
  }

 private:
  template <class Items>
  void take_over(Items items) {
    const auto owner = std::make_shared<Items>(std::move(items));
    *this = {owner, owner->data(), owner->size()};
  }

  std::shared_ptr<void> memory_;
  size_t size_ = 0;
};

// Stores tables and opens them again: see archive.hpp.
class Archive;

}  // namespace piecemill
