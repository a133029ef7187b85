#include "stages/normalize/char_map.hpp"

#include "base/archive.hpp"
#include "base/interrupt.hpp"

namespace piecemill {

using namespace context;

template <class Before>
const Buffer<Character>& CharMap::run_steps(StageScratch& scratch, const Before& before) const {
  auto& [text, next] = scratch.characters;
  for (const auto& step : steps_) {
    before(*step, text);
    next.clear();
    step->apply(text, next);
    text.swap(next);
    if (text.size() > TextBuffer::kMostBytes / 4)
      throw std::length_error("a normalized text exceeds the limit of 268,435,456 characters");
  }
  return text;
}

void CharMap::precompute(u32 code, StageScratch& scratch, Buffer<u8>& images) {
  constexpr size_t kLongestImage = 255;
  scratch.characters[0].clear();
  scratch.characters[0].push({code, 1});
  // The character collects the flags of every intermediate form that the steps see it in.
  u8 flags = 0;
  const auto& result = run_steps(scratch, [&](const CharStep& step, const Buffer<Character>& text) {
    if (text.size() > kLongestImage) {
      throw std::length_error(
          "the normalizers turn one character into more than 255, which is the limit");
    }
    if (!step.uses_context()) return;
    // An earlier step deleted the character, so this step sees its two neighbours side by side.
    if (text.empty()) flags |= kContextual | kOrdered;
    for (const Character& character : text) flags |= step.context_of(character.code);
  });
  const bool changed = result.size() != 1 || result[0].code != code;
  if (changed) {
    u8* const start = images.room(2 + (result.size() * 4)) + 2;
    u8* end = start;
    for (const Character& character : result) end = utf8::write(character.code, end);
    const auto size = static_cast<u16>(end - start);
    std::memcpy(start - 2, &size, 2);
    images.set_end(end);
    flags |= kChanged;
  }
  flags_[code] = flags;
}

void CharMap::build_lookups() {
  size_t at = 0;
  for (u32 code = 0; code < utf8::kBasicPlane; ++code) {
    if (flags_[code] == 0) continue;
    attention_[code] = flags_[code] & ~kContextual;
    if ((flags_[code] & kChanged) == 0) continue;
    Archive::require(at + 2 <= images_.size(), "a character map");
    image_at_[code] = static_cast<u32>(at);
    at += 2 + image(code).size();
    Archive::require(at <= images_.size() && utf8::valid(image(code)), "a character map");
  }
  for (u8 code = 0; code < 0x80; ++code) {
    const std::string_view text = (flags_[code] & kChanged) != 0 ? image(code) : view_of(&code, 1);
    const bool simple = (flags_[code] & ~(kChanged | kContextual)) == 0 && text.size() == 1;
    ascii_[code] = simple ? bytes_of(text)[0] : 0x80;
  }
}

CharMap::CharMap(std::vector<std::shared_ptr<const CharStep>> steps) : steps_(std::move(steps)) {
  StageScratch scratch;
  Buffer<u8> images;
  for (u32 code = 0; code < utf8::kBasicPlane; ++code) {
    if (!utf8::is_surrogate(code)) precompute(code, scratch, images);
  }
  images_ = Table(std::move(images));
  build_lookups();
}

void CharMap::transfer(Archive& archive) {
  archive(steps_, images_);
  archive.sparse(
      flags_, flags_.size(), [](u8 flags) { return flags < 2 * kChanged; }, "a character map");
  if (archive.opening()) build_lookups();
}

PIECEMILL_INLINE bool CharMap::needs_steps(const Text& text, size_t start, size_t end,
                                           u8 flags) const {
  if ((flags & kActive) != 0) return true;
  const u8 next = flags_at(text, end);
  if ((flags & next & kOrdered) != 0) return true;
  if ((flags & kFragile) == 0) return false;
  const u8 previous = start > 0 ? flags_at(text, utf8::previous(text.data, start)) : 0;
  return ((previous | flags | next) & kContextual) != 0;
}

// Runs the steps on the cluster that contains `at`, and returns where the cluster ends. The part of
// it before `at` is already in `out`, and is removed first. The cluster starts no earlier than
// `floor`, which is the end of the previous cluster.
size_t CharMap::rewrite_cluster(Text text, size_t at, size_t floor, TextBuffer& out,
                                StageScratch& scratch) const {
  // Extend backwards, and then forwards, until neither of two neighbours is contextual.
  size_t start = at;
  for (u8 flags = flags_at(text, at); start > floor;) {
    const size_t previous = utf8::previous(text.data, start);
    const u32 code = utf8::peek(text.data + previous);
    if (((std::exchange(flags, flags_of(code)) | flags_of(code)) & kContextual) == 0) break;
    out.drop_last((flags & kChanged) != 0 ? image(code).size() : start - previous);
    start = previous;
  }
  scratch.characters[0].clear();
  size_t end = start;
  for (u8 flags = kContextual; end < text.size;) {
    const u8* next = text.data + end;
    const u32 code = utf8::next(next);
    if (((std::exchange(flags, flags_of(code)) | flags_of(code)) & kContextual) == 0) break;
    scratch.characters[0].push({code, text.origins != nullptr ? text.origins[end] : 1});
    end = static_cast<size_t>(next - text.data);
  }
  for (const auto& [code, from] : run_steps(scratch, [](const auto&, const auto&) {})) {
    out.append_character(code, from);
  }
  constexpr size_t kHugeCluster = 65536;
  // Free the buffers of a huge cluster, which would otherwise add to the model's peak memory.
  if (end - start > kHugeCluster) {
    for (Buffer<Character>& characters : scratch.characters) characters = {};
  }
  return end;
}

Text CharMap::apply(Text text, Place /*place*/, TextBuffer& out, StageScratch& scratch) const {
  u32* const flagged = scratch.positions.resize(text.size);
  const Text mapped{out.bytes.resize(text.size), text.size, text.origins};
  const u32* const last =
      kernels().map_ascii(text.data, text.size, ascii_, attention_.data(), mapped.data, flagged);
  if (flagged == last) {
    if (text.origins != nullptr) out.origins.append(text.origins, text.size);
    return out.text();
  }
  // Swap the ASCII-mapped text into the scratch buffer. The stretches between flagged characters
  // are then copied back from there.
  out.bytes.swap(scratch.bytes);
  out.bytes.clear();
  size_t done = 0;
  size_t cluster_end = 0;
  constexpr size_t kCheckpointBytes = 65536;
  size_t next_checkpoint = kCheckpointBytes;
  for (const u32 at : std::span<const u32>(flagged, last)) {
    if (at < done) continue;
    if (at > next_checkpoint) [[unlikely]] {
      checkpoint();
      next_checkpoint = at + kCheckpointBytes;
    }
    out.append(mapped.slice(done, at));
    const u8* next = text.data + at;
    const u32 code = utf8::next(next);
    const u8 flags = flags_of(code);
    done = static_cast<size_t>(next - text.data);
    if ((flags & (kActive | kFragile | kOrdered)) != 0 && needs_steps(text, at, done, flags)) {
      done = cluster_end = rewrite_cluster(text, at, cluster_end, out, scratch);
    } else if ((flags & kChanged) != 0) {
      out.append(bytes_of(image(code)), image(code).size(),
                 text.origins != nullptr ? text.origins[at] : 0);
    } else {
      out.append(text.slice(at, done));
    }
  }
  out.append(mapped.slice(done, text.size));
  return out.text();
}

// None of the four characters may be contextual. Each is replaced by the character of its image
// that is nearest to the cut, because that is what the next stage sees there.
bool CharMap::can_cut(CutPoint& cut_point) const {
  for (size_t index = 0; index < cut_point.size(); ++index) {
    const u8 flags = flags_of(cut_point[index]);
    if ((flags & kContextual) != 0) return false;
    if ((flags & kChanged) == 0) continue;
    const std::string_view text = image(cut_point[index]);
    if (text.empty()) return false;
    cut_point[index] =
        utf8::peek(bytes_of(text) + (index < 2 ? utf8::previous(bytes_of(text), text.size()) : 0));
  }
  return true;
}

}  // namespace piecemill
