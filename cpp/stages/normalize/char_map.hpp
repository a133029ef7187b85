// Fuses consecutive character-level normalizers (CharSteps) into one pass over the text.
//
// At load, the steps are run on each character of the Basic Multilingual Plane by itself. The
// result is called the character's image. A pass then maps ASCII with vector shuffles, copies
// unchanged characters, and looks up the images of the rest. Only a cluster of characters that may
// affect each other goes through the steps themselves. With NFC and lower case:
//
//   A         ASCII, so the shuffle writes "a"
//   É         its image "é" is looked up
//   e U+0301  the accent may compose, so the "e" is removed from the output again, and the steps
//             run on both characters
//
// A cluster is a run of characters in which at least one of every two neighbours is contextual.
// `context`, in char_steps.hpp, defines that flag and the others.
#pragma once

#include "stages/normalize/char_steps.hpp"

namespace piecemill {

class CharMap final : public Rewrite {
 public:
  CharMap() = default;
  void transfer(Archive& archive);
  explicit CharMap(std::vector<std::shared_ptr<const CharStep>> steps);
  Text apply(Text text, Place place, TextBuffer& out, StageScratch& scratch) const override;
  bool can_cut(CutPoint& cut_point) const override;

 private:
  // One more flag, stored with those of `context`: the character's image differs from it.
  static constexpr u8 kChanged = 16;

  // Runs the steps on `scratch.characters[0]`, calling before(step, its input) for each.
  template <class Before>
  const Buffer<Character>& run_steps(StageScratch& scratch, const Before& before) const;
  // Computes one character's flags. If the steps change it, appends its image to `images`.
  void precompute(u32 code, StageScratch& scratch, Buffer<u8>& images);
  // Derives `attention_`, `image_at_` and `ascii_` from the flags and the images.
  void build_lookups();

  // Nothing is precomputed above U+FFFF, so the steps always run on those characters.
  u8 flags_of(u32 code) const {
    return code < utf8::kBasicPlane ? flags_[code] : context::kContextual | context::kActive;
  }
  u8 flags_at(const Text& text, size_t at) const {
    return at < text.size ? flags_of(utf8::peek(text.data + at)) : 0;
  }
  // The character must have kChanged.
  std::string_view image(u32 code) const {
    const u8* entry = images_.data() + image_at_[code];
    return view_of(entry + 2, load<u16>(entry));
  }
  // Whether the character from `start` to `end`, given its neighbours, has to go through the steps.
  bool needs_steps(const Text& text, size_t start, size_t end, u8 flags) const;
  size_t rewrite_cluster(Text text, size_t at, size_t floor, TextBuffer& out,
                         StageScratch& scratch) const;

  std::vector<std::shared_ptr<const CharStep>> steps_;
  Table<u8> flags_{utf8::kBasicPlane, Use::kSparse};
  // `flags_` without kContextual. The vector pass copies a character for which this is zero.
  Table<u8> attention_{utf8::kBasicPlane, Use::kSparse};
  Table<u32> image_at_{utf8::kBasicPlane, Use::kSparse};
  // The images in code point order. Each is a 16-bit size followed by the text.
  Table<u8> images_;
  // The image of each ASCII character, or 0x80 if that is not one byte or depends on the context.
  u8 ascii_[128] = {};
};

}  // namespace piecemill
