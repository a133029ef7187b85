#include "compiled/file.hpp"

#include <future>

#include "base/archive.hpp"

namespace piecemill {
namespace {

constexpr std::array<u8, 8> kMagic{0x89, 'M', 'I', 'L', 'L', '\r', '\n', 0x1A};
constexpr u64 kFormat = 1;
// The checksum of a file larger than this is computed on a second thread.
constexpr size_t kWorthAThread = size_t{4} << 20;
constexpr u64 kMostBytes = u64{1} << 32;

using Sums = std::array<u64, 2>;

struct Header {
  std::array<u8, 8> magic;
  u64 format;
  // The checksum of everything after this field.
  Sums sums;
  u64 file_size, spec_size, layout, tables_start;
};
static_assert(sizeof(Header) == Archive::kAlignment);

// A Fletcher checksum over 32-bit words, with two 64-bit sums: the sum of the words, and the sum of
// its running totals. To run at the speed of memory, each of n lanes takes every nth word. A word
// in lane j that is k rounds from the end belongs in n × k - j running totals, but its lane has
// counted it in only k. The last loop corrects for that.
Sums sums_of(std::span<const u8> bytes) {
  constexpr size_t kLanes = 8;
  constexpr size_t kAhead = 2048;
  u64 words[kLanes] = {};
  u64 totals[kLanes] = {};
  for (size_t at = 0; at < bytes.size(); at += kLanes * sizeof(u32)) {
    prefetch(bytes.data() + std::min(at + kAhead, bytes.size()));
    const auto round = load<std::array<u32, kLanes>>(&bytes[at]);
    for (size_t lane = 0; lane < kLanes; ++lane) totals[lane] += words[lane] += round[lane];
  }
  Sums sums{};
  for (size_t lane = 0; lane < kLanes; ++lane) {
    sums[0] += words[lane];
    sums[1] += (kLanes * totals[lane]) - (lane * words[lane]);
  }
  return sums;
}

// The checksums of the whole file and of its spec alone. The tables begin with the checksum of the
// spec that they were built from, so that an edited spec is detected.
struct FileSums {
  Sums whole{}, spec{};

  FileSums(std::span<const u8> file, size_t tables_start) {
    const auto add = [&](size_t begin, size_t end) {
      const Sums part = sums_of(file.subspan(begin, end - begin));
      whole = {whole[0] + part[0], whole[1] + part[1] + (whole[0] * ((end - begin) / sizeof(u32)))};
      return part;
    };
    add(offsetof(Header, file_size), sizeof(Header));
    spec = add(sizeof(Header), tables_start);
    add(tables_start, file.size());
  }
};

void refuse_if(bool fault, const std::string& cause) {
  if (fault) throw std::invalid_argument(cause);
}

}  // namespace

CompiledFile::CompiledFile(Table<u8> bytes) : bytes_(std::move(bytes)) {
  const size_t size = bytes_.size();
  constexpr size_t kBeforeLineEnd = 5;
  refuse_if(size < kBeforeLineEnd || std::memcmp(bytes_.data(), kMagic.data(), kBeforeLineEnd) != 0,
            "this is not a compiled vocabulary; `piecemill compile` makes one");
  refuse_if(size < sizeof(Header), "the file is cut short, inside its header");
  const auto header = load<Header>(bytes_.data());
  refuse_if(header.magic != kMagic,
            "the file is damaged: copying it as text changed its line ends");
  refuse_if(header.format != kFormat, "the file is damaged, or was written by a newer piecemill");
  refuse_if(
      size != header.file_size,
      std::string(size < header.file_size ? "the file is cut short" : "the file is too long") +
          ": it has " + std::to_string(size) + " bytes, and its header says " +
          std::to_string(header.file_size));
  refuse_if(size > kMostBytes || size % Archive::kAlignment != 0 || size < sizeof header + kSlack ||
                header.tables_start % Archive::kAlignment != 0 ||
                header.tables_start < sizeof header || header.tables_start > size - kSlack ||
                header.spec_size > header.tables_start - sizeof header,
            "the file is damaged: its header is inconsistent");
  read_ahead(bytes_);
  // Opening the tables is safe whatever the bytes are, so it need not wait for the checksum.
  const bool use_thread = size > kWorthAThread && allowed_cpus() > 1;
  const auto policy =
      use_thread ? std::launch::async | std::launch::deferred : std::launch::deferred;
  const auto sums =
      std::async(policy, [&] { return FileSums(bytes_, header.tables_start); }).share();
  const auto check_sums = [&] {
    refuse_if(sums.get().whole != header.sums, "the file is damaged: its checksum is wrong");
  };
  Sums built_from{};
  try {
    Archive archive(bytes_.part<u8>(header.tables_start, size - kSlack - header.tables_start));
    if (header.layout == kLayout) archive(built_from, tables_.emplace());
  } catch (const std::exception&) {
    check_sums();
    throw;
  }
  check_sums();
  refuse_if(tables_ && built_from != sums.get().spec,
            "the file's tables are not those of its spec");
}

CompiledFile::CompiledFile(const std::shared_ptr<MappedFile>& file) : CompiledFile(file->bytes()) {
  file->verify_with([](const Table<u8>& bytes) {
    const auto header = load<Header>(bytes.data());
    return FileSums(bytes, sizeof header).whole == header.sums;
  });
  file_ = file;
  if (tables_) tables_->encoding.file = file;
}

Buffer<u8> CompiledFile::make(std::string_view spec, CompiledTables tables) {
  Buffer<u8> out;
  const auto align = [&] { out.fill(0, (0 - out.size()) % Archive::kAlignment); };
  out.fill(0, sizeof(Header));
  out.append(bytes_of(spec), spec.size());
  align();
  const size_t tables_start = out.size();
  Archive archive(out);
  Sums built_from = sums_of({&out[sizeof(Header)], out.end()});
  archive(built_from, tables);
  align();
  out.fill(0, kSlack);
  refuse_if(out.size() > kMostBytes,
            "the compiled file would exceed the limit of 4,294,967,296 bytes");
  Header header{kMagic, kFormat, {}, out.size(), spec.size(), kLayout, tables_start};
  std::memcpy(out.data(), &header, sizeof header);
  header.sums = FileSums(out, tables_start).whole;
  std::memcpy(out.data(), &header, sizeof header);
  return out;
}

std::string_view CompiledFile::spec() const {
  return view_of(&bytes_[sizeof(Header)], load<Header>(bytes_.data()).spec_size);
}

}  // namespace piecemill
