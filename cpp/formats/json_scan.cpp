#include "formats/json_scan.hpp"

#include "formats/json_cursor.hpp"

namespace piecemill {
namespace {

std::string_view view_of(const Buffer<u8>& text) {
  return piecemill::view_of(text.data(), text.size());
}

bool read_token(JsonCursor& cursor, Buffer<u8>& text, Strings& tokens) {
  text.clear();
  if (!cursor.string(text) || !utf8::valid(view_of(text)) || tokens.size() + 2 >= kNoId)
    return false;
  tokens.push(view_of(text));
  return tokens.all().size() < (size_t{1} << 31);
}

}  // namespace

std::optional<ScannedVocab> scan_scored(std::string_view json) {
  JsonCursor cursor(json);
  ScannedVocab vocab;
  vocab.score_text.reserve(json.size());
  Buffer<u8> text;
  const auto row = [&] {
    if (!vocab.scores.empty()) vocab.score_text += ',';
    return cursor.take('[') && read_token(cursor, text, vocab.tokens) && cursor.take(',') &&
           cursor.score(vocab.scores.emplace_back(), vocab.score_text) && cursor.take(']');
  };
  if (!cursor.whole_list('[', ']', row)) return std::nullopt;
  return vocab;
}

std::optional<ScannedVocab> scan_vocab(std::string_view json, size_t most_ids) {
  JsonCursor cursor(json);
  Strings listed;
  Buffer<u8> text;
  // Each id's index in `listed`, which is in the file's order.
  std::vector<u32> by_id;
  const auto entry = [&] {
    u64 id = 0;
    if (!read_token(cursor, text, listed) || !cursor.take(':') || !cursor.integer(id) ||
        id >= most_ids) {
      return false;
    }
    if (id >= by_id.size()) by_id.resize(id + 1, kNoId);
    return std::exchange(by_id[id], static_cast<u32>(listed.size() - 1)) == kNoId;
  };
  if (!cursor.whole_list('{', '}', entry)) return std::nullopt;
  StringIndex index(listed.size());
  for (u32 at = 0; at < listed.size(); ++at) {
    if (index.insert(listed, at) != kNoId) return std::nullopt;
  }
  ScannedVocab vocab;
  for (const u32 at : by_id) {
    vocab.tokens.push(at == kNoId ? "" : listed[at]);
    vocab.kinds += static_cast<char>(at == kNoId ? Kind::kAbsent : Kind::kNormal);
  }
  return vocab;
}

std::optional<std::vector<u32>> scan_merges(std::string_view json, const Strings& tokens,
                                            std::string_view prefix) {
  StringIndex index(tokens.size());
  for (u32 id = 0; id < tokens.size(); ++id) {
    if (!tokens[id].empty()) index.insert(tokens, id);
  }
  JsonCursor cursor(json);
  Buffer<u8> text;
  std::vector<u32> rows;
  u32 merged = 0;
  // A merge is ["a", "##b"] or "a ##b". Both tokens are read into `text`, where the first ends at
  // `left` and the second starts at `right`. Removing the space and the prefix then leaves "ab".
  const auto merge = [&] {
    text.clear();
    const bool is_pair = cursor.take('[');
    if (!cursor.string(text)) return false;
    const size_t left = is_pair ? text.size() : view_of(text).find(' ');
    if (is_pair && !(cursor.take(',') && cursor.string(text) && cursor.take(']'))) return false;
    if (!is_pair && (view_of(text).rfind(' ') != left || view_of(text).starts_with("#version")))
      return false;
    const size_t right = left + size_t{!is_pair};
    if (left > text.size() || !view_of(text).substr(right).starts_with(prefix)) return false;
    rows.push_back(index.find(tokens, view_of(text).substr(0, left)));
    rows.push_back(index.find(tokens, view_of(text).substr(right)));
    text.set_end(std::copy(text.data() + right + prefix.size(), text.end(), text.data() + left));
    // Merges usually come in the order of their results' ids, which saves a hash lookup.
    if (merged + 1 < tokens.size() && tokens[merged + 1] == view_of(text)) {
      ++merged;
    } else if (merged >= tokens.size() || tokens[merged] != view_of(text)) {
      merged = index.find(tokens, view_of(text));
    }
    rows.push_back(merged);
    return true;
  };
  if (!cursor.whole_list('[', ']', merge) || std::ranges::find(rows, kNoId) != rows.end())
    return std::nullopt;
  return rows;
}

}  // namespace piecemill
