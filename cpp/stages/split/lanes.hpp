// Runs a finite automaton over a text several times faster than one step can follow another.
//
// A step waits for the load of the step before. So the text is shared among lanes, which take
// turns. Only the first knows its state; the others guess state 0. That is nearly always harmless,
// as splitting forgets its past within a few characters, and each lane runs on over the first
// places of the next. Where the two then disagree, the steps are made again until they agree:
//
//   lane 0  a b c d e
//   lane 1        x y z h i j
//   states  a b c d e z h i j  e does not lead to z
//   mended  a b c d e g h i j  g leads to h, so the rest is right
//
// At worst every step is made twice.
#pragma once

#include <algorithm>

#include "base/interrupt.hpp"

namespace piecemill::lanes {

// As many as keep their states in registers on x86-64.
inline constexpr std::ptrdiff_t kLanes = 6;
// A lane makes this many steps in a turn, so that its stores lie together.
inline constexpr std::ptrdiff_t kTurn = 2;
// The least that a lane runs on into the next.
inline constexpr std::ptrdiff_t kOverlap = 4;
// A shorter text runs in one lane. Lanes must lie a turn apart, to overwrite each other in order.
inline constexpr std::ptrdiff_t kShortest = 28;
static_assert(kShortest >= (kLanes * kTurn) + kOverlap);
// A longer text is taken in stretches, with a checkpoint between. Not a power of two, at which
// the lanes would compete for the same sets of the cache.
inline constexpr std::ptrdiff_t kStretch = 15000;
// This many items after the last are read, and must be valid, and as many states are written.
inline constexpr size_t kOverrun = kTurn;

template <std::ptrdiff_t kWay, class Item, class State, class Step>
PIECEMILL_INLINE void run_stretch(const Item* items, State* states, std::ptrdiff_t size,
                                  State first, const Step& step) {
  const auto advance = [&](size_t state, std::ptrdiff_t at) -> size_t {
    return states[kWay * at] = step(state, items[kWay * at]);
  };
  if (size < kShortest) {
    size_t state = first;
    for (std::ptrdiff_t at = 0; at < size; ++at) state = advance(state, at);
    return;
  }
  const std::ptrdiff_t stride = (size - kOverlap) / kLanes;
  size_t current[kLanes] = {first};
  std::ptrdiff_t done = 0;
  for (; done < size - ((kLanes - 1) * stride); done += kTurn) {
    for (std::ptrdiff_t lane = 0; lane < kLanes; ++lane) {
      for (std::ptrdiff_t at = 0; at < kTurn; ++at) {
        current[lane] = advance(current[lane], (lane * stride) + done + at);
      }
    }
  }
  for (std::ptrdiff_t cut_point = done; cut_point < ((kLanes - 1) * stride) + done;
       cut_point += stride) {
    size_t state = states[kWay * (cut_point - 1)];
    for (std::ptrdiff_t at = cut_point; at < cut_point + stride; ++at) {
      const size_t guessed = states[kWay * at];
      state = advance(state, at);
      if (state == guessed) break;
    }
  }
}

// Writes the state after each item, beginning in state 0. With a `kWay` of -1, both pointers are to
// the last place, and "after" is to the left.
template <std::ptrdiff_t kWay, class Item, class State, class Step>
void run(const Item* items, State* states, std::ptrdiff_t size, Step step) {
  for (State state = 0;; size -= kStretch) {
    run_stretch<kWay>(items, states, std::min(size, kStretch), state, step);
    if (size <= kStretch) return;
    items += kWay * kStretch;
    states += kWay * kStretch;
    state = states[-kWay];
    checkpoint();
  }
}

}  // namespace piecemill::lanes
