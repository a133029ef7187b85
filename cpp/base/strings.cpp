#include "base/strings.hpp"

#include <stdexcept>

#include "base/utf8.hpp"

namespace piecemill {

Strings::Strings(std::string_view blob, std::vector<u32> bounds) : bounds_(std::move(bounds)) {
  const auto cuts_character = [&](u32 bound) {
    return bound < blob.size() && utf8::is_continuation(bytes_of(blob)[bound]);
  };
  if (bounds_.empty() || bounds_.size() > kNoId || bounds_.back() != blob.size() ||
      !std::ranges::is_sorted(bounds_) || std::ranges::any_of(bounds_, cuts_character) ||
      !utf8::valid(blob)) {
    throw std::invalid_argument("the vocabulary is not a list of UTF-8 tokens");
  }
  blob_.append(bytes_of(blob), blob.size());
}

}  // namespace piecemill
