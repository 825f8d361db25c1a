// GrammarBuilder::Finish.

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "common/error_details.h"
#include "scheduler/text/grammar/grammar_builder.h"
#include "scheduler/text/lark/client_lark.h"
#include "scheduler/text/output/argument_types.h"
#include "scheduler/text/schema/value_writer.h"

namespace quire::scheduler {
namespace {

using lark::Effort;

constexpr size_t kMaxSourceBytes = size_t{2} << 20;
constexpr size_t kStepsPerSource = 8'000'000;
constexpr size_t kStepsPerGrammar = 4 * kStepsPerSource;
constexpr size_t kStepsPerCheck = 20'000;

// llguidance's first line. The rest quotes the grammar.
std::string Summary(const absl::Status& error) {
  const std::string_view message = MessageOf(error);
  const size_t cause = message.find("\nerror: ");
  const auto line = [](std::string_view text) {
    return lark::Excerpt(text.substr(0, text.find('\n')));
  };
  return cause == std::string_view::npos
             ? line(message)
             : line(message) + " " + line(message.substr(cause + 8));
}

// The sets of values that one argument may take. With no `name`, it is any that
// is not listed.
std::vector<const lark::ValueSet*> ValuesOf(
    const lark::ValueSet& arguments, const std::optional<std::string>& name,
    Effort& effort) {
  std::vector<const lark::ValueSet*> values;
  for (const lark::ObjectSet& object : arguments.objects) {
    effort.Spend(1 + object.members.size() * (1 + object.others.size()) / 4);
    for (const lark::ObjectSet::Member& member : object.members) {
      if (member.name == name) values.push_back(member.value);
    }
    for (const lark::ObjectSet::Others& others : object.others) {
      if (others.names.patterns.empty() &&
          !(name && std::ranges::count(others.names.not_texts, *name) > 0)) {
        values.push_back(others.value);
      }
    }
  }
  return values;
}

// More alternatives for a rule: the keywords of `sets` as Python spells them.
std::string PythonKeywords(const std::vector<const lark::ValueSet*>& sets,
                           Effort& effort) {
  std::set<std::string> allowed;
  for (const lark::ValueSet* set : sets) {
    if (!effort.Spend(set->constants.size())) break;
    for (const Json* value : set->constants) {
      if (value->is_null() || value->boolean() != nullptr)
        allowed.insert(value->Dump());
    }
  }
  std::string options;
  for (const Keyword& keyword : kKeywords) {
    if (allowed.contains(std::string(keyword.json)))
      options += " | " + lark::Literal(keyword.python);
  }
  return options;
}

}  // namespace

class GrammarBuilder::Assembly {
 public:
  Assembly(const GrammarBuilder& builder, const GrammarCheck& check,
           WorkMeter& meter)
      : builder_(builder),
        check_(check),
        meter_(meter),
        writer_(meter),
        uses_of_(builder.sources_.size()),
        bodies_(builder.uses_.size()) {
    for (size_t i = 0; i < builder.uses_.size(); ++i) {
      uses_of_[builder.uses_[i].source].push_back(i);
    }
  }

  absl::StatusOr<std::string> Finish() {
    // Exact sources come first, so that the others cannot use up their steps.
    for (const bool exact : {true, false}) {
      for (size_t i = 0; i < uses_of_.size(); ++i) {
        if (IsExact(i) == exact) QUIRE_RETURN_IF_ERROR(Settle(i, Translate(i)));
      }
    }
    absl::StatusOr<std::string> grammar = Whole();
    if (!IsRefusal(grammar.status()) || uses_of_.empty()) return grammar;
    // Find the sources at fault. If none is, they are too much together.
    for (const bool alone : {true, false}) {
      for (size_t i = 0; i < uses_of_.size(); ++i) {
        if (alone) {
          QUIRE_RETURN_IF_ERROR(Settle(i, CheckAlone(i)));
        } else if (!IsExact(i)) {
          QUIRE_RETURN_IF_ERROR(Settle(i, grammar.status()));
        }
      }
      grammar = Whole();
      if (!IsRefusal(grammar.status())) return grammar;
    }
    const std::string& field = builder_.sources_[0].field;
    return InvalidField(uses_of_.size() > 1 ? TopLevelName(field) : field, "{}",
                        MessageOf(grammar.status()));
  }

 private:
  bool IsExact(size_t source) const {
    return builder_.sources_[source].enforcement == Enforcement::kExact;
  }

  // Whether the client's text is at fault, and not the meter or the server.
  bool IsRefusal(const absl::Status& status) {
    return absl::IsInvalidArgument(status) && meter_.Check().ok();
  }

  // Turns a source's error into the client's, or does without the source.
  absl::Status Settle(size_t source, const absl::Status& status) {
    if (!IsRefusal(status)) return status;
    if (IsExact(source)) {
      return InvalidField(builder_.sources_[source].field, "{}",
                          MessageOf(status));
    }
    for (const size_t use : uses_of_[source]) {
      Effort effort(meter_, kStepsPerSource);
      bodies_[use] = Anything(builder_.uses_[use], effort);
      QUIRE_RETURN_IF_ERROR(effort.status());
    }
    return absl::OkStatus();
  }

  // What stands for `use` if its schema says nothing.
  std::string Anything(const Use& use, Effort& effort) {
    const std::pair key(use.kind, use.string_mark);
    if (const auto known = anything_.find(key); known != anything_.end()) {
      return known->second;
    }
    const Use unlisted = {use.kind, 0, std::nullopt, use.string_mark};
    std::vector<std::string> names = WriteSchema(
        "{}", /*is_tool=*/true, /*exact=*/true, {&unlisted}, effort);
    return effort.ok() ? anything_[key] = names[0] : "";
  }

  absl::Status Translate(size_t index) {
    const Source& source = builder_.sources_[index];
    if (uses_of_[index].empty()) return absl::OkStatus();
    if (source.text.size() > kMaxSourceBytes) {
      return InvalidArgument("has {} bytes; the limit is {}",
                             source.text.size(), kMaxSourceBytes);
    }
    Effort effort(meter_, std::min(steps_left_, kStepsPerSource));
    std::vector<const Use*> uses;
    for (const size_t use : uses_of_[index])
      uses.push_back(&builder_.uses_[use]);
    std::vector<std::string> bodies;
    if (source.kind == Source::Kind::kRegex) {
      bodies = {WriteRegex(source.text, effort)};
    } else if (source.kind == Source::Kind::kChoice) {
      bodies = {WriteChoice(source.text, effort)};
    } else if (source.kind == Source::Kind::kLark) {
      bodies = {WriteLark(source.text, effort)};
    } else {
      bodies =
          WriteSchema(source.text, source.kind == Source::Kind::kParameters,
                      IsExact(index), uses, effort);
    }
    steps_left_ -= std::min(steps_left_, effort.steps());
    QUIRE_RETURN_IF_ERROR(effort.status());
    for (size_t i = 0; i < uses.size(); ++i) {
      bodies_[uses_of_[index][i]] = std::move(bodies[i]);
    }
    return absl::OkStatus();
  }

  static Json Parse(std::string_view text, Effort& effort) {
    if (!effort.Spend(text.size() / 4)) return {};
    absl::StatusOr<Json> json = Json::Parse(text, "it", effort.memory());
    if (json.ok()) return *std::move(json);
    effort.Fail("has malformed JSON: {}", MessageOf(json.status()));
    return {};
  }

  // Returns a rule's body for each use, unless the effort fails.
  std::vector<std::string> WriteSchema(std::string_view text, bool is_tool,
                                       bool exact,
                                       const std::vector<const Use*>& uses,
                                       Effort& effort) {
    const Json document = Parse(text, effort);
    lark::SchemaPool pool(exact, effort);
    const lark::Schema& root = *lark::ReadSchema(document, pool);
    const std::deque<lark::ValueSet> graph = lark::BuildValueGraph(
        root,
        {is_tool,
         [&](const std::string& name) { return HasText(name, effort); }},
        pool, writer_);
    if (graph.front().empty()) {
      effort.Fail("allows no {}", is_tool ? "object" : "value");
    }
    std::map<std::string, lark::ValueWriter> writers;
    std::vector<std::string> names;
    for (const Use* use : uses) {
      if (!effort.ok()) break;
      lark::ValueWriter& values =
          writers
              .try_emplace(use->string_mark,
                           lark::Notation{is_tool, use->string_mark}, writer_,
                           effort)
              .first->second;
      if (use->kind == Use::Kind::kWhole) {
        names.push_back(values.Write(graph.front()));
        continue;
      }
      const auto sets = ValuesOf(graph.front(), use->argument, effort);
      names.push_back(sets.empty() && !exact ? Anything(*use, effort)
                      : use->kind == Use::Kind::kStringArgument
                          ? values.WriteBareStrings(sets)
                          : values.WriteNonStrings(sets) +
                                PythonKeywords(sets, effort));
    }
    return names;
  }

  std::string WriteRegex(std::string_view pattern, Effort& effort) {
    const absl::StatusOr<lark::Regex> regex =
        lark::Regex::Parse(pattern, effort);
    if (!regex.ok()) {
      effort.Fail("cannot be enforced: it has {}", MessageOf(regex.status()));
      return "";
    }
    std::string name = lark::WriteWholeMatches(*regex, writer_, effort);
    RequireText(name, effort);
    return name;
  }

  std::string WriteChoice(std::string_view list, Effort& effort) {
    const Json texts = Parse(list, effort);
    if (!effort.ok()) return "";
    std::vector<std::string> literals;
    for (const Json& text : *texts.array()) {
      if (!effort.Hold(64 + 2 * text.string()->size())) break;
      literals.push_back(Literal(*text.string()));
    }
    if (literals.empty()) effort.Fail("is empty, and so allows no text");
    return writer_.Terminal(lark::Join(literals, " | "), effort);
  }

  // A sub-grammar has names and %ignore of its own.
  std::string WriteLark(std::string_view text, Effort& effort) {
    const auto add = [&](std::string lark) {
      effort.Hold(2 * lark.size());
      subgrammars_.push_back(std::move(lark));
      return lark::SubgrammarName(subgrammars_.size());
    };
    const auto add_schema = [&](std::string_view schema) {
      const Use whole;
      const std::vector<std::string> names = WriteSchema(
          schema, /*is_tool=*/false, /*exact=*/true, {&whole}, effort);
      if (!effort.ok()) return std::string();
      return add(writer_.Complete("start: " + names[0], effort));
    };
    std::string name = "@" + add(lark::VetLark(text, add_schema, effort));
    RequireText(name, effort);
    return name;
  }

  // The rest of the grammar may let an output start that can never end.
  void RequireText(const std::string& name, Effort& effort) {
    const absl::StatusOr<bool> has_text = HasText(name, effort);
    if (!has_text.ok()) {
      effort.Fail("{}", MessageOf(has_text.status()));
    } else if (!*has_text) {
      effort.Fail("allows no text");
    }
  }

  absl::StatusOr<bool> HasText(const std::string& name, Effort& effort) {
    if (!effort.ok()) return effort.status();
    if (const auto known = has_text_.find(name); known != has_text_.end()) {
      return known->second;
    }
    const bool is_subgrammar = name.starts_with('@');
    const auto attempt = [&](std::string_view more) {
      absl::Status status =
          Checked(fmt::format("start: {}{}", name, more), is_subgrammar, effort)
              .status();
      if (!absl::IsInvalidArgument(status)) effort.Update(status);
      return status;
    };
    absl::StatusOr<bool> result = true;
    if (!attempt("").ok()) {
      const absl::Status with_way_out = attempt(" | \"?\"");
      result = with_way_out.ok() ? absl::StatusOr<bool>(false) : with_way_out;
    }
    if (effort.ok()) has_text_.emplace(name, result);
    return result;
  }

  absl::StatusOr<std::string> Checked(std::string_view rules,
                                      bool with_subgrammars, Effort& effort) {
    std::vector<std::string> grammars = {writer_.Complete(rules, effort)};
    if (with_subgrammars) {
      grammars.insert(grammars.end(), subgrammars_.begin(), subgrammars_.end());
    }
    effort.Spend(kStepsPerCheck + grammars[0].size() / 4);
    QUIRE_RETURN_IF_ERROR(effort.status());
    std::string grammar = lark::GrammarList(grammars);
    MemoryCharge copies(meter_);
    QUIRE_RETURN_IF_ERROR(copies.Add(3 * grammar.size()));
    absl::Status status = check_(grammar);
    if (status.ok()) return grammar;
    if (!absl::IsInvalidArgument(status)) return status;
    return InvalidArgument("cannot be enforced: {}", Summary(status));
  }

  absl::Status CheckAlone(size_t source) {
    // The source's uses may all match nothing.
    std::string rules = "start: \"?\"";
    for (const size_t use : uses_of_[source]) rules += " | " + bodies_[use];
    Effort effort(meter_, kStepsPerGrammar);
    return Checked(rules, builder_.sources_[source].kind == Source::Kind::kLark,
                   effort)
        .status();
  }

  absl::StatusOr<std::string> Whole() {
    std::string rules = builder_.rules_;
    for (size_t use = 0; use < bodies_.size(); ++use) {
      rules += fmt::format("{}: {}\n", builder_.NameOfUse(use), bodies_[use]);
    }
    Effort effort(meter_, kStepsPerGrammar);
    return Checked(rules, /*with_subgrammars=*/true, effort);
  }

  const GrammarBuilder& builder_;
  const GrammarCheck& check_;
  WorkMeter& meter_;
  lark::LarkWriter writer_;
  size_t steps_left_ = kStepsPerGrammar;
  std::vector<std::vector<size_t>> uses_of_;  // By source.
  std::vector<std::string> bodies_;           // By use.
  std::vector<std::string> subgrammars_;
  std::map<std::string, absl::StatusOr<bool>> has_text_;
  std::map<std::pair<Use::Kind, std::string>, std::string> anything_;
};

absl::StatusOr<std::string> GrammarBuilder::Finish(const GrammarCheck& check,
                                                   WorkMeter& meter) const {
  absl::StatusOr<std::string> grammar = Assembly(*this, check, meter).Finish();
  // The meter's error may have been taken for the client's.
  if (!grammar.ok()) QUIRE_RETURN_IF_ERROR(meter.Check());
  return grammar;
}

}  // namespace quire::scheduler
