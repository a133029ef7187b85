#include "stages/finders.hpp"

namespace piecemill {

LiteralFinder::LiteralFinder(std::string_view text) : literal_(text) {
  if (text.empty()) throw std::invalid_argument("a literal pattern is empty");
  first_.add(literal_.data()[0]);
  text.size() > 1 ? second_.add(literal_.data()[1]) : second_.add_all();
}

size_t LiteralFinder::find(Text text, size_t at) const {
  for (;; ++at) {
    at = kernels().find_pair(text.data, at, text.size, first_, second_);
    if (at == text.size || text.view().substr(at).starts_with(literal_.view())) return at;
  }
}

void LiteralFinder::find_all(Text text, StageScratch& scratch) const {
  scratch.matches.clear();
  for (size_t at = find(text, 0); at < text.size; at = find(text, at + literal_.size())) {
    scratch.matches.push({static_cast<u32>(at), static_cast<u32>(at + literal_.size())});
  }
}

bool LiteralFinder::may_involve(u32 code) const {
  bool found = false;
  utf8::for_each(literal_.view(), [&](u32 character) { found |= character == code; });
  return found;
}

void SpaceRunFinder::find_all(Text text, StageScratch& scratch) const {
  scratch.matches.clear();
  for (u32 end = 0;;) {
    const auto start =
        static_cast<u32>(kernels().find_pair(text.data, end, text.size, space_, space_));
    if (start + 1 >= text.size) return;
    for (end = start + 2; end < text.size && text.data[end] == ' ';) ++end;
    scratch.matches.push({start, end});
  }
}

}  // namespace piecemill
