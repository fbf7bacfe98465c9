#include "impasto/options.h"

#include <algorithm>

#include "base/fail.h"
#include "options/table.h"

namespace impasto {

Options::Options(Spelling spelling, PictureReader read_picture)
    : spelling_(spelling), read_picture_(std::move(read_picture)) {}

void Options::set(std::string_view name, const OptionValue& value) {
  const OptionRow& row = find_row(name);
  const OptionInfo& option = row.info;
  const OptionArgument argument(*this, option, value);
  if (row.store != nullptr) row.store(*this, argument);
  if (row.numbers != nullptr) {
    const std::vector<double> given = argument.numbers();
    const std::span<double> members = row.numbers(*this);
    for (std::size_t i = 0; i < members.size(); ++i) members[i] = given[i % given.size()];
  }
  if (row.flag != nullptr) row.flag(*this) = row.numbers != nullptr || argument.is_on();
  if (option.implies_need && !is_given(option.needs)) find_row(option.needs).flag(*this) = true;
  given_.insert(option.name);
}

void Options::assign(std::string_view name, const std::string& key, const std::string& text) {
  const OptionValue value = text;
  set(name, Assignment{key, OptionArgument(*this, find_option(name), value).read_value(text)});
}

bool Options::is_on(std::string_view name) const {
  const OptionRow& row = find_row(name);
  return row.flag != nullptr ? row.flag(const_cast<Options&>(*this)) : is_given(name);
}

void Options::turn(std::string_view name, bool on) {
  const OptionRow& row = find_row(name);
  if (row.flag == nullptr) fail("{} turns no effect on", spelt(name));
  row.flag(*this) = on;
  std::erase_if(given_,
                [&](std::string_view given) { return given == name || find_option(given).needs == name; });
}

std::vector<double> Options::numbers(std::string_view name, const Model& model) const {
  const OptionRow& row = find_row(name);
  if (row.numbers == nullptr) return {};
  Options complete = *this;
  complete.effects.settings = effects.settings.with_defaults(with_metadata(frames, model.info()).edges);
  const std::span<const double> members = row.numbers(complete);
  return {members.begin(), members.end()};
}

void Options::check() const {
  for (const std::string_view name : given_) {
    const std::string_view needs = find_option(name).needs;
    if (!needs.empty() && !is_on(needs)) fail("{} has no effect without {}", spelt(name), spelt(needs));
  }
}

void Options::check_groups(std::initializer_list<OptionGroup> groups, std::string_view user) const {
  for (const std::string_view name : given_) {
    if (std::ranges::count(groups, find_option(name).group) == 0)
      fail("{} has no option '{}'", user, spelt(name));
  }
  check();
}

Model Options::styled(const Model& model) const {
  if (styles.empty()) return model;
  if (styles.size() > 1) fail("only the viewer takes more than one {}", spelt("style"));
  const NamedTensors parameters = style_of(model, styles[0].second);
  if (parameters.empty()) fail("the model has no norms with parameters, so it has no style to replace");
  return model.with_weights(parameters);
}

std::string Options::spelt(std::string_view name) const {
  std::string text(name);
  if (spelling_ == Spelling::Keyword) return text;
  std::ranges::replace(text, '_', '-');
  return "--" + text;
}

std::string Options::explain(const Note& note) const {
  if (note.option.empty()) return note.text;
  const auto row = std::ranges::find(option_rows(), note.option, &OptionRow::member);
  return fmt::format("{} ({} changes that)", note.text,
                     spelt(row != option_rows().end() ? row->info.name : std::string_view(note.option)));
}

}  // namespace impasto
