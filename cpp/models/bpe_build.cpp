// Builds BPE's tables from a vocabulary.
//
// Only one merge can ever form a given token: the last merge that BPE makes when it is run on the
// token's own text. That is because the merges inside a span happen in the same order in any
// context. So the builder goes through the tokens shortest first, and finds each one's merge by
// running BPE with the table built so far. This more than halves the table for merge lists that
// were converted from other formats, and it derives the merges of vocabularies that have only ranks
// or scores.
#include <cmath>
#include <numeric>

#include "models/bpe.hpp"

namespace piecemill {

class Bpe::Builder {
 public:
  Builder(Bpe& model, std::span<const Merge> merges)
      : model_(model), vocab_(model.vocab()), merger_(model.merger_), merges_(merges) {
    merger_.guarded = Table(std::vector<u8>(vocab_.size()));
    for (u32 id = 0; id < vocab_.size(); ++id) {
      const bool guarded = vocab_.is_special(id) || vocab_.kinds[id] == Kind::kUnused;
      merger_.guarded[id] = u8{guarded};
      if (vocab_.kinds[id] != Kind::kNormal && vocab_.kinds[id] != Kind::kUnused) continue;
      const std::string_view token = vocab_.tokens[id];
      const size_t units = vocab_.spelling.bytes ? token.size() : utf8::count(token);
      if (units == 1) {
        const u8* at = bytes_of(token);
        model.units_[model.next_unit(at)] = (id + 1) | (guarded ? 0 : kPlain);
        guarded_unit_ |= guarded;
        unit_ids_.push_back(id);
      } else if (units > 1) {
        by_length_.resize(std::max(by_length_.size(), units + 1));
        by_length_[units].push_back(id);
      }
    }
  }

  // Validates the merge list, and links the merges that have the same result, the last one first.
  void link_merges() {
    std::vector<bool> fallback(vocab_.size());
    if (model_.unk() != kNoId) fallback[model_.unk()] = true;
    for (const u32 id : vocab_.byte_ids) {
      if (id != kNoId && model_.options_.byte_fallback) fallback[id] = true;
    }
    ranks_.assign(vocab_.size(), MergeTable::kNoRank);
    earlier_.resize(merges_.size());
    for (u32 rank = 0; rank < merges_.size(); ++rank) {
      const Merge& merge = merges_[rank];
      if (std::max({merge.left, merge.right, merge.merged}) >= vocab_.size()) {
        throw std::invalid_argument("a merge has an id that is not in the vocabulary");
      }
      model_.merges_fallbacks_ |= fallback[merge.left] || fallback[merge.right];
      earlier_[rank] = std::exchange(ranks_[merge.merged], rank);
    }
  }

  // Ranks tokens by score. A character that occurs only inside longer tokens can still be merged,
  // so it gets a placeholder symbol beyond the vocabulary's ids.
  void rank_by_score(std::span<const double> scores) {
    if (scores.size() != vocab_.size()) throw std::invalid_argument("each id needs a score");
    std::vector<u32> order;
    for (const auto& ids : by_length_) order.insert(order.end(), ids.begin(), ids.end());
    if (std::ranges::any_of(order, [&](u32 id) { return std::isnan(scores[id]); })) {
      throw std::invalid_argument("a score is not a number");
    }
    std::ranges::sort(order, [&](u32 one, u32 other) { return scores[one] > scores[other]; });
    ranks_.assign(vocab_.size(), MergeTable::kNoRank);
    std::vector<u32> leaders(order.size());
    std::vector<u8> guarded(merger_.guarded.begin(), merger_.guarded.end());
    bool ties = false;
    for (u32 rank = 0; rank < order.size(); ++rank) {
      ranks_[order[rank]] = rank;
      const bool tied = rank > 0 && scores[order[rank]] == scores[order[rank - 1]];
      leaders[rank] = tied ? leaders[rank - 1] : rank;
      ties |= tied;
      for_each_unit(order[rank], [&](u32 unit) {
        if (model_.units_[unit] != 0) return;
        guarded.push_back(1);
        model_.units_[unit] = static_cast<u32>(guarded.size());
      });
    }
    if (guarded.size() >= kNoId) throw std::length_error("the vocabulary is too large");
    merger_.guarded = Table(std::move(guarded));
    if (ties) merger_.tie_leaders = Table(std::move(leaders));
  }

  // For models where the argument at the top of this file does not hold: those with a prefix or
  // suffix, and those whose merges use the unknown token or byte tokens.
  void keep_every_merge() {
    merger_.table = MergeTable(merges_.size(), merges_.size());
    for (u32 rank = 0; rank < merges_.size(); ++rank) insert(merges_[rank], rank);
    index_all();
    const Options& options = model_.options_;
    if (options.suffix.empty() || !options.prefix.empty() || options.byte_fallback) return;
    model_.suffixed_ = Table(std::vector<u32>(vocab_.size(), kNoId));
    for (const u32 id : unit_ids_) {
      const u32 last = model_.find_affixed("", vocab_.tokens[id], options.suffix);
      if (last != kNoId && merger_.guarded[last] == 0) model_.suffixed_[id] = last;
    }
  }

  void keep_reachable_merges() {
    size_t tokens = 0;
    for (const auto& ids : by_length_) tokens += ids.size();
    ranks_by_id_ = ids_follow_ranks();
    const size_t ranks = model_.implied_merges_ ? tokens : merges_.size();
    merger_.table = MergeTable(tokens, ranks_by_id_ ? vocab_.size() : ranks);
    parts_.resize(merger_.guarded.size());
    constexpr size_t kBatch = 1024;
    for (const std::span<const u32> ids : by_length_) {
      for (size_t at = 0; at < ids.size(); at += kBatch) {
        find_parts(ids.subspan(at, std::min(kBatch, ids.size() - at)));
      }
    }
    if (model_.options_.ignore_merges) guarded_unit_ ? index_all() : index(unreachable_);
    if (vocab_.spelling.bytes && merger_.tie_leaders.empty() && parts_.size() == vocab_.size()) {
      model_.whole_characters_ = WholeCharacters(vocab_, parts_);
    }
    model_.unreachable_.resize(vocab_.size());
    for (const u32 id : unreachable_) model_.unreachable_[id] = true;
    note_crossings();
  }

 private:
  template <class Visit>
  void for_each_unit(u32 id, const Visit& visit) const {
    const u8* at = bytes_of(vocab_.tokens[id]);
    for (const u8* end = at + vocab_.tokens[id].size(); at < end;) visit(model_.next_unit(at));
  }

  // Whether later merges always produce higher ids, as in a tiktoken vocabulary. Since each token
  // has one merge, its id can then be used as the rank, and merging needs no table of results.
  bool ids_follow_ranks() const {
    if (!model_.implied_merges_) return std::ranges::is_sorted(merges_, {}, &Merge::merged);
    u32 expected = 0;
    const auto in_order = [&](u32 rank) {
      return rank == MergeTable::kNoRank || rank == expected++;
    };
    return merger_.tie_leaders.empty() && std::ranges::all_of(ranks_, in_order);
  }

  void insert(const Merge& merge, u32 rank) {
    const auto& leaders = merger_.tie_leaders;
    const bool tied =
        !leaders.empty() &&
        (leaders[rank] != rank || (rank + 1 < leaders.size() && leaders[rank + 1] == rank));
    const bool irregular = tied || merger_.guarded[merge.merged] != 0;
    merger_.table.insert(merge.left, merge.right, ranks_by_id_ ? merge.merged : rank,
                         merge.merged | (irregular ? MergeTable::kIrregular : 0));
  }

  void index(const std::vector<u32>& ids) {
    if (ids.empty()) return;
    model_.index_ = StringIndex(ids.size());
    for (const u32 id : ids) {
      if (!vocab_.matches_text(id)) continue;
      model_.index_.insert(vocab_.tokens, id);
      const size_t bit = filter_bit(vocab_.tokens[id]);
      model_.filter_[bit / 64] |= u64{1} << (bit % 64);
    }
  }

  void index_all() {
    std::vector<u32> all(vocab_.size());
    std::iota(all.begin(), all.end(), 0);
    index(all);
  }

  u32 rank_of(u32 id, u32 left, u32 right) const {
    u32 rank = ranks_[id];
    while (!model_.implied_merges_ && rank != MergeTable::kNoRank &&
           (merges_[rank].left != left || merges_[rank].right != right)) {
      rank = earlier_[rank];
    }
    return rank;
  }

  // Finds and inserts the merge that forms each of these tokens. They all have the same length, so
  // none is a half of another and they can be processed as one batch.
  void find_parts(std::span<const u32> tokens) {
    Buffer<u32>& symbols = scratch_.symbols;
    symbols.clear();
    scratch_.word_ends.clear();
    ids_.clear();
    for (const u32 id : tokens) {
      u32* const start = symbols.room(vocab_.tokens[id].size());
      u32* end = start;
      bool complete = true;
      for_each_unit(id, [&](u32 unit) { complete &= (*end++ = model_.symbol_of(unit)) != kNoId; });
      symbols.set_end(complete ? end : start);
      scratch_.word_ends.push(static_cast<u32>(symbols.size()));
    }
    merger_.merge_many(scratch_, ids_, found_.resize(tokens.size()));
    for (size_t index = 0; index < tokens.size(); ++index) {
      const u32 id = tokens[index];
      const u32* result = ids_.data() + found_[index].start;
      if (found_[index].count == 1) {
        // The merges found so far already join this text into one token, so the vocabulary has the
        // text twice. Move that merge from the earlier id to this one.
        parts_[id] = std::exchange(parts_[result[0]], {});
      } else if (found_[index].count == 2) {
        const u32 rank = rank_of(id, result[0], result[1]);
        if (rank != MergeTable::kNoRank) parts_[id] = {result[0], result[1], rank};
      }
      if (parts_[id].exist()) {
        insert({parts_[id].left, parts_[id].right, id}, parts_[id].rank);
      } else {
        unreachable_.push_back(id);
      }
    }
  }

  // Records which pairs of adjacent initial symbols some merge joins across.
  void note_crossings() {
    // The initial symbol at one end of a token. It is a unit, or the token of the whole character
    // at that end if there is one (see whole_characters.hpp).
    struct End {
      u32 unit, character;
    };
    std::vector<std::array<End, 2>> ends(parts_.size());
    for (u32 id = 0; id < ends.size(); ++id) ends[id] = {End{id, id}, End{id, id}};
    merger_.crossings.prepare();
    std::vector<u32> joins(ends.size());
    for (const auto& ids : by_length_) {
      for (const u32 id : ids) {
        if (!parts_[id].exist()) continue;
        const End left = ends[parts_[id].left][1];
        const End right = ends[parts_[id].right][0];
        for (const u32 one : {left.unit, left.character}) {
          for (const u32 other : {right.unit, right.character}) merger_.crossings.add(one, other);
        }
        joins[left.unit] |= kJoinsNext;
        joins[right.unit] |= kJoinsPrevious;
        ends[id] = {ends[parts_[id].left][0], ends[parts_[id].right][1]};
        const std::string_view text = vocab_.tokens[id];
        if (text.size() <= 3 && utf8::valid_length(bytes_of(text), text.size()) == text.size()) {
          ends[id][0].character = ends[id][1].character = id;
        }
      }
    }
    for (const u32 id : unit_ids_)
      for_each_unit(id, [&](u32 unit) { model_.units_[unit] |= joins[id]; });
  }

  Bpe& model_;
  const Vocab& vocab_;
  Merger& merger_;
  std::span<const Merge> merges_;
  // The tokens of one unit, and the longer tokens grouped by their number of units.
  std::vector<u32> unit_ids_;
  std::vector<std::vector<u32>> by_length_;
  // `ranks_` maps an id to the rank of the last merge that produces it. `earlier_` maps a rank to
  // that of the previous merge with the same result.
  std::vector<u32> ranks_, earlier_;
  std::vector<Parts> parts_;
  std::vector<u32> unreachable_;
  // Whether some single unit is guarded. A call may forbid that unit, and merging then reaches no
  // token that contains it, so `ignore_merges` has to index every token.
  bool guarded_unit_ = false;
  bool ranks_by_id_ = false;
  BpeScratch scratch_;
  Buffer<u32> ids_;
  Buffer<Found> found_;
};

Bpe::Bpe(Vocab vocab, u32 unk, std::span<const Merge> merges,
         std::optional<std::span<const double>> scores, Options options)
    : Model(std::move(vocab), unk),
      options_(std::move(options)),
      implied_merges_(scores.has_value()),
      affixed_(!options_.prefix.empty() || !options_.suffix.empty()) {
  if (scores && affixed_) throw std::invalid_argument("BPE by scores cannot have affixes");
  Builder builder(*this, merges);
  scores ? builder.rank_by_score(*scores) : builder.link_merges();
  affixed_ || merges_fallbacks_ ? builder.keep_every_merge() : builder.keep_reachable_merges();
  merger_.table.finish();
  plain_byte_fallback_ = options_.byte_fallback && this->vocab().has_all_bytes();
  for (u32 id = 0; id < this->vocab().size(); ++id) {
    const std::string_view token = this->vocab().tokens[id];
    size_t affixes = token.starts_with(options_.prefix) ? options_.prefix.size() : 0;
    affixes += token.ends_with(options_.suffix) ? options_.suffix.size() : 0;
    const bool unreliable = merges_fallbacks_ || (affixed_ && options_.byte_fallback);
    if (unreliable || affixes > 0) {
      set_length(id, unreliable || id == unk ? 0 : token.size() - std::min(affixes, token.size()));
    }
  }
  for (const u32 id : this->vocab().byte_ids) {
    if (id == kNoId || !options_.byte_fallback) continue;
    set_length(id, affixed_ || merges_fallbacks_ ? 0 : 1);
    // A byte token that is also special is still what its byte falls back to.
    merger_.guarded[id] = 0;
  }
}

}  // namespace piecemill
