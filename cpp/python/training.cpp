// Bindings of the trainers. Their steps are small enough for Python to show progress between them.
#include <map>

#include "python/encoder.hpp"
#include "training/merge_learner.hpp"
#include "training/unigram_trainer.hpp"

namespace piecemill {
namespace {

u32 threads_of(const Encoder& encoder) {
  return std::min(encoder.engine().threads(), allowed_cpus());
}

void add_texts(WordCounter& counter, const Encoder& encoder, const py::handle& texts) {
  const auto column = Column::of(texts);
  const WithoutGil unlocked;
  counter.add(encoder.engine().pipeline(), encoder.plan().parsing, column->rows);
}

// Counts each code point in the words. Spaces count as "▁" if the vocabulary writes them that way.
std::map<u32, u64> count_characters(const Words& words, const Encoder& encoder) {
  const WithoutGil unlocked;
  const Table<u64> counts(utf8::kCodePoints, Use::kSparse);
  for (size_t word = 0; word < words.size(); ++word) {
    utf8::for_each(words.texts[word], [&](u32 code) { counts[code] += words.counts[word]; });
  }
  if (const u32 marker = encoder.engine().model().vocab().spelling.space_marker; marker != 0) {
    counts[marker] += std::exchange(counts[' '], 0);
  }
  std::map<u32, u64> found;
  for (u32 code = 0; code < utf8::kCodePoints; ++code) {
    if (counts[code] > 0) found[code] = counts[code];
  }
  return found;
}

// Returns the pieces as UTF-8, because pybind11 would drop a leading U+FEFF from UTF-32 as a byte
// order mark.
std::vector<std::pair<std::string, double>> pieces_of(const UnigramTrainer& trainer) {
  std::vector<std::pair<std::string, double>> pieces;
  for (const auto& [codes, score] : trainer.pieces()) {
    std::string text;
    for (const char32_t code : codes) utf8::append(code, text);
    pieces.emplace_back(std::move(text), score);
  }
  return pieces;
}

}  // namespace

void bind_training(py::module_& module) {
  using namespace piece_class;
  bind_numbers(module, "PieceClass",
               {{"DROPPED", kDropped},
                {"ALONE", kAlone},
                {"OPENS", kOpens},
                {"ANY", kAny},
                {"INHERITS", kInherits}});
  py::class_<Words>(module, "Words", py::is_final())
      .def("__len__", &Words::size)
      .def("characters", count_characters)
      .def("cut", [](const Words& words, const Encoder& encoder, const std::string& classes,
                     bool byte_level) {
        const WithoutGil unlocked;
        const bool raw = encoder.engine().model().vocab().spelling.bytes;
        return cut_words(words, classes, byte_level && !raw);
      });
  py::class_<WordCounter>(module, "WordCounter", py::is_final())
      .def(py::init([](const Encoder& encoder, size_t most_bytes) {
        return std::make_unique<WordCounter>(threads_of(encoder), most_bytes);
      }))
      .def("add", add_texts)
      .def("finish", &WordCounter::finish, py::call_guard<WithoutGil>());
  py::class_<MergeLearner>(module, "MergeLearner", py::is_final())
      .def(py::init([](const Words& words, const Encoder& encoder, std::vector<u32> lengths,
                       u32 longest, size_t most_merges) {
        const WithoutGil unlocked;
        return std::make_unique<MergeLearner>(words, encoder.engine().model(), std::move(lengths),
                                              longest, most_merges, threads_of(encoder));
      }))
      .def("learn", [](MergeLearner& learner, size_t count) {
        return bytes_from([&] {
          const WithoutGil unlocked;
          return learner.learn(count);
        }());
      });
  py::class_<UnigramTrainer>(module, "UnigramTrainer", py::is_final())
      .def(py::init([](const Words& words, const Encoder& encoder, u32 longest, size_t most_seeds,
                       const std::vector<std::u32string>& taken) {
        const WithoutGil unlocked;
        return std::make_unique<UnigramTrainer>(
            words, longest, most_seeds, std::set(taken.begin(), taken.end()), threads_of(encoder));
      }))
      .def("__len__", &UnigramTrainer::size)
      .def("estimate",
           [](UnigramTrainer& trainer, size_t fewest) {
             const WithoutGil unlocked;
             trainer.estimate(fewest);
           })
      .def("prune",
           [](UnigramTrainer& trainer, size_t count) {
             const WithoutGil unlocked;
             trainer.prune(count);
           })
      .def("pieces", pieces_of);
}

}  // namespace piecemill
