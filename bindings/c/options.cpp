// The C API's options, and their table.
#include <iomanip>
#include <sstream>

#include "handles.h"
#include "impasto/operators.h"

using namespace impasto;
using namespace impasto::bindings;

namespace {

/// Holds the texts of a row of the table, with the zero bytes that C needs.
struct OptionTexts {
  std::string name;
  std::string help;
  std::string needs;
};

/// Returns a model without metadata, which leaves every option at the table's own default.
Model plain_model() {
  ModelBuilder builder;
  builder.output("y", builder.add("Identity", {builder.input("x", DataType::Float32, {1})}));
  return builder.build();
}

}  // namespace

ImpastoStatus impasto_option_info(size_t index, ImpastoOptionInfo* info) {
  return guarded([&] {
    static const std::vector<OptionTexts> texts = [] {
      std::vector<OptionTexts> all;
      for (const OptionInfo& option : option_table())
        all.push_back({std::string(option.name), std::string(option.help), std::string(option.needs)});
      return all;
    }();
    ImpastoOptionInfo row{};
    if (index < texts.size()) {
      const OptionInfo& option = option_table()[index];
      const std::vector<double> numbers = Options().numbers(option.name, plain_model());
      row = {.name = texts[index].name.c_str(),
             .help = texts[index].help.c_str(),
             .needs = texts[index].needs.c_str(),
             .flags = (option.is_live ? IMPASTO_OPTION_LIVE : 0) |
                      (option.is_effect ? IMPASTO_OPTION_EFFECT : 0) |
                      (option.is_for_hosts ? IMPASTO_OPTION_FOR_HOSTS : 0),
             .number_count = static_cast<std::uint32_t>(numbers.size()),
             .low = option.slider.low,
             .high = option.slider.high,
             .initial = numbers.empty() ? 0 : numbers[0]};
    }
    write_sized(row, info, "info");
  });
}

ImpastoStatus impasto_options_create(ImpastoOptions** options) {
  return create(options, [] { return Options(); });
}

ImpastoStatus impasto_options_set_numbers(ImpastoOptions* options, const char* name, const double* numbers,
                                          size_t count) {
  return guarded([&] {
    const std::span given = required_span(numbers, count, "numbers");
    required(options, "options")->set(required(name, "name"), std::vector(given.begin(), given.end()));
  });
}

ImpastoStatus impasto_options_set_text(ImpastoOptions* options, const char* name, const char* text) {
  return guarded([&] {
    required(options, "options")->set(required(name, "name"), std::string(required(text, "text")));
  });
}

ImpastoStatus impasto_options_parse(ImpastoOptions* options, const char* text) {
  return guarded([&] {
    Options changed = *required(options, "options");
    std::istringstream words(required(text, "text"));
    while (!(words >> std::ws).eof()) {
      std::string name;
      while (words.peek() != EOF && words.peek() != '=' && std::isspace(words.peek()) == 0)
        name += static_cast<char>(words.get());
      std::ranges::replace(name, '-', '_');
      if (std::string value; words.get() == '=') {
        words >> std::quoted(value, '"', /*escape=*/'\0');  // A backslash is part of a path.
        changed.set(name, value);
      } else {
        changed.set(name, std::vector{1.0});
      }
    }
    static_cast<Options&>(*options) = std::move(changed);
  });
}

ImpastoStatus impasto_options_set_model(ImpastoOptions* options, const char* name,
                                        const ImpastoModel* model) {
  return guarded(
      [&] { required(options, "options")->set(required(name, "name"), Model(*required(model, "model"))); });
}

ImpastoStatus impasto_options_set_tensor(ImpastoOptions* options, const char* name,
                                         const ImpastoTensor* tensor) {
  return guarded([&] { required(options, "options")->set(required(name, "name"), assignment_of(tensor)); });
}

void impasto_options_release(ImpastoOptions* options) { delete options; }
