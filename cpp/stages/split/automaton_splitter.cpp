#include "stages/split/automaton_splitter.hpp"

#include "base/archive.hpp"
#include "stages/split/lanes.hpp"

namespace piecemill {
namespace {

// `classify_leads` leaves continuation bytes as they are, so they have columns of their own.
constexpr size_t kFirstContinuation = 0x80;
constexpr size_t kColumns = 0xC0;
constexpr size_t kMostLeftStates = 256;
// A right state is stored as the offset of its row, in units of this many entries. A step then
// needs no multiplication, because the CPU's addressing mode does the scaling.
constexpr size_t kRowUnit = 4;
constexpr size_t kMostRowUnits = 65536;

}  // namespace

std::optional<std::pair<std::shared_ptr<Splitter>, size_t>> AutomatonSplitter::build(
    std::span<const SplitRule> rules, const SymbolSets& alphabet, const Symbols& symbols) {
  std::optional<std::pair<std::shared_ptr<Splitter>, size_t>> built;
  Budget budget;
  Bimachine chain;
  std::vector<Safety> safety(alphabet.size * alphabet.size, kUnsafe);
  bool on_bytes = false;
  try {
    for (size_t count = 1; const SplitRule& rule : rules) {
      Bimachine machine = machine_of(rule, alphabet, budget);
      chain = count == 1 ? std::move(machine) : minimize(compose(chain, machine, budget), budget);
      // A cut that is safe for the earlier rules stays safe, because later rules only look inside a
      // word. A rule on bytes also sees the continuation bytes that lie between two characters'
      // symbols, so its cuts are only known to be safe after an ASCII character.
      const std::vector<bool> safe = safe_cuts(chain, budget);
      for (size_t pair = 0; pair < safe.size(); ++pair) {
        if (safe[pair])
          safety[pair] = std::max(safety[pair], rule.on_bytes ? kSafeAfterAscii : kSafe);
      }
      on_bytes |= rule.on_bytes;
      built.emplace(std::make_shared<AutomatonSplitter>(chain, symbols, safety, on_bytes), count++);
    }
  } catch (const TooManyStates&) {
    return built;
  }
  return built;
}

AutomatonSplitter::AutomatonSplitter(const Bimachine& machine, const Symbols& symbols,
                                     std::vector<Safety> safety, bool on_bytes)
    : classes_(symbols.of_characters), symbols_(machine.symbols), safety_(std::move(safety)) {
  marks_.splits_characters = on_bytes;
  std::vector<Bimachine::Move> states{{0, Mark::kStarts}};
  std::vector<std::array<std::optional<u8>, 3>> numbers(machine.lefts);
  numbers[0][static_cast<size_t>(Mark::kStarts)] = 0;
  const auto number_of = [&](Bimachine::Move move) {
    std::optional<u8>& number = numbers[move.left][static_cast<size_t>(move.mark)];
    if (!number) {
      if (states.size() == kMostLeftStates) throw TooManyStates();
      number = static_cast<u8>(states.size());
      states.push_back(move);
    }
    return *number;
  };
  for (const Bimachine::Move move : machine.left_moves) {
    if (move.mark == Mark::kStarts) marks_.starting.add(number_of(move));
    if (move.mark == Mark::kDropped) marks_.dropping.add(number_of(move));
    marks_.drops |= move.mark == Mark::kDropped;
    number_of(move);
  }

  const size_t row_units = (std::max(kColumns, states.size()) + kRowUnit - 1) / kRowUnit;
  if (machine.rights * row_units > kMostRowUnits) throw TooManyStates();
  width_ = row_units * kRowUnit;
  right_table_ = Table(std::vector<u16>(machine.rights * width_));
  left_table_ = Table(std::vector<u8>(machine.rights * width_));
  for (size_t right = 0; right < machine.rights; ++right) {
    const auto set_column = [&](size_t column, size_t symbol) {
      right_table_[(right * width_) + column] =
          static_cast<u16>(machine.back(right, symbol) * row_units);
    };
    for (size_t symbol = 0; symbol < symbols_; ++symbol) set_column(symbol, symbol);
    for (size_t column = kFirstContinuation; column < kColumns; ++column) {
      set_column(column, symbols.of_continuations[column - kFirstContinuation]);
    }
    for (size_t state = 0; state < states.size(); ++state) {
      left_table_[(right * width_) + state] = number_of(machine.forth(states[state].left, right));
    }
  }
}

void AutomatonSplitter::split(Text piece, u32 base, Cuts& out, StageScratch& scratch) const {
  const Kernels& simd = kernels();
  constexpr size_t kMargin = lanes::kOverrun;
  // This buffer first holds the symbols. The second pass overwrites them with the left states.
  u8* const bytes = scratch.bytes.resize(kMargin + piece.size) + kMargin;
  u16* const rights = scratch.states.resize(kMargin + piece.size) + kMargin;
  std::fill_n(bytes - kMargin, kMargin, 0);
  std::fill_n(rights + piece.size, kMargin, 0);
  simd.classify_leads(piece.data, piece.size, classes_.data(), bytes);
  const auto back = [table = right_table_.data()](size_t right, size_t symbol) {
    return table[(right * kRowUnit) + symbol];
  };
  const auto forth = [table = left_table_.data()](size_t left, size_t right) {
    return table[(right * kRowUnit) + left];
  };
  lanes::run<-1>(bytes + piece.size - 1, rights + piece.size - 1, piece.size, back);
  lanes::run<1>(rights, bytes, piece.size, forth);
  out.extend(piece.size, [&](u32* starts, u32* ends) {
    return simd.cut_marked(piece.data, bytes, piece.size, marks_, base, starts, ends);
  });
}

bool AutomatonSplitter::can_cut(CutPoint& cut_point) const {
  const Safety needed = cut_point[1] < 0x80 ? kSafeAfterAscii : kSafe;
  return safety_[(classes_[cut_point[1]] * symbols_) + classes_[cut_point[2]]] >= needed;
}

// The checks ensure that every lookup, for any state and any symbol, stays inside its table.
void AutomatonSplitter::transfer(Archive& archive) {
  archive(symbols_, safety_, width_, right_table_, left_table_, marks_.starting, marks_.dropping,
          marks_.drops, marks_.splits_characters);
  classes_.transfer(archive, [&](u8 symbol) { return symbol < symbols_; });
  const size_t size = right_table_.size();
  Archive::require(symbols_ - 1 < kMostSymbols && safety_.size() == symbols_ * symbols_ &&
                       kColumns <= width_ && width_ <= size && left_table_.size() == size,
                   "an automaton");
  Archive::require_all(
      right_table_, [&](u16 row) { return (row * kRowUnit) + width_ <= size; }, "an automaton");
  Archive::require_all(left_table_, [&](u8 state) { return state < width_; }, "an automaton");
}

}  // namespace piecemill
