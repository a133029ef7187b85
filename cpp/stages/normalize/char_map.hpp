// A run of CharSteps as one pass over the text.
//
// At load the steps are run on every character of the basic plane. A pass then maps ASCII with
// vector shuffles, copies what is unchanged, and looks up the rest. Only a cluster of characters
// that may affect each other goes through the steps themselves. With NFC and lower case:
//
//   A         ASCII, so the shuffle writes "a"
//   É         looked up: its image, what the steps make of it alone, is "é"
//   e U+0301  the accent is contextual and active, so "e" is taken back and both take the steps
//
// A cluster is a stretch in which, of every two neighbours, at least one is contextual.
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
  // Beside the flags of `context`: the character's image is not itself.
  static constexpr u8 kChanged = 16;

  // Runs the steps on `scratch.characters[0]`, calling before(step, its input) for each.
  template <class Before>
  const Buffer<Character>& run_steps(StageScratch& scratch, const Before& before) const;
  // Sets one character's flags, and appends any image.
  void learn(u32 code, StageScratch& scratch, Buffer<u8>& images);
  // Fills the tables that follow from the flags and the images.
  void index();

  // Beyond the basic plane nothing is learned, so the steps always run.
  u8 flags_of(u32 code) const {
    return code < utf8::kBasicPlane ? flags_[code] : context::kContextual | context::kActive;
  }
  u8 flags_at(const Text& text, size_t at) const {
    return at < text.size ? flags_of(utf8::peek(text.data + at)) : 0;
  }
  // Only for a changed character.
  std::string_view image(u32 code) const {
    const u8* entry = images_.data() + image_at_[code];
    return view_of(entry + 2, load<u16>(entry));
  }
  bool needs_steps(const Text& text, size_t start, size_t end, u8 flags) const;
  size_t rewrite_cluster(Text text, size_t at, size_t floor, TextBuffer& out,
                         StageScratch& scratch) const;

  std::vector<std::shared_ptr<const CharStep>> steps_;
  Table<u8> flags_{utf8::kBasicPlane, Use::kSparse};
  // As `flags_`, but zero for a character that needs no attention of its own.
  Table<u8> attention_{utf8::kBasicPlane, Use::kSparse};
  Table<u32> image_at_{utf8::kBasicPlane, Use::kSparse};
  // Each image is its size in two bytes, then its text. They are in the order of their characters.
  Table<u8> images_;
  // Each one's image, or 0x80 for a character that a vector shuffle cannot settle.
  u8 ascii_[128] = {};
};

}  // namespace piecemill
