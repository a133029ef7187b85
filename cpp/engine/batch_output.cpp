// The part of Batch that writes its rows into a caller's arrays.
#include "engine/batch.hpp"

namespace piecemill {
namespace {

// Narrows a token's offsets to exclude its leading and trailing spaces, as `trim_offsets` does in
// `tokenizers`. With `keeps_prefix`, a first token keeps a single leading space.
void trim(TokenMark& mark, Blanks blanks, bool keeps_prefix, bool opening) {
  const bool is_prefix = keeps_prefix && blanks.leading == 1 && (opening || mark.start == 0);
  if (!is_prefix) mark.start = std::min(mark.start + blanks.leading, mark.end);
  if (mark.end >= blanks.trailing) mark.end = std::max(mark.end - blanks.trailing, mark.start);
}

// Converts character offsets to byte offsets. Offsets mostly increase, so each one is found by
// walking from the previous one.
template <class Int>
void count_in_bytes(const Source& source, std::span<Int> offsets) {
  const auto* const text = static_cast<const u8*>(source.data);
  size_t byte = 0;
  Int character = 0;
  for (Int& offset : offsets) {
    for (; character < offset && byte < source.size; ++character)
      byte += utf8::length_from_lead(text[byte]);
    for (; character > offset && byte > 0; --character) byte = utf8::previous(text, byte);
    offset = static_cast<Int>(byte);
  }
}

}  // namespace

void Batch::for_shares(size_t cells, const std::function<void(const Share&)>& visit) const {
  constexpr size_t kCellsPerTask = 8192;
  const Buffer<Share>& shares = own_->scratch.shares;
  const size_t tasks = std::clamp<size_t>(cells / kCellsPerTask, 1, size_t{threads_} * 8);
  const auto task = [&](size_t number, u32 /*worker*/) {
    for (size_t at = shares.size() * number / tasks; at < shares.size() * (number + 1) / tasks;
         ++at)
      visit(shares[at]);
  };
  run_tasks(tasks, threads_, task, afterwards_);
  note_finish();
}

template <class Int>
void Batch::write_marks(const Body& body, Out<Int> out) const {
  const std::vector<u8> none;
  const std::vector<u8>& trims = plan_.trim_offsets ? engine_.trims() : none;
  for_slices(body, [&](const auto& scratch, size_t first, size_t count, size_t done) {
    for (size_t token = 0; token < count; ++token) {
      TokenMark mark = scratch.marks[first + token];
      const size_t at = done + token;
      for (const u8 keeps_prefix : trims) {
        trim(mark, scratch.blanks[first + token], keeps_prefix != 0, at == 0 || plan_.all_opening);
      }
      out.offsets[at * 2] = static_cast<Int>(mark.start);
      out.offsets[(at * 2) + 1] = static_cast<Int>(mark.end);
      if (out.words != nullptr) out.words[at] = static_cast<Int>(mark.word);
    }
  });
  if (byte_offsets_)
    count_in_bytes(own_->scratch.parts[body.first_part].source,
                   std::span(out.offsets, body.count * 2));
}

template <class Int>
size_t Batch::write(size_t row, const Out<Int>& out) const {
  size_t at = 0;
  for (const Plan::Slot slot : plan_.slots) {
    size_t count = 1;
    if (slot.id >= 0) {
      out.ids[at] = slot.id;
      if (out.offsets != nullptr) out.offsets[at * 2] = out.offsets[(at * 2) + 1] = 0;
      if (out.words != nullptr) out.words[at] = -1;
    } else {
      const Body& body = text_of(row, slot.id == Plan::kFirst ? 0 : 1);
      count = body.count;
      for_slices(body, [&](const auto& scratch, size_t first, size_t size, size_t done) {
        std::copy_n(reinterpret_cast<const i32*>(&scratch.ids[first]), size, out.ids + at + done);
      });
      if (out.offsets != nullptr) {
        write_marks<Int>(body, out.from(at));
      }
    }
    if (out.type_ids != nullptr) std::fill_n(out.type_ids + at, count, slot.type_id);
    at += count;
  }
  return at;
}

template <class Int>
void Batch::write_ragged(i64* bounds, i32* first_lengths, Out<Int> out) const {
  bounds[0] = 0;
  for_shares(total_length_, [&](const Share& share) {
    for (size_t row = share.first_row, at = share.before; row < share.end_row; ++row) {
      at += out.ids != nullptr ? write(row, out.from(at)) : length(row);
      bounds[row + 1] = static_cast<i64>(at);
      if (first_lengths != nullptr) first_lengths[row] = static_cast<i32>(first_length(row));
    }
  });
}

size_t Batch::padded_width(const Padding& padding) const {
  const size_t width = std::max(padding.width, longest_);
  return (width + padding.multiple - 1) / padding.multiple * padding.multiple;
}

template <class Int>
void Batch::write_padded(const Padding& padding, Out<Int> out, Int* mask) const {
  const size_t width = padded_width(padding);
  const auto fill = [](Int* column, size_t at, size_t count, Int value) {
    if (column != nullptr) std::fill_n(column + at, count, value);
  };
  for_shares(rows_ * width * 2, [&](const Share& share) {
    for (size_t row = share.first_row; row < share.end_row; ++row) {
      const size_t spare = width - length(row);
      const size_t at = (row * width) + (padding.on_left ? spare : 0);
      const size_t gap = (row * width) + (padding.on_left ? 0 : length(row));
      fill(mask, at, write(row, out.from(at)), 1);
      fill(mask, gap, spare, 0);
      fill(out.ids, gap, spare, padding.pad_id);
      fill(out.type_ids, gap, spare, padding.pad_type_id);
      fill(out.offsets, gap * 2, spare * 2, 0);
    }
  });
}

template void Batch::write_ragged<i32>(i64*, i32*, Out<i32>) const;
template void Batch::write_ragged<i64>(i64*, i32*, Out<i64>) const;
template void Batch::write_padded<i32>(const Padding&, Out<i32>, i32*) const;
template void Batch::write_padded<i64>(const Padding&, Out<i64>, i64*) const;
template size_t Batch::write<i32>(size_t, const Out<i32>&) const;
template size_t Batch::write<i64>(size_t, const Out<i64>&) const;

}  // namespace piecemill
