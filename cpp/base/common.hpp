// Integer names and the few compiler hints that the hot loops need.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>

#if defined(_MSC_VER) && !defined(__clang__)
#include <intrin.h>
#define PIECEMILL_MSVC
#define PIECEMILL_INLINE __forceinline
// MSVC has no way to ask for a conditional move, and decides for itself.
#define PIECEMILL_UNPREDICTABLE(condition) (condition)
#else
#define PIECEMILL_INLINE inline __attribute__((always_inline))
// Asks for a conditional move rather than a branch.
#define PIECEMILL_UNPREDICTABLE(condition) \
  (__builtin_expect_with_probability(long{condition}, 1, 0.5) != 0)
#endif

namespace piecemill {

static_assert(std::endian::native == std::endian::little);

using u8 = std::uint8_t;
using u16 = std::uint16_t;
using u32 = std::uint32_t;
using u64 = std::uint64_t;
using i32 = std::int32_t;
using i64 = std::int64_t;
using std::size_t;

// Token ids fit in 21 bits, which lets tables pack them together with other fields.
inline constexpr u32 kIdBits = 21;
inline constexpr u32 kNoId = (1U << kIdBits) - 1;

// Every Buffer can be read and written this many bytes past its end. Loops can therefore work in
// whole SIMD blocks, with no special case for the last one. Comments call these bytes "the slack".
inline constexpr size_t kSlack = 256;

// Data that threads write is aligned to two cache lines to avoid false sharing, as some CPUs fetch
// lines in pairs.
inline constexpr size_t kCacheLines = 128;

template <class T>
PIECEMILL_INLINE T load(const void* from) {
  T value;
  std::memcpy(static_cast<void*>(&value), from, sizeof value);
  return value;
}

// There is deliberately no fallback that does nothing: a compiler with no prefetch should fail
// rather than build a slow core.
PIECEMILL_INLINE void prefetch(const void* address) {
#ifndef PIECEMILL_MSVC
  __builtin_prefetch(address);
#elif defined(_M_X64)
  _mm_prefetch(static_cast<const char*>(address), _MM_HINT_T0);
#else
  __prefetch(address);
#endif
}

// A branchless `condition ? yes : no`, for conditions that the CPU cannot predict.
template <class T>
PIECEMILL_INLINE T choose(bool condition, T yes, T no) {
  return no ^ ((yes ^ no) & (T{0} - condition));
}

// Copies `count` items but always at least 32 bytes, so it may read and write into the slack.
template <class T>
PIECEMILL_INLINE void copy_roughly(T* to, const T* from, size_t count) {
  constexpr size_t kStep = 32 / sizeof(T);
  std::memcpy(to, from, 32);
  if (count > kStep) std::memcpy(to + kStep, from + kStep, (count - kStep) * sizeof(T));
}

inline const u8* bytes_of(std::string_view text) {
  return reinterpret_cast<const u8*>(text.data());
}

inline std::string_view view_of(const u8* data, size_t size) {
  return {reinterpret_cast<const char*>(data), size};
}

}  // namespace piecemill
