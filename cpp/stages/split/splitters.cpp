#include "stages/split/splitters.hpp"

namespace piecemill {

void MatchSplitter::split(Text piece, u32 base, Cuts& out, StageScratch& scratch) const {
  finder_->find_all(piece, scratch);
  u32 word_start = 0;
  bool last_matched = false;
  // A part is a match, or the text between two matches. It starts a word unless it joins the
  // previous part.
  const auto take = [&](u32 start, u32 end, bool matched) {
    if (joins(behavior_, std::exchange(last_matched, matched), matched)) return;
    out.push(base + word_start, base + start);
    word_start = behavior_ == Behavior::kRemoved && matched ? end : start;
  };
  u32 done = 0;
  for (const auto [start, end] : scratch.matches) {
    if (done < start) take(done, start, invert_);
    take(start, end, !invert_);
    done = end;
  }
  if (done < piece.size) take(done, piece.size, invert_);
  out.push(base + word_start, base + piece.size);
}

void ClassSplitter::split(Text piece, u32 base, Cuts& out, StageScratch& scratch) const {
  u8* const classes = scratch.bytes.resize(piece.size);
  kernels().classify(piece.data, piece.size, classes_.data(), classes);
  out.extend(piece.size, [&](u32* starts, u32* ends) {
    return kernels().cut_classes(piece.data, classes, piece.size, base, starts, ends);
  });
}

bool ClassSplitter::can_cut(CutPoint& cut_point) const {
  return ((classes_[cut_point[1]] | classes_[cut_point[2]]) &
          (word_class::kDropped | word_class::kAlone)) != 0;
}

void SpaceSplitter::split(Text piece, u32 base, Cuts& out, StageScratch& /*scratch*/) const {
  const size_t first = out.size();
  out.extend(piece.size, [&](u32* starts, u32* ends) {
    return kernels().cut_spaces(piece.data, piece.size, rules_, base, starts, ends);
  });
  if (piece.origins == nullptr || rules_.mode != SpaceRules::kDropLone) return;
  // In this mode the leading space represents a "▁" that `tokenizers` prepends to the word, so it
  // gets the origin of the word's first character.
  for (const u32 start : std::span(out.starts.data() + first, out.starts.end())) {
    piece.origins[start - base] =
        piece.origins[start - base + u32{piece.data[start - base] == ' '}];
  }
}

bool SpaceSplitter::can_cut(CutPoint& cut_point) const {
  if (rules_.mode != SpaceRules::kUnspanned) return cut_point[2] == ' ';
  if (cut_point[2] < 0x80 && rules_.barriers.has(static_cast<u8>(cut_point[2]))) return true;
  u8 bytes[4];
  return cut_point[2] == ' ' && !rules_.before_space.has(utf8::write(cut_point[1], bytes)[-1]);
}

void LengthSplitter::split(Text piece, u32 base, Cuts& out, StageScratch& /*scratch*/) const {
  for (size_t start = 0, end = 0; start < piece.size; start = end) {
    for (size_t taken = 0; taken < length_ && end < piece.size; ++taken) {
      end += utf8::length_from_lead(piece.data[end]);
    }
    out.push(base + start, base + end);
  }
}

void ScriptSplitter::split(Text piece, u32 base, Cuts& out, StageScratch& /*scratch*/) const {
  u8 current = 0;
  size_t word_start = 0;
  for (size_t at = 0; at < piece.size; at += utf8::length_from_lead(piece.data[at])) {
    const u8 script = scripts_[utf8::peek(piece.data + at)];
    if (script == 0 || script == current) continue;
    if (std::exchange(current, script) != 0) out.push(base + word_start, base + at);
    word_start = at;
  }
  if (current != 0) out.push(base + word_start, base + piece.size);
}

}  // namespace piecemill
