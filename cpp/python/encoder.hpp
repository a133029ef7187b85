// An engine bound to one call's options, as `piecemill.engine.Encoder` describes.
#pragma once

#include "engine/batch.hpp"
#include "python/columns.hpp"

namespace piecemill {

// An engine, and a Python int for each id that has been returned in a list.
class PythonEngine : public Engine {
 public:
  using Engine::Engine;
  py::object list_of(std::span<const i32> ids);

 private:
  std::vector<py::object> ints_{1};
};

class Encoder {
 public:
  Encoder(std::shared_ptr<PythonEngine> engine, const py::object& plan);

  py::object encode(py::handle text, py::handle pair) const;
  py::object encode_array(py::handle text, py::handle pair) const;
  py::object count(py::handle text) const;
  py::tuple encode_aligned(py::handle text, py::handle pair) const;
  py::tuple encode_rows(py::handle texts, py::handle pairs, bool aligned) const;
  py::dict encode_padded(py::handle texts, py::handle pairs, const py::tuple& padding) const;
  py::object count_rows(py::handle texts) const;
  py::dict surfaces(py::handle text) const;
  py::list words(py::handle text) const;

  // For tests: every place where the text may be cut, and what it gives when cut at some of them.
  std::vector<size_t> seams(py::handle text) const;
  py::tuple encode_cut(py::handle text, std::vector<size_t> cuts, bool as_threads) const;

  PythonEngine& engine() const { return *engine_; }
  const Plan& plan() const { return plan_; }

 private:
  void run(Batch& batch, const Batch::Texts& texts) const;
  void run_one(Batch& batch, py::handle text, py::handle pair) const;
  // Returns the number of rows.
  size_t run_many(Batch& batch, py::handle texts, py::handle pairs) const;

  std::shared_ptr<PythonEngine> engine_;
  Plan plan_;
  // The text alone, for counting.
  Plan bare_plan_;
};

}  // namespace piecemill
