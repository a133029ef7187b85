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

// The total number of bytes by which this thread has ever grown Buffers. Its increase during a call
// is an upper bound on the memory that the call leaves allocated in Buffers.
inline thread_local size_t buffer_bytes_added = 0;

// Like std::vector, but it never initialises its items, and it has "slack": kSlack spare bytes
// after the items and kFront before them, which SIMD loops may touch.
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

  // Reserves space for `count` more items and returns a pointer to it. After writing the items,
  // call `set_end` to make them part of the buffer.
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

// How a table is accessed. Most pages of a sparse table are never touched. A dense table is used
// all over, so it benefits from huge pages.
enum class Use : u8 { kSparse, kDense };

// Maps zeroed memory directly from the operating system, so that untouched pages cost nothing.
std::shared_ptr<void> map_zeroed(size_t bytes, Use use);

// Asks the system to use huge pages for the part of a block that is aligned to them.
void advise_huge_pages(void* block, size_t bytes);

// A fixed-size array that is read-only once it is built. Copies share the same items. The items may
// be in the table's own memory, in a container that was moved into it, or in a mapped file.
template <class T>
class Table {
 public:
  Table() = default;
  // Allocates `count` zeroed items.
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

  // A view of `count` items of another type, starting at this table's item `first`.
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
