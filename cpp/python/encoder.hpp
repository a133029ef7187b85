// The encoding calls for Python. An Encoder is an engine together with one set of options, and
// implements `piecemill.rows.engine.Encoder`.
#pragma once

#include "engine/batch.hpp"
#include "python/columns.hpp"
#include "python/ints.hpp"

namespace piecemill {

class AllMerges;

// Creates instances of a Python named tuple without running Python code. Fields are matched by
// name.
template <size_t kFields>
class Record {
 public:
  Record(py::type type, const std::array<const char*, kFields>& names) : type_(std::move(type)) {
    const py::object fields = type_.attr("_fields");
    if (py::len(fields) != kFields)
      throw py::type_error("the result type does not have the fields that the core fills");
    for (size_t field = 0; field < kFields; ++field) {
      places_[field] = fields.attr("index")(names[field]).template cast<Py_ssize_t>();
    }
  }

  // The values are in the order of the constructor's names.
  py::object operator()(std::array<py::object, kFields> values) const {
    auto* const type = reinterpret_cast<PyTypeObject*>(type_.ptr());
    py::object record = checked(type->tp_alloc(type, kFields));
    for (size_t field = 0; field < kFields; ++field) {
      PyTuple_SET_ITEM(record.ptr(), places_[field], values[field].release().ptr());
    }
    return record;
  }

 private:
  py::type type_;
  std::array<Py_ssize_t, kFields> places_{};
};

// An engine, with the Python types of its results.
class PythonEngine : public Engine {
 public:
  PythonEngine(EngineTables tables, py::object spec_model, u32 threads, py::type aligned_type,
               py::type rows_type);

  PythonEngine(const PythonEngine&) = delete;
  PythonEngine& operator=(const PythonEngine&) = delete;
  ~PythonEngine();

  // The merge table for BPE dropout, which is built on first use.
  const AllMerges& all_merges();

  Record<4> aligned;
  Record<5> rows;

 private:
  py::object spec_model_;
  std::atomic<const AllMerges*> all_merges_{nullptr};
};

// Converts a `piecemill.rows.plan.Plan`.
Plan plan_from(const py::object& source);

// A converted `piecemill.rows.plan.Padding`. `narrow` selects int32 arrays instead of int64.
struct PaddedArrays : Padding {
  explicit PaddedArrays(py::handle source);
  bool narrow, type_ids, offsets;
};

class Encoder {
 public:
  Encoder(std::shared_ptr<PythonEngine> engine, const py::object& plan);

  py::object encode(py::handle text, py::handle pair) const;
  py::object encode_array(py::handle text, py::handle pair) const;
  py::object count(py::handle text) const;
  py::object encode_aligned(py::handle text, py::handle pair) const;
  py::object encode_rows(py::handle texts, py::handle pairs, bool aligned) const;
  py::dict encode_padded(py::handle texts, py::handle pairs, const PaddedArrays& padding) const;
  py::object count_rows(py::handle texts) const;
  py::dict matched_texts(py::handle text) const;
  py::list words(py::handle text) const;

  // These return one text's ids without the post-processor. They are defined in sampling.cpp.
  py::object sample_paths(py::handle text, double alpha, u64 seed) const;
  py::object drop_merges(py::handle text, double dropout, u64 seed) const;
  py::list nbest(py::handle text, size_t n) const;

  // For tests. `cut_points` lists every position at which the text may be cut into chunks, and
  // `encode_cut` encodes the text with the given cuts forced. `encode_to_stops` encodes it up to
  // each of its stops.
  std::vector<size_t> cut_points(py::handle text) const;
  py::tuple encode_cut(py::handle text, std::vector<size_t> cuts, bool as_threads) const;
  py::list encode_to_stops(py::handle text) const;

  PythonEngine& engine() const { return *engine_; }
  const Plan& plan() const { return plan_; }

 private:
  void run(Batch& batch, const Batch::Texts& texts) const;
  void run_one(Batch& batch, py::handle text, py::handle pair) const;
  // Returns the number of rows.
  size_t run_many(Batch& batch, py::handle texts, py::handle pairs) const;

  std::shared_ptr<PythonEngine> engine_;
  Plan plan_;
  // A plan with no post-processor and no truncation, for counting tokens.
  Plan bare_plan_;
};

}  // namespace piecemill
