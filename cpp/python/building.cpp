// Constructors for the parts that `piecemill.native` assembles into an engine.
#include "engine/pipeline.hpp"
#include "models/bpe.hpp"
#include "models/unigram.hpp"
#include "models/wordpiece.hpp"
#include "python/bindings.hpp"
#include "stages/char_map.hpp"
#include "stages/charsmap.hpp"
#include "stages/pattern_scanner.hpp"
#include "stages/rewrites.hpp"
#include "stages/splitters.hpp"

namespace piecemill {
namespace {

template <class T>
using Shared = std::shared_ptr<T>;
template <class T>
using Class = py::class_<T, Shared<T>>;

// Binds a function that makes a Derived from these arguments, and returns it as a Base.
template <class Base, class Derived, class... Arguments>
void factory(py::module_& module, const char* name) {
  module.def(name, [](Arguments... arguments) -> Shared<Base> {
    return std::make_shared<Derived>(std::forward<Arguments>(arguments)...);
  });
}

// Python passes enumerations as their numbers.
template <class Enum>
Enum enum_from(u8 number, Enum last) {
  if (number > static_cast<u8>(last)) throw std::invalid_argument("no such choice");
  return static_cast<Enum>(number);
}

void bind_tables(py::module_& module) {
  py::class_<CharTable>(module, "CharTable").def(py::init([](const py::object& rows) {
    return CharTable(items_of<CharTable::Range>(rows));
  }));
  py::class_<CharMapping>(module, "CharMapping")
      .def(py::init([](const py::object& keys, const py::object& bounds, const py::object& values) {
        return CharMapping(items_of<u32>(keys), items_of<u32>(bounds), items_of<u32>(values));
      }));
}

void bind_rewrites(py::module_& module) {
  std::ignore = Class<CharStep>(module, "CharStep");
  factory<CharStep, MapCharacters, CharTable, CharMapping>(module, "map_characters");
  factory<CharStep, GraphemeCharsmap, std::string_view, CharTable>(module, "grapheme_charsmap");
  factory<CharStep, LongestCharsmap, std::string_view, const std::vector<std::string>&>(
      module, "longest_charsmap");
  module.def("unicode_form",
             [](CharMapping decompositions, CharTable classes,
                const py::object& compositions) -> Shared<CharStep> {
               return std::make_shared<UnicodeForm>(
                   std::move(decompositions), std::move(classes),
                   items_of<UnicodeForm::Composition>(compositions));
             });

  std::ignore = Class<Finder>(module, "Finder");
  factory<Finder, LiteralFinder, std::string_view>(module, "literal_finder");
  factory<Finder, SpaceRunFinder>(module, "space_run_finder");
  factory<Finder, CharacterFinder, CharTable>(module, "character_finder");
  factory<Finder, RegexFinder, std::string_view>(module, "regex_finder");

  std::ignore = Class<Rewrite>(module, "Rewrite");
  module.def("char_map", [](const std::vector<Shared<CharStep>>& steps) -> Shared<Rewrite> {
    return std::make_shared<CharMap>(
        std::vector<Shared<const CharStep>>(steps.begin(), steps.end()));
  });
  factory<Rewrite, Replace, Shared<Finder>, std::string_view>(module, "replace");
  factory<Rewrite, SqueezeSpaces>(module, "squeeze_spaces");
  factory<Rewrite, Trim, CharTable>(module, "trim");
  factory<Rewrite, SpellBytes>(module, "spell_bytes");
  module.def("affix", [](std::string_view content, bool in_front, u8 when) -> Shared<Rewrite> {
    return std::make_shared<Affix>(content, in_front, enum_from(when, Affix::When::kFirst));
  });
}

void bind_splitters(py::module_& module) {
  std::ignore = Class<Splitter>(module, "Splitter");
  factory<Splitter, ClassSplitter, CharTable>(module, "class_splitter");
  factory<Splitter, LengthSplitter, size_t>(module, "length_splitter");
  factory<Splitter, ScriptSplitter, CharTable>(module, "script_splitter");
  module.def(
      "match_splitter", [](Shared<Finder> finder, u8 behavior, bool invert) -> Shared<Splitter> {
        return std::make_shared<MatchSplitter>(
            std::move(finder), enum_from(behavior, MatchSplitter::Behavior::kContiguous), invert);
      });
  module.def("space_splitter", [](bool drop_lone, const Model* in_parts) -> Shared<Splitter> {
    SpaceRules rules;
    rules.mode = drop_lone ? SpaceRules::kDropLone : SpaceRules::kEvery;
    if (in_parts != nullptr && in_parts->takes_parts()) {
      // Text that holds a special piece is kept from this splitter.
      const Vocab& vocab = in_parts->vocab();
      vocab.add_part_cuts(rules, in_parts->unk(), [&](size_t id) {
        return (vocab.is_special[id] || id == in_parts->unk()) &&
               vocab.tokens[id].find(' ') == std::string_view::npos;
      });
    }
    return std::make_shared<SpaceSplitter>(rules);
  });
  module.def("unspanned_splitter", [](const Model& model) -> Shared<Splitter> {
    if (!model.allows_extra_cuts()) return nullptr;
    SpaceRules rules = model.vocab().unspanned_cuts(model.unk(), model.spells_unknowns());
    model.vocab().add_part_cuts(rules, model.unk(),
                                [&](size_t id) { return !model.can_reach(id); });
    return std::make_shared<SpaceSplitter>(rules);
  });
  module.def("pattern_scanner",
             [](u8 family, u32 digits, bool contractions, bool long_s, bool whole_last_space,
                CharTable classes) -> Shared<Splitter> {
               const PatternRules rules{enum_from(family, PatternFamily::kDeepSeek), digits,
                                        contractions, long_s, whole_last_space};
               return std::make_shared<PatternScanner>(rules, std::move(classes));
             });
}

u32 unk_of(const py::object& model) {
  return model.attr("unk_id").cast<std::optional<u32>>().value_or(kNoId);
}

Shared<Model> make_bpe(Vocab vocab, const py::object& model) {
  const auto flag = [&](const char* name) { return model.attr(name).cast<bool>(); };
  Bpe::Options options{model.attr("continuing_subword_prefix").cast<std::string>(),
                       model.attr("end_of_word_suffix").cast<std::string>(),
                       flag("fuse_unk"),
                       flag("byte_fallback"),
                       flag("ignore_merges"),
                       !model.attr("missing_unk").is_none()};
  std::vector<Bpe::Merge> merges;
  std::optional<std::vector<double>> scores;
  if (model.attr("merges").is_none()) {
    scores = items_of<double>(model.attr("scores"));
  } else {
    merges = items_of<Bpe::Merge>(model.attr("merges"));
  }
  return std::make_shared<Bpe>(std::move(vocab), unk_of(model), merges, scores, std::move(options));
}

// `model` is one of `piecemill.spec.models`.
Shared<Model> make_model(const py::object& model, const std::vector<u32>& special, bool raw_bytes,
                         u32 space_marker, u8 reach) {
  const py::bytes kinds = model.attr("vocab").attr("kinds");
  Vocab vocab(tokens_of(model.attr("vocab")), kinds, special, {raw_bytes, space_marker});
  const auto kind = py::type::of(model).attr("__name__").cast<std::string>();
  if (kind == "BPE") return make_bpe(std::move(vocab), model);
  if (kind == "WordLevel") return std::make_shared<WordLevel>(std::move(vocab), unk_of(model));
  if (kind == "WordPiece") {
    return std::make_shared<WordPiece>(std::move(vocab), unk_of(model),
                                       model.attr("continuing_subword_prefix").cast<std::string>(),
                                       model.attr("max_input_chars_per_word").cast<size_t>(),
                                       model.attr("word_prefix").cast<std::string>());
  }
  const Unigram::Options options{
      model.attr("unk_score").cast<double>(), model.attr("byte_fallback").cast<bool>(),
      model.attr("float32_sums").cast<bool>(), enum_from(reach, Unigram::Options::kWholeText)};
  return std::make_shared<Unigram>(std::move(vocab), unk_of(model),
                                   items_of<double>(model.attr("scores")), options);
}

// Each row is an added token of the spec and the text that it matches.
AddedMatcher make_matcher(const std::vector<std::pair<py::object, std::string>>& rows,
                          const AddedRules& rules) {
  std::vector<AddedToken> tokens;
  tokens.reserve(rows.size());
  for (const auto& row : rows) {
    const auto flag = [&](const char* name) { return row.first.attr(name).cast<bool>(); };
    tokens.push_back({row.first.attr("id").cast<u32>(), row.second, flag("single_word"),
                      flag("lstrip"), flag("rstrip"), flag("special")});
  }
  return {std::move(tokens), rules};
}

std::vector<Pipeline::Step> steps_from(const py::object& stages) {
  std::vector<Pipeline::Step> steps;
  for (const py::handle stage : stages) {
    Pipeline::Step& step = steps.emplace_back();
    if (py::isinstance<Rewrite>(stage)) {
      step.rewrite = stage.cast<Shared<Rewrite>>();
    } else {
      step.splitter = stage.cast<Shared<Splitter>>();
    }
  }
  return steps;
}

// `parts` is a `piecemill.native.pipeline.Parts`.
Pipeline make_pipeline(const py::object& parts) {
  using Rows = std::vector<std::pair<py::object, std::string>>;
  const AddedRules rules{parts.attr("added_classes").cast<CharTable>(),
                         parts.attr("longest_added_first").cast<bool>()};
  const auto normalizers = parts.attr("normalizers").cast<std::vector<Shared<Rewrite>>>();
  std::vector<AddedToken> unusual;
  for (const py::handle text : parts.attr("unusual"))
    unusual.push_back({0, text.cast<std::string>(), false, false, false, false});
  return Pipeline({make_matcher(parts.attr("raw_tokens").cast<Rows>(), rules),
                   {normalizers.begin(), normalizers.end()},
                   make_matcher(parts.attr("normalized_tokens").cast<Rows>(), rules),
                   steps_from(parts.attr("steps")),
                   {std::move(unusual), rules},
                   steps_from(parts.attr("unusual_steps")),
                   parts.attr("needs_origins").cast<bool>(),
                   parts.attr("allows_chunks").cast<bool>()});
}

}  // namespace

void bind_building(py::module_& module) {
  bind_tables(module);
  bind_rewrites(module);
  Class<Model>(module, "Model").def(py::init(&make_model));
  bind_splitters(module);
  py::class_<Pipeline>(module, "Pipeline").def(py::init(&make_pipeline));
}

}  // namespace piecemill
