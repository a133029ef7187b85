// Subword regularization: `sample` and `nbest` for one text, without the post-processor.
#include "models/sampling.hpp"

#include "engine/whole_words.hpp"
#include "python/encoder.hpp"

namespace piecemill {
namespace {

constexpr size_t kSampledUnitsWithGil = 2048;

void walk(const Encoder& encoder, const Source& source, Workspace& workspace, const auto& on_token,
          const auto& on_word) {
  WholeWords consumer(encoder.engine().model(), on_token, on_word);
  encoder.engine().pipeline().walk({source, 0, source.size, nullptr}, encoder.plan().parsing,
                                   consumer, workspace.scratch.pipeline);
}

py::object listed(const Buffer<u32>& ids) {
  return list_of({reinterpret_cast<const i32*>(ids.data()), ids.size()});
}

// Runs the pipeline, and calls cut(job, scratch) to sample the ids of each word.
py::object sample(const Encoder& encoder, py::handle text, const auto& cut) {
  const Source source = source_of(text.ptr());
  const Engine::CallerLease workspace(encoder.engine());
  Buffer<u32>& ids = workspace->scratch.ids;
  {
    const WithoutGil unlocked(source.size > kSampledUnitsWithGil);
    double carry = 0;
    size_t words = 0;
    const auto on_word = [&](Word word) {
      if (++words % 1024 == 0) checkpoint();
      cut(ExactWord{word, encoder.plan().parsing.allowed, ids, nullptr, carry},
          workspace->scratch.model);
    };
    walk(encoder, source, *workspace.get(), [&](u32 id) { ids.push(id); }, on_word);
  }
  return listed(ids);
}

template <class Kind>
const Kind& model_of(const Encoder& encoder) {
  return dynamic_cast<const Kind&>(encoder.engine().model());
}

}  // namespace

PythonEngine::~PythonEngine() { delete all_merges_.load(); }

// Threads that race here each build the table, and all then use the one that was finished first.
const AllMerges& PythonEngine::all_merges() {
  const AllMerges* first = all_merges_;
  if (first != nullptr) return *first;
  const py::object merges = spec_model_.attr("merges");
  const bool given = !merges.is_none();
  auto built = std::make_unique<const AllMerges>(
      dynamic_cast<const Bpe&>(model()),
      given ? items_of<Bpe::Merge>(merges) : std::vector<Bpe::Merge>(),
      given ? std::vector<double>() : items_of<double>(spec_model_.attr("scores")));
  return all_merges_.compare_exchange_strong(first, built.get()) ? *built.release() : *first;
}

py::object Encoder::sample_paths(py::handle text, double alpha, u64 seed) const {
  const auto& model = model_of<Unigram>(*this);
  Random rng(seed);
  return sample(*this, text, [&](const ExactWord& job, ModelScratch& scratch) {
    sample_path(model, job, alpha, rng.fork(), scratch);
  });
}

py::object Encoder::drop_merges(py::handle text, double dropout, u64 seed) const {
  const AllMerges& merges = engine_->all_merges();
  const auto& model = model_of<Bpe>(*this);
  Random rng(seed);
  MergeDropper dropper;
  return sample(*this, text, [&](const ExactWord& job, ModelScratch& scratch) {
    dropper.sample(model, merges, job, dropout, rng, scratch);
  });
}

py::list Encoder::nbest(py::handle text, size_t n) const {
  const Source source = source_of(text.ptr());
  const Engine::CallerLease workspace(*engine_);
  ModelScratch& scratch = workspace->scratch.model;
  BestPaths paths(model_of<Unigram>(*this), plan_.parsing.allowed, n);
  {
    const WithoutGil unlocked(source.size * n > kSampledUnitsWithGil);
    walk(
        *this, source, *workspace.get(), [&](u32 id) { paths.add_token(id); },
        [&](Word word) { paths.add_word(word, scratch); });
  }
  py::list rows;
  Buffer<u32>& ids = workspace->scratch.ids;
  for (size_t rank = 0; rank < paths.size(); ++rank) {
    ids.clear();
    paths.emit(rank, scratch, ids);
    rows.append(listed(ids));
  }
  return rows;
}

}  // namespace piecemill
