#include "engine/engine.hpp"

namespace piecemill {

EngineTables::EngineTables(Pipeline stages, std::shared_ptr<const Model> word_model,
                           std::vector<u8> trim_passes, CharTable spaces)
    : pipeline(std::move(stages)),
      model(std::move(word_model)),
      trims(std::move(trim_passes)),
      whitespace(std::move(spaces)) {
  const Vocab& vocab = model->vocab();
  blanks = Table(std::vector<Blanks>(trims.empty() ? 0 : vocab.size()));
  std::string spelled;
  for (size_t id = 0; id < blanks.size(); ++id) {
    spelled.clear();
    vocab.spelling.respell(vocab.tokens[id], spelled);
    blanks[id] = blanks_in(spelled);
  }
}

Blanks EngineTables::blanks_in(std::string_view spelled) const {
  Blanks found{0, 0};
  bool past_leading = false;
  utf8::for_each(spelled, [&](u32 code) {
    const bool blank = code == kByteAlphabet.character(' ') || whitespace.has(code);
    past_leading |= !blank;
    found = {found.leading + u32{!past_leading}, blank ? found.trailing + 1 : 0};
  });
  return found;
}

Engine::Engine(EngineTables tables, u32 threads)
    : tables_(std::move(tables)), threads_(threads), workspaces_(threads), cache_(seeds()) {
  if (seeds() > 0) seed_cache();
}

// How many of the vocabulary's first tokens the cache starts with.
size_t Engine::seeds() const {
  constexpr size_t kMostSeeds = 16384;
  // A compiled file is meant to open at once, and to need little memory of each process's own.
  if (tables_.file) return 0;
  // A model with no unknown token may refuse a word, and a load must not fail for that.
  if (model().unk() == kNoId && !model().vocab().spelling.bytes) return 0;
  return std::min(kMostSeeds, model().vocab().size());
}

// Trainers give the lowest ids to the most frequent tokens, and many of those are whole words. With
// them in the cache from the start, the first calls have far fewer misses.
void Engine::seed_cache() const {
  const Vocab& vocab = model().vocab();
  const WorkspaceLease workspace(*this, 0);
  Workspace::Scratch& scratch = workspace->scratch;
  cache_.refresh(workspace->cache);
  const ShortWords& table = *workspace->cache.short_words.table;
  for (size_t first = 0; first < seeds(); first += kProbedWords) {
    // A word must lie inside a Buffer. Reserving all the room first keeps earlier words in place.
    u8* text = scratch.gathered.text.resize(kProbedWords * ShortWords::kLongest);
    Buffer<Word>& words = scratch.missed_words;
    words.clear();
    for (size_t id = first; id < std::min(first + kProbedWords, seeds()); ++id) {
      const std::string_view token = vocab.tokens[id];
      if (!vocab.matches_text(id) || token.size() > ShortWords::kLongest) continue;
      // A byte-level token may have the byte 0xFF, which the cache's keys treat as padding.
      if (!utf8::valid(token)) continue;
      std::ranges::copy(token, text);
      table.prefetch_line(ShortWords::Key::of(text, token.size()));
      words.push(view_of(std::exchange(text, text + token.size()), token.size()));
    }
    Found found[kProbedWords];
    scratch.missed_ids.clear();
    model().encode_many({words.data(), words.size()}, scratch.model, scratch.missed_ids, found);
    for (size_t index = 0; index < words.size(); ++index) {
      if (!found[index].cacheable || found[index].count != 1) continue;
      workspace->cache.keep(bytes_of(words[index]), static_cast<u32>(words[index].size()),
                            {&scratch.missed_ids[found[index].start], 1});
    }
  }
}

Engine::WorkspaceLease::WorkspaceLease(ObjectPool<Workspace>::Lease borrowed)
    : ObjectPool<Workspace>::Lease(std::move(borrowed)) {
  get()->scratch.ids.clear();
  get()->scratch.marks.clear();
  get()->scratch.blanks.clear();
}

Engine::WorkspaceLease::~WorkspaceLease() {
  if (get() != nullptr) get()->shrink();
}

}  // namespace piecemill
