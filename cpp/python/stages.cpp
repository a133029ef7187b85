// Constructors for the stages that `piecemill.native` assembles into a pipeline.
#include "engine/pipeline.hpp"
#include "python/bindings.hpp"
#include "stages/normalize/char_map.hpp"
#include "stages/normalize/charsmap.hpp"
#include "stages/normalize/rewrites.hpp"
#include "stages/normalize/short_texts.hpp"
#include "stages/split/automaton_splitter.hpp"
#include "stages/split/pattern_scanner.hpp"
#include "stages/split/splitters.hpp"

namespace piecemill {
namespace {

template <class T>
using Shared = std::shared_ptr<T>;

template <class T>
void bind_opaque(py::module_& module, const char* name) {
  std::ignore = py::class_<T, Shared<T>>(module, name, py::is_final());
}

// Binds a function that makes a Derived from these arguments, and returns it as a Base.
template <class Base, class Derived, class... Arguments>
void factory(py::module_& module, const char* name, const auto&... names) {
  const auto make = [](Arguments... arguments) -> Shared<Base> {
    return std::make_shared<Derived>(std::forward<Arguments>(arguments)...);
  };
  module.def(name, make, names...);
}

void bind_tables(py::module_& module) {
  py::class_<CharTable>(module, "CharTable", py::is_final())
      .def(py::init(
               [](const py::object& rows) { return CharTable(items_of<CharTable::Range>(rows)); }),
           "rows"_a);
  py::class_<CharMapping>(module, "CharMapping", py::is_final())
      .def(py::init([](const py::object& keys, const py::object& bounds, const py::object& values) {
             return CharMapping(Table(items_of<u32>(keys)), Table(items_of<u32>(bounds)),
                                Table(items_of<u32>(values)));
           }),
           "keys"_a, "bounds"_a, "values"_a);
}

void bind_char_steps(py::module_& module) {
  bind_opaque<CharStep>(module, "CharStep");
  bind_numbers(module, "CharAction",
               {{"DELETED", MapCharacters::kDeleted},
                {"PADDED", MapCharacters::kPadded},
                {"BECOMES_SPACE", MapCharacters::kBecomesSpace}});
  factory<CharStep, MapCharacters, CharTable, CharMapping>(module, "map_characters", "actions"_a,
                                                           "replaced"_a);
  factory<CharStep, GraphemeCharsmap, std::string_view, CharTable>(module, "grapheme_charsmap",
                                                                   "charsmap"_a, "graphemes"_a);
  factory<CharStep, LongestCharsmap, std::string_view, const std::vector<std::string>&>(
      module, "longest_charsmap", "charsmap"_a, "protected"_a);
  module.def(
      "unicode_form",
      [](CharMapping decompositions, CharTable classes,
         const py::object& compositions) -> Shared<CharStep> {
        return std::make_shared<UnicodeForm>(
            std::move(decompositions), std::move(classes),
            Table(items_of<UnicodeForm::Composition>(compositions)));
      },
      "decompositions"_a, "combining_classes"_a, "compositions"_a);
}

void bind_finders(py::module_& module) {
  bind_opaque<Finder>(module, "Finder");
  factory<Finder, LiteralFinder, std::string_view>(module, "literal_finder", "text"_a);
  factory<Finder, SpaceRunFinder>(module, "space_run_finder");
  factory<Finder, RegexFinder, std::string_view>(module, "regex_finder", "pattern"_a);
}

void bind_rewrites(py::module_& module) {
  bind_opaque<Rewrite>(module, "Rewrite");
  module.def(
      "char_map",
      [](const std::vector<Shared<CharStep>>& steps) -> Shared<Rewrite> {
        return std::make_shared<CharMap>(
            std::vector<Shared<const CharStep>>(steps.begin(), steps.end()));
      },
      "steps"_a);
  factory<Rewrite, Replace, Shared<Finder>, std::string_view>(module, "replace", "finder"_a,
                                                              "content"_a);
  factory<Rewrite, SqueezeSpaces>(module, "squeeze_spaces");
  bind_numbers(module, "TrimSide", {{"LEFT", Trim::kLeft}, {"RIGHT", Trim::kRight}});
  factory<Rewrite, Trim, CharTable>(module, "trim", "sides"_a);
  factory<Rewrite, SpellBytes>(module, "spell_bytes");
  using When = Affix::When;
  bind_enum<When>(module, "When",
                  {{"ALWAYS", When::kAlways},
                   {"NONEMPTY", When::kNonempty},
                   {"NONBLANK", When::kNonblank},
                   {"ABSENT", When::kAbsent},
                   {"ABSENT_AND_FIRST", When::kAbsentAndFirst},
                   {"FIRST", When::kFirst}});
  factory<Rewrite, Affix, std::string_view, bool, When>(module, "affix", "content"_a, "in_front"_a,
                                                        "when"_a);
  module.def("normalize", normalize, "steps"_a, "texts"_a);
}

void bind_splitters(py::module_& module) {
  bind_opaque<Splitter>(module, "Splitter");
  bind_numbers(module, "WordClass",
               {{"DROPPED", word_class::kDropped},
                {"ALONE", word_class::kAlone},
                {"SECOND_KIND", word_class::kSecondKind}});
  factory<Splitter, ClassSplitter, CharTable>(module, "class_splitter", "classes"_a);
  factory<Splitter, LengthSplitter, size_t>(module, "length_splitter", "length"_a);
  factory<Splitter, ScriptSplitter, CharTable>(module, "script_splitter", "scripts"_a);
  using Behavior = MatchSplitter::Behavior;
  // These have the same names as in `tokenizer.json`.
  bind_enum<Behavior>(module, "Behavior",
                      {{"Removed", Behavior::kRemoved},
                       {"Isolated", Behavior::kIsolated},
                       {"MergedWithPrevious", Behavior::kWithPrevious},
                       {"MergedWithNext", Behavior::kWithNext},
                       {"Contiguous", Behavior::kContiguous}});
  factory<Splitter, MatchSplitter, Shared<Finder>, Behavior, bool>(
      module, "match_splitter", "finder"_a, "behavior"_a, "invert"_a);

  using namespace pattern_class;
  bind_numbers(module, "PatternClass",
               {{"LETTER", kLetter},
                {"DIGIT", kDigit},
                {"SPACE", kSpace},
                {"NEWLINE", kNewline},
                {"CAPITAL", kCapital},
                {"LOWERCASE", kLowercase},
                {"MARK", kMark}});
  bind_enum<PatternFamily>(module, "PatternFamily",
                           {{"GPT2", PatternFamily::kGpt2},
                            {"CL100K", PatternFamily::kCl100k},
                            {"O200K", PatternFamily::kO200k}});
  module.def(
      "pattern_scanner",
      [](PatternFamily family, u32 digits, bool contractions, bool long_s, bool whole_last_space,
         CharTable classes) -> Shared<Splitter> {
        const PatternRules rules{family, digits, contractions, long_s, whole_last_space};
        return std::make_shared<PatternScanner>(rules, std::move(classes));
      },
      "family"_a, "digits"_a, "contractions"_a, "long_s"_a, "whole_last_space"_a, "classes"_a);
}

void bind_automata(py::module_& module) {
  module.attr("MOST_SYMBOLS") = AutomatonSplitter::kMostSymbols;
  bind_numbers(module, "RegexNode",
               {{"END", RegexNode::kEnd},
                {"TAKE", RegexNode::kTake},
                {"IF_MATCHES", RegexNode::kIfMatches},
                {"IF_AFTER", RegexNode::kIfAfter}});
  py::class_<SplitRule>(module, "SplitRule", py::is_final())
      .def(py::init([](const py::object& nodes, u16 start, MatchSplitter::Behavior behavior,
                       bool invert, bool on_bytes) {
             return SplitRule{items_of<RegexNode>(nodes), start, behavior, invert, on_bytes};
           }),
           "nodes"_a, "start"_a, "behavior"_a, "invert"_a, "on_bytes"_a);
  module.def(
      "automaton_splitter",
      [](const std::vector<SplitRule>& rules, CharTable characters,
         const std::array<u8, 64>& continuations, const py::object& members) {
        const SymbolSets alphabet{py::len(members[py::int_(0)]), items_of<u8>(members)};
        return AutomatonSplitter::build(rules, alphabet, {std::move(characters), continuations});
      },
      "rules"_a, "characters"_a, "continuations"_a, "members"_a);
}

// Each row is an added token of the spec and the text that it matches.
using AddedRows = std::vector<std::pair<py::object, std::string>>;

AddedMatcher make_matcher(const AddedRows& rows, const AddedRules& rules) {
  const py::str names[] = {"id", "single_word", "lstrip", "rstrip", "special"};
  const auto& [id, single_word, lstrip, rstrip, special] = names;
  std::vector<AddedToken> tokens;
  tokens.reserve(rows.size());
  for (const auto& row : rows) {
    const auto flag = [&](const py::str& name) { return row.first.attr(name).cast<bool>(); };
    tokens.push_back({.id = row.first.attr(id).cast<u32>(),
                      .text = row.second,
                      .single_word = flag(single_word),
                      .lstrip = flag(lstrip),
                      .rstrip = flag(rstrip),
                      .special = flag(special)});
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

Pipeline make_pipeline(CharTable added_classes, bool longest_added_first,
                       const AddedRows& raw_tokens, const std::vector<Shared<Rewrite>>& normalizers,
                       const AddedRows& normalized_tokens, const py::object& steps,
                       const std::vector<std::string>& triggers, const py::object& fallback_steps,
                       bool needs_origins, bool allows_chunks, bool unmarks_spaces) {
  const AddedRules rules{std::move(added_classes), longest_added_first};
  std::vector<AddedToken> fallback_tokens;
  fallback_tokens.reserve(triggers.size());
  for (const std::string& text : triggers)
    fallback_tokens.push_back({0, text, false, false, false, false});
  return Pipeline({.raw_tokens = make_matcher(raw_tokens, rules),
                   .normalizers = {normalizers.begin(), normalizers.end()},
                   .normalized_tokens = make_matcher(normalized_tokens, rules),
                   .steps = steps_from(steps),
                   .fallback_triggers = {std::move(fallback_tokens), rules},
                   .fallback_steps = steps_from(fallback_steps),
                   .needs_origins = needs_origins,
                   .allows_chunks = allows_chunks,
                   .unmarks_spaces = unmarks_spaces});
}

}  // namespace

void bind_stages(py::module_& module) {
  bind_tables(module);
  bind_char_steps(module);
  bind_finders(module);
  bind_rewrites(module);
  bind_splitters(module);
  bind_automata(module);
  bind_numbers(module, "AddedClass",
               {{"WORD", AddedRules::kWord}, {"STRIPPED", AddedRules::kStripped}});
  py::class_<Pipeline>(module, "Pipeline", py::is_final())
      .def(py::init(&make_pipeline), "added_classes"_a, "longest_added_first"_a, "raw_tokens"_a,
           "normalizers"_a, "normalized_tokens"_a, "steps"_a, "fallback_triggers"_a,
           "fallback_steps"_a, "needs_origins"_a, "allows_chunks"_a, "unmarks_spaces"_a);
}

}  // namespace piecemill
