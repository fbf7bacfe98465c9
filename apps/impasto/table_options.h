// Turns rows of the library's option table into flags.
#pragma once

#include <functional>

#include "commands.h"
#include "option_kinds.h"

namespace impasto::cli {

inline void add_table_option(CLI::App& app, const OptionInfo& option, EngineOptions& engine) {
  Options& options = engine.options;
  const std::string flag = options.spelt(option.name);
  std::string help(option.help);
  if (option.type == OptionType::Switch) {
    const auto add_flag = [&](const std::string& name, double value, const std::string& text) {
      return app.add_flag_callback(
          name, [&options, &option, value] { options.set(option.name, std::vector{value}); }, text);
    };
    CLI::Option* on = add_flag(flag, 1, help);
    if (!option.opposite.empty())
      add_flag(options.spelt(option.opposite), 0,
               fmt::format("The opposite of {}, whatever the model's metadata says.", flag))
          ->excludes(on);
    return;
  }
  std::function<void(const std::string&)> store = [&options, &option](const std::string& text) {
    options.set(option.name, text);
  };
  if (option.name == "set")
    store = [&engine](const std::string& text) { engine.assignments.push_back(text); };
  if (option.name == "mix") {
    help += " A..B moves it through a video.";
    store = [&engine](const std::string& text) {
      const std::size_t dots = text.find("..");
      if (dots != std::string::npos) {
        engine.options.set("mix", text.substr(dots + 2));
        engine.final_mix = engine.options.effects.settings.mix;
      }
      engine.options.set("mix", text.substr(0, dots));
    };
  }
  const bool repeats =
      option.type == OptionType::Assignment || option.type == OptionType::Models || option.name == "style";
  const auto store_all = [store](const std::vector<std::string>& texts) {
    std::ranges::for_each(texts, store);
  };
  (repeats ? app.add_option_function<std::vector<std::string>>(flag, store_all, help)->allow_extra_args(false)
           : app.add_option_function<std::string>(flag, store, help))
      ->type_name(std::string(option.form));
}

/// Adds a flag for each row that satisfies `is_wanted`, and returns the new flags.
template <class Predicate>
std::vector<CLI::Option*> add_table_options(CLI::App& app, EngineOptions& engine,
                                            const Predicate& is_wanted) {
  const auto earlier = std::ssize(app.get_options());
  for (const OptionInfo& option : option_table()) {
    if (!option.is_for_hosts && is_wanted(option)) add_table_option(app, option, engine);
  }
  const std::vector<CLI::Option*> all = app.get_options();
  return {all.begin() + earlier, all.end()};
}

}  // namespace impasto::cli
