#include "stages/decode/decode_stream.hpp"

namespace piecemill {

bool DecodeStream::suits(const Decoder& decoder) {
  const DecodePass& pass = decoder.rules_.passes[0];
  const auto& strips = decoder.strips_;
  return strips && (strips->empty() || (strips->size() == 1 && strips->front().stop == 0)) &&
         pass.last == pass.middle && pass.only == pass.first && !pass.drops_repeats &&
         !decoder.rules_.spoils_byte_runs && decoder.rules_.denormalization.empty();
}

DecodeStream::DecodeStream(const Decoder& decoder, Decoder::Options options,
                           std::span<const i64> prompt)
    : decoder_(&decoder), options_(options) {
  if (decoder.strips_ && !decoder.strips_->empty()) {
    stripped_ = decoder.strips_->front().text;
    strips_left_ = decoder.strips_->front().start;
  }
  for (const i64 id : prompt) decoder.check(id, options);
  size_t consumed = 0;
  while (consumed < prompt.size() && (is_first_ || strips_left_ > 0)) step(prompt[consumed++]);
  // Skip the middle of the prompt, because `held_` depends only on its last few bytes.
  size_t tail = prompt.size();
  for (size_t bytes = 0; tail > consumed && bytes < kMostUnfinished;) {
    const i64 id = prompt[--tail];
    if (!decoder.is_dropped(id, options)) bytes += decoder.ready(id).text.size();
  }
  if (tail > consumed) held_.clear();
  for (const i64 id : prompt.subspan(tail)) step(id);
  prompt_tail_ = holds_byte_tokens_ ? repaired_run(held_, false) : held_;
  repair_text(prompt_tail_);
}

std::string_view DecodeStream::step_slowly(i64 id) {
  if (decoder_->is_dropped(id, options_))
    return holds_byte_tokens_ && decoder_->dropping_ends_run(id) ? flush() : "";
  std::string edited;
  const auto [text, is_byte] = decoder_->piece(id, is_first_, false, edited);
  is_first_ &= decoder_->rules_.first_until_text && text.empty();
  output_.clear();
  if (is_byte != holds_byte_tokens_) release(held_.size());
  holds_byte_tokens_ = is_byte;
  held_ += text;
  release(held_.size() - unfinished(held_));
  return finish_output();
}

std::string_view DecodeStream::flush() {
  output_.clear();
  release(held_.size());
  return finish_output();
}

// Moves the first `size` bytes of `held_` to `output_`.
void DecodeStream::release(size_t size) {
  if (size == 0) return;
  const std::string_view bytes(held_.data(), size);
  if (holds_byte_tokens_ && !utf8::valid(bytes)) {
    output_ += repaired_run(bytes, false);
  } else {
    output_ += bytes;
  }
  held_.erase(0, size);
}

// Returns `output_` without the leading text that the decoder strips or that belongs to the prompt.
std::string_view DecodeStream::finish_output() {
  if (!prompt_tail_.empty()) repair_text(output_);
  std::string_view text = output_;
  for (; strips_left_ > 0 && text.starts_with(stripped_); --strips_left_)
    text.remove_prefix(stripped_.size());
  if (!text.empty()) {
    if (text.starts_with(prompt_tail_)) text.remove_prefix(prompt_tail_.size());
    prompt_tail_.clear();
    strips_left_ = 0;
  }
  is_plain_ = !is_first_ && strips_left_ == 0 && held_.empty() && prompt_tail_.empty();
  return text;
}

}  // namespace piecemill
