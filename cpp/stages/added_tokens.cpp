#include "stages/added_tokens.hpp"

#include <tuple>

namespace piecemill {

bool Parsing::allows(u32 special, Text matched) const {
  if (allowed.allows(special)) return true;
  if (stretches.empty() || matched.origins == nullptr) return false;
  const u32 end = origin::end(matched.origins[matched.size - 1]);
  const auto stretch = std::ranges::lower_bound(stretches, end, {}, &Stretch::end);
  return stretch != stretches.end() && stretch->start <= origin::start(matched.origins[0]) &&
         stretch->allowed.allows(special);
}

void AddedMatcher::LeadingBytes::add(std::string_view text) {
  any = true;
  first.add(bytes_of(text)[0]);
  text.size() > 1 ? second.add(bytes_of(text)[1]) : second.add_all();
}

AddedMatcher::AddedMatcher(std::vector<AddedToken> tokens, AddedRules rules)
    : tokens_(std::move(tokens)), rules_(std::move(rules)) {
  std::erase_if(tokens_, [](const AddedToken& token) { return token.text.empty(); });
  std::vector<std::string_view> texts;
  for (const AddedToken& token : tokens_) {
    texts.emplace_back(token.text);
    all_.add(token.text);
    if (!token.special) ordinary_.add(token.text);
    any_lstrip_ |= token.lstrip;
    any_rstrip_ |= token.rstrip;
    const u8* const bytes = bytes_of(token.text);
    const size_t last = token.text.size() - 1;
    for (size_t at = 0; at < last; ++at) spanned_[(bytes[at] * 256U) + bytes[at + 1]] = true;
    // Whether a `single_word` token matches depends on the preceding byte, whatever that is.
    for (size_t before = 0; before < 256 && token.single_word; ++before) {
      spanned_[(before * 256) + bytes[0]] = true;
    }
    ends_token_[static_cast<u16>(utf8::peek(bytes + utf8::previous(bytes, last + 1)))] = true;
  }
  trie_ = Trie::of_bytes(texts);
}

bool AddedMatcher::can_cut(u32 before, u32 after) const {
  if ((any_lstrip_ || any_rstrip_) && (rules_.classes[before] & AddedRules::kStripped) != 0) {
    return false;
  }
  if (ends_token_[static_cast<u16>(before)]) return false;
  u8 bytes[8];
  u8* const middle = utf8::write(before, bytes);
  utf8::write(after, middle);
  return !spanned_[(middle[-1] * 256U) + middle[0]];
}

void AddedMatcher::find_from(Text text, size_t at, const LeadingBytes& leading,
                             const Parsing& parsing, Buffer<Match>& matches) const {
  while (at < text.size) {
    const size_t earlier = matches.size();
    trie_.walk_bytes(text.data + at, text.size - at, [&](Trie::Match match) {
      const AddedToken& token = tokens_[match.value - 1];
      if (token.special && !parsing.allows(token.id, text.slice(at, at + match.length))) return;
      // A longer match replaces the shorter one at this place.
      matches.resize(earlier);
      matches.push({static_cast<u32>(at), static_cast<u32>(at) + match.length, match.value - 1});
    });
    at = matches.size() > earlier && !rules_.longest_first ? matches.back().end : at + 1;
    at = kernels().find_pair(text.data, at, text.size, leading.first, leading.second);
  }
  if (rules_.longest_first) keep_longest_first(text, parsing, matches);
  apply_flags(text, parsing, matches);
}

// Resolves overlaps. On entry, `matches` has the longest match at every position. Matches are
// accepted in order of length, then of lowest id, then from the left. If a match overlaps an
// accepted one, it is replaced by the longest token at its position that still fits.
void AddedMatcher::keep_longest_first(Text text, const Parsing& parsing,
                                      Buffer<Match>& matches) const {
  const auto overlap = [](const Match& one, const Match& next) { return one.end > next.start; };
  if (std::ranges::adjacent_find(matches, overlap) == matches.end()) return;
  const auto later = [&](const Match& one, const Match& other) {
    return std::tuple(other.end - other.start, id(one), one.start) >
           std::tuple(one.end - one.start, id(other), other.start);
  };
  std::vector<bool> taken(text.size);
  // The heap shrinks at the front of the buffer, and the kept matches grow from its back.
  Match* const kept_end = matches.end();
  Match* kept = kept_end;
  Match* heap_end = kept_end;
  for (std::ranges::make_heap(matches, later); heap_end != matches.begin();) {
    std::pop_heap(matches.begin(), heap_end--, later);
    const Match match = *heap_end;
    u32 room = 0;
    while (match.start + room < match.end && !taken[match.start + room]) ++room;
    if (match.start + room == match.end) {
      std::fill_n(taken.begin() + match.start, room, true);
      *--kept = match;
      continue;
    }
    u32 length = 0;
    trie_.walk_bytes(text.data + match.start, room, [&](Trie::Match shorter) {
      const AddedToken& token = tokens_[shorter.value - 1];
      const Text matched = text.slice(match.start, match.start + shorter.length);
      if (token.special && !parsing.allows(token.id, matched)) return;
      length = shorter.length;
      *heap_end = {match.start, match.start + length, shorter.value - 1};
    });
    if (length > 0) std::push_heap(matches.begin(), ++heap_end, later);
  }
  std::ranges::sort(kept, kept_end, {}, &Match::start);
  matches.set_end(std::copy(kept, kept_end, matches.begin()));
}

// Drops the matches that `single_word` or `pass_over` rules out, and extends the others over the
// whitespace that they strip.
void AddedMatcher::apply_flags(Text text, const Parsing& parsing, Buffer<Match>& matches) const {
  const auto before_has = [&](size_t at, u8 bits) {
    return at > 0 && has_class(text, utf8::previous(text.data, at), bits);
  };
  const auto after_has = [&](size_t at, u8 bits) {
    return at < text.size && has_class(text, at, bits);
  };
  Match* kept = matches.begin();
  u32 done = 0;
  // Where the last `rstrip` stopped, so that a run of whitespace is read only once.
  u32 stripped_to = 0;
  for (Match match : matches) {
    const AddedToken& token = tokens_[match.token];
    if (token.special && parsing.pass_over) continue;
    if (token.single_word &&
        (before_has(match.start, AddedRules::kWord) || after_has(match.end, AddedRules::kWord))) {
      continue;
    }
    if (token.lstrip) {
      while (match.start > done && before_has(match.start, AddedRules::kStripped)) {
        match.start = static_cast<u32>(utf8::previous(text.data, match.start));
      }
      match.start = std::max(match.start, done);
    }
    if (token.rstrip) {
      match.end = std::max(match.end, stripped_to);
      while (after_has(match.end, AddedRules::kStripped)) {
        match.end += utf8::length_from_lead(text.data[match.end]);
      }
      stripped_to = match.end;
    }
    // If this token is whitespace, the previous token's `rstrip` may have consumed all of it.
    if (match.start >= match.end) continue;
    done = match.end;
    *kept++ = match;
  }
  matches.set_end(kept);
}

}  // namespace piecemill
