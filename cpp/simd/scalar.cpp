// The primitives in plain C++, for any CPU.
#include "simd/targets.hpp"

namespace piecemill::scalar {
namespace {

constexpr std::string_view kName = "scalar";

class Block {
 public:
  static Block load(const u8* from) { return piecemill::load<Block>(from); }
  void store(u8* to) const { std::memcpy(to, bytes_, 64); }

  u64 equal(u8 value) const {
    return where([value](u8 byte) { return byte == value; });
  }
  u64 at_least(u8 value) const {
    return where([value](u8 byte) { return byte >= value; });
  }
  u64 high() const { return at_least(0x80); }
  u64 continuations() const { return where(utf8::is_continuation); }
  template <u8 kBit>
  u64 has() const {
    return where([](u8 byte) { return (byte & kBit) != 0; });
  }
  u64 in(const ByteSet& set) const {
    return where([&set](u8 byte) { return set.has(byte); });
  }
  // Bytes from 0x80 up stay as they are.
  Block map_ascii(const u8* table) const {
    Block mapped = *this;
    for (u8& byte : mapped.bytes_) byte = byte < 0x80 ? table[byte] : byte;
    return mapped;
  }

  // `yes` where this block has a continuation byte, and `no` elsewhere.
  Block if_continuation(const Block& yes, Block no) const {
    for (size_t index = 0; index < 64; ++index) {
      no.bytes_[index] =
          choose(utf8::is_continuation(bytes_[index]), yes.bytes_[index], no.bytes_[index]);
    }
    return no;
  }

 private:
  template <class Test>
  PIECEMILL_INLINE u64 where(const Test& test) const {
    u8 answers[64];
    for (size_t index = 0; index < 64; ++index) answers[index] = u8{test(bytes_[index])};
    u64 mask = 0;
    for (size_t group = 0; group < 64; group += 8) {
      // The multiplication gathers each byte's low bit in the top byte.
      mask |= (piecemill::load<u64>(answers + group) * 0x0102040810204080) >> 56 << group;
    }
    return mask;
  }

  u8 bytes_[64];
};

template <class Unit>
bool narrow_ascii(const Unit* text, u8* out) {
  u32 seen = 0;
  for (size_t index = 0; index < 16; ++index) {
    seen |= text[index];
    out[index] = static_cast<u8>(text[index]);
  }
  return seen < 0x80;
}

template <class Unit>
// There is no scalar version, so the caller converts the characters one at a time.
u8* write_basic(const Unit* /*text*/, u8* /*out*/) {
  return nullptr;
}

void count_up(const u8* counts, u32 base, u32* out) {
  for (size_t index = 0; index < 8; ++index) out[index] = base + counts[index];
}

template <u32 kCount>
u32 least(const u32* numbers) {
  return *std::min_element(numbers, numbers + kCount);
}

class Sixteen {
 public:
  static Sixteen load(const i32* from) { return piecemill::load<Sixteen>(from); }
  static Sixteen all(i32 value) {
    return each([value](size_t) { return value; });
  }
  void store(i32* to) const { std::memcpy(to, numbers_, sizeof numbers_); }
  i32 first() const { return numbers_[0]; }
  Sixteen max(const Sixteen& other) const {
    return each([&](size_t at) { return std::max(numbers_[at], other.numbers_[at]); });
  }
  Sixteen min(const Sixteen& other) const {
    return each([&](size_t at) { return std::min(numbers_[at], other.numbers_[at]); });
  }
  Sixteen minus(const Sixteen& other) const {
    return each([&](size_t at) { return numbers_[at] - other.numbers_[at]; });
  }
  // The first number, ANDed with `mask`, in all 16 positions.
  Sixteen spread_first(i32 mask) const { return all(numbers_[0] & mask); }
  // Shifts out the first number, and shifts in the first number of `next` at the end.
  Sixteen moved_on(const Sixteen& next) const {
    return each([&](size_t at) { return at < 15 ? numbers_[at + 1] : next.numbers_[0]; });
  }

 private:
  template <class Make>
  PIECEMILL_INLINE static Sixteen each(const Make& make) {
    Sixteen made;
    for (size_t at = 0; at < 16; ++at) made.numbers_[at] = make(at);
    return made;
  }

  i32 numbers_[16];
};

#include "simd/generic_picking.hpp"
#include "simd/portable_narrow.hpp"

}  // namespace

#include "simd/generic.hpp"

}  // namespace piecemill::scalar
