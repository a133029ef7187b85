#include "tables/short_words.hpp"

namespace piecemill {

std::shared_ptr<ShortWords> ShortWords::successor() const {
  auto next = std::make_shared<ShortWords>(kLargeBits);
  if (bits_ == kLargeBits) return next;
  Writer writer;
  for (const Line& line : lines_) {
    for (const Entry& entry : line.entries) {
      if (const u64 first = entry.first_.load(std::memory_order_acquire); first != 0)
        next->add({first, entry.second() & (~u64{0} >> 8)}, entry.run(), writer);
    }
  }
  return next;
}

}  // namespace piecemill
