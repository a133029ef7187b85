#include "stages/normalize/rewrites.hpp"

namespace piecemill {

Text Replace::apply(Text text, Place place, TextBuffer& out, StageScratch& scratch) const {
  if (text.size == 0) return text;
  finder_->find_all(text, scratch);
  if (scratch.matches.empty()) return text;
  size_t done = 0;
  for (const auto [start, end] : scratch.matches) {
    out.append(text.slice(done, start));
    u32 from = 0;
    if (text.origins != nullptr)
      from = end > 0 ? text.origins[end - 1] : place.origin | origin::kEmpty;
    out.append(content_.data(), content_.size(), from);
    done = end;
  }
  out.append(text.slice(done, text.size));
  return out.text();
}

bool Replace::can_cut(CutPoint& cut_point) const {
  if (finder_->may_involve(cut_point[1])) return false;
  // A match may start right after the cut if its replacement starts with the same character.
  const bool stays = content_.size() > 0 && utf8::peek(content_.data()) == cut_point[2];
  return stays || !finder_->may_involve(cut_point[2]);
}

Text SqueezeSpaces::apply(Text text, Place place, TextBuffer& out, StageScratch& scratch) const {
  if (text.origins != nullptr) return Replace::apply(text, place, out, scratch);
  out.bytes.set_end(kernels().squeeze_spaces(text.data, text.size, out.bytes.room(text.size)));
  return out.text();
}

Text Trim::apply(Text text, Place place, TextBuffer& /*out*/, StageScratch& /*scratch*/) const {
  size_t start = 0;
  size_t end = text.size;
  while (place.opens && start < end && (sides_[utf8::peek(text.data + start)] & kLeft) != 0) {
    start += utf8::length_from_lead(text.data[start]);
  }
  while (start < end) {
    const size_t last = utf8::previous(text.data, end);
    if ((sides_[utf8::peek(text.data + last)] & kRight) == 0) break;
    end = last;
  }
  return text.slice(start, end);
}

bool Affix::is_wanted(Text text, Place place) const {
  if (!place.opens) return false;
  if (when_ == When::kAlways) return true;
  if (when_ == When::kNonblank) return text.view().find_first_not_of(' ') != std::string_view::npos;
  if (text.size == 0 || when_ == When::kNonempty) return text.size > 0;
  if (when_ != When::kFirst && text.view().starts_with(content_.view())) return false;
  return when_ == When::kAbsent ||
         (text.origins != nullptr ? origin::is_first(text.origins[0]) : place.first);
}

Text Affix::apply(Text text, Place place, TextBuffer& out, StageScratch& /*scratch*/) const {
  if (!is_wanted(text, place)) return text;
  u32 from = place.origin | origin::kEmpty;
  if (text.origins != nullptr && text.size > 0) from = text.origins[in_front_ ? 0 : text.size - 1];
  if (in_front_) out.append(content_.data(), content_.size(), from);
  out.append(text);
  if (!in_front_) out.append(content_.data(), content_.size(), from);
  return out.text();
}

Text SpellBytes::apply(Text text, Place /*place*/, TextBuffer& out,
                       StageScratch& /*scratch*/) const {
  if (text.size == 0) return text;
  for (size_t at = 0; at < text.size; ++at) {
    out.append_character(kByteAlphabet.character(text.data[at]),
                         text.origins != nullptr ? text.origins[at] : 0);
  }
  return out.text();
}

}  // namespace piecemill
