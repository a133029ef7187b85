#include "stages/normalize/short_texts.hpp"

namespace piecemill {

std::vector<std::string> normalize(const std::vector<Normalizer>& steps,
                                   std::vector<std::string> texts) {
  StageScratch scratch;
  TextBuffer in;
  TextBuffer out;
  auto& [characters, changed] = scratch.characters;
  for (std::string& text : texts) {
    for (const auto& step : steps) {
      in.bytes.clear();
      out.reset(false);
      if (const auto* rewrite = std::get_if<std::shared_ptr<Rewrite>>(&step)) {
        in.bytes.append(bytes_of(text), text.size());
        text = (*rewrite)->apply(in.text(), {.first = true}, out, scratch).view();
        continue;
      }
      characters.clear();
      changed.clear();
      utf8::for_each(text, [&](u32 code) { scratch.characters[0].push({code, 1}); });
      std::get<std::shared_ptr<CharStep>>(step)->apply(characters, changed);
      for (const Character& character : changed) out.append_character(character.code, 0);
      text = out.text().view();
    }
  }
  return texts;
}

}  // namespace piecemill
