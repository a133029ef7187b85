// Wraps the core's Decoder for Python. It implements `piecemill.rows.engine.Decoder`.
#pragma once

#include "base/mapped_file.hpp"
#include "base/object_pool.hpp"
#include "python/bindings.hpp"
#include "stages/decode/decoder.hpp"

namespace piecemill {

// Whether `source` is a list, a tuple, or a 1-D array of int32 or int64.
bool is_ids(py::handle source);

// Converts any Python integer to an id. One that overflows 64 bits raises KeyError at once, unless
// unknown ids are skipped.
i64 id_of(py::handle item, Decoder::Options options);

// Raises KeyError(id), which is how every engine reports an unknown id.
[[noreturn]] void raise_unknown(py::handle id);

// Caches the `str` of each token that a stream has returned by its fast path. The GIL guards the
// cache. Free-threaded builds do not use it, as threads would contend for the reference counts.
class TokenStrs {
 public:
  // Filling the table now means that no step of a stream has to wait for a page fault.
  explicit TokenStrs(size_t ids) : table_(ids, Use::kDense), by_id_(table_.data(), ids) {
    std::ranges::fill(by_id_, nullptr);
  }
  TokenStrs(const TokenStrs&) = delete;
  TokenStrs& operator=(const TokenStrs&) = delete;
  ~TokenStrs() {
    for (PyObject* const text : by_id_) Py_XDECREF(text);
  }

  std::span<PyObject*> by_id() const { return by_id_; }

 private:
  Table<PyObject*> table_;
  std::span<PyObject*> by_id_;
};

class PythonDecoder {
 public:
  // `file` is the compiled file that holds the decoder's tables, if they were not built in memory.
  explicit PythonDecoder(Decoder decoder, std::shared_ptr<const MappedFile> file = nullptr)
      : decoder_(std::move(decoder)), file_(std::move(file)), spare_(allowed_cpus()) {}

  void check_file() const {
    if (file_) file_->check_unchanged();
  }

  // Returns a `str`, or `bytes` with `keep_bad_bytes`.
  py::object decode(py::handle ids, Decoder::Options options) const;

  // `decode_rows` takes a list or tuple of rows, or a 2-D array. `decode_ragged` takes the fields
  // of a Ragged. For any other input they return a null object, and Python code handles the call.
  py::object decode_rows(py::handle rows, Decoder::Options options) const;
  py::object decode_ragged(py::handle ids, py::handle bounds, Decoder::Options options) const;

  // Reads the ids from `source` into a borrowed buffer, and returns use(ids).
  template <class Use>
  auto with_ids(py::handle source, Decoder::Options options, const Use& use) const {
    const Scratch scratch(*this);
    return use(read(source, options, scratch->ids));
  }

  const Decoder& decoder() const { return decoder_; }
  std::span<PyObject*> token_strs() const {
    if (kFreeThreaded) return {};
    return (token_strs_ ? *token_strs_ : token_strs_.emplace(decoder_.size())).by_id();
  }

 private:
  struct Buffers {
    Buffer<i64> ids;
    Buffer<u8> text;
    Buffer<u16> units;
  };

  // The buffers that one call borrows. They are reused by the next call unless they have grown
  // large.
  struct Scratch : ObjectPool<Buffers>::Lease {
    explicit Scratch(const PythonDecoder& owner) : Lease(owner.spare_.borrow_own()) {
      owner.check_file();
    }
    Scratch(const Scratch&) = delete;
    Scratch& operator=(const Scratch&) = delete;
    ~Scratch();
  };

  std::span<const i64> read(py::handle source, Decoder::Options options, Buffer<i64>& ids) const;
  py::object text_of(std::span<const i64> ids, Decoder::Options options, Buffers& buffers) const;
  template <class Read>
  py::object texts_of(size_t rows, Decoder::Options options, const Read& read_row) const;

  Decoder decoder_;
  std::shared_ptr<const MappedFile> file_;
  mutable ObjectPool<Buffers> spare_;
  mutable std::optional<TokenStrs> token_strs_;
};

}  // namespace piecemill
