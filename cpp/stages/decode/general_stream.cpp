#include "stages/decode/general_stream.hpp"

namespace piecemill {
namespace {

using Action = TokenEdit::Action;

bool has(const DecodePass& pass, Action action) {
  return std::ranges::count(pass.middle, action, &TokenEdit::action) > 0;
}

bool all_edits(const DecodePass& pass, const auto& holds) {
  return std::ranges::all_of(pass.middle, holds) && std::ranges::all_of(pass.first, holds) &&
         std::ranges::all_of(pass.last, holds) && std::ranges::all_of(pass.only, holds);
}

bool swaps_marker(const TokenEdit& edit) {
  return edit.text == "\xE2\x96\x81" &&
         ((edit.action == Action::kReplace && edit.other == " ") ||
          (edit.action == Action::kDropPrefix && edit.other.empty()));
}

// Whether decoding one more token can only append text, and never changes the earlier text.
bool only_adds_text(const Decoder::Rules& rules) {
  const DecodePass& first = rules.passes[0];
  if (!rules.denormalization.empty() || rules.spoils_byte_runs) return false;
  if (first.drops_repeats) return rules.passes.size() == 1;
  if (first.last != first.middle) return rules.passes.size() == 1 && first.middle.size() == 1;
  const auto keeps_bytes = [](const TokenEdit& edit) {
    return edit.action == Action::kByte || swaps_marker(edit);
  };
  if (has(first, Action::kByte) && !all_edits(first, keeps_bytes)) return false;
  bool is_fused = first.fuses;
  for (const DecodePass& pass : std::span(rules.passes).subspan(1)) {
    const auto is_harmless = [&](const TokenEdit& edit) {
      if (edit.action == Action::kStrip) return is_fused && edit.text == " ";
      return swaps_marker(edit) && !has(first, Action::kDecodeByteLevel);
    };
    if (pass.drops_repeats || !all_edits(pass, is_harmless)) return false;
    is_fused |= pass.fuses;
  }
  return true;
}

bool is_context_free(const DecodePass& pass) {
  return !pass.drops_repeats && pass.last == pass.middle &&
         all_edits(pass, [](const TokenEdit& edit) { return edit.stop == 0; });
}

bool is_visible(std::string_view text) {
  return text.find_first_not_of(" \t\n\v\f\r") != std::string_view::npos;
}

// How many bytes at the start of `text` repeat `shown`. If `shown` ends in an incomplete character
// that `text` completes, that character does not count as repeated.
size_t repeated(std::string_view text, std::string_view shown) {
  if (text.starts_with(shown)) return shown.size();
  while (shown.ends_with(kReplacementCharacter)) shown.remove_suffix(kReplacementCharacter.size());
  auto size = static_cast<size_t>(std::ranges::mismatch(text, shown).in1 - text.begin());
  while (size < text.size() && utf8::is_continuation(bytes_of(text)[size])) --size;
  return size;
}

}  // namespace

GeneralStream::GeneralStream(const Decoder& decoder, Decoder::Options options,
                             std::span<const i64> prompt)
    : decoder_(&decoder),
      options_(options),
      waits_for_end_(!only_adds_text(decoder.rules_)),
      is_context_free_(std::ranges::all_of(decoder.rules_.passes, is_context_free)) {
  // A byte-level token may end inside a character, which `emit` then holds back.
  options_.keep_bad_bytes =
      !waits_for_end_ && has(decoder.rules_.passes[0], Action::kDecodeByteLevel);
  for (const i64 id : prompt) step(id);
  shown_ = partial_ + added_by(held_);
  repair_text(shown_);
}

std::string_view GeneralStream::step(i64 id) {
  if (decoder_->is_dropped(id, options_) && !(waits_for_end_ && decoder_->dropping_ends_run(id)))
    return "";
  held_.push_back(id);
  const size_t waiting = unsettled();
  return waiting == held_.size() ? "" : emit(release(waiting), false);
}

std::string GeneralStream::decode(std::span<const i64> ids) {
  return std::string(decoder_->decode(ids, options_, room_));
}

std::string GeneralStream::added_by(std::span<const i64> ids) {
  std::vector<i64> all = context_;
  all.insert(all.end(), ids.begin(), ids.end());
  return decode(all).erase(0, context_size_);
}

size_t GeneralStream::unsettled() const {
  if (waits_for_end_) return held_.size();
  std::string middle;
  if (const DecodePass& pass = decoder_->rules_.passes[0]; pass.last != pass.middle) {
    // An end-of-word suffix such as </w> is dropped from the last token, and becomes a space in any
    // other. So wait if the token's text as the last one is not a prefix of its text in the middle.
    std::string last;
    decoder_->edit(held_.back(), false, true, last);
    decoder_->edit(held_.back(), false, false, middle);
    return middle.starts_with(last) ? 0 : held_.size();
  }
  std::string bytes;
  for (const i64 id : std::span(held_).last(std::min(held_.size(), kMostUnfinished)))
    bytes += decoder_->edit(id, false, false, middle).is_byte ? middle[0] : '\0';
  return unfinished(bytes);
}

std::string GeneralStream::release(size_t waiting) {
  const auto end = held_.end() - static_cast<std::ptrdiff_t>(waiting);
  const std::vector<i64> ready(held_.begin(), end);
  held_.erase(held_.begin(), end);
  std::string added = added_by(ready);
  if (!in_middle_) {
    // A decoder may strip ids whose text is whitespace, so those alone cannot be the context.
    if (is_visible(added) && is_visible(decode(ready))) context_.clear();
    context_.insert(context_.end(), ready.begin(), ready.end());
    context_size_ = decode(context_).size();
    // A context that ends in an incomplete character cannot be final, because its bytes would
    // combine with those of unrelated later tokens.
    in_middle_ = !added.empty() && is_context_free_ && waiting == 0;
  }
  return added;
}

std::string_view GeneralStream::emit(const std::string& bytes, bool is_final) {
  partial_ += bytes;
  const size_t whole = partial_.size() - (is_final ? 0 : unfinished(partial_));
  text_.assign(partial_, 0, whole);
  partial_.erase(0, whole);
  repair_text(text_);
  if (!text_.empty()) text_.erase(0, repeated(text_, std::exchange(shown_, {})));
  return text_;
}

}  // namespace piecemill
