// Options by name, for programs that take them from a user. One table defines them for the command line,
// every binding, the viewer's panel and docs/options.md.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <limits>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "impasto/effects.h"

namespace impasto {

enum class OptionGroup : std::uint8_t {
  Session,  ///< How the network runs. Only these serve raw tensors too.
  Values,   ///< What the model's numbers mean.
  Feeding,  ///< How pictures and other values reach the model.
  Result,   ///< What happens to the model's result.
  Effects,
};

enum class OptionType : std::uint8_t {
  Switch,
  Number,
  Triple,  ///< One number for all colours or layers, or one for each of three.
  Range,
  Size,
  OpenSize,  ///< A size of which one side may be left out, or be 0.
  Choice,
  Text,
  File,
  Model,       ///< A model file, or the name of a bundled model.
  Models,      ///< Any number of models, which are given one by one.
  Assignment,  ///< A key with numbers, a picture or a tensor. It may be given several times.
};

/// One row of the table.
struct OptionInfo {
  static constexpr double kUnbounded = std::numeric_limits<double>::infinity();

  std::string_view name;  ///< The command line spells it with `-` for `_`.
  OptionGroup group = OptionGroup::Session;
  OptionType type = OptionType::Switch;
  /// Shows the value in help texts, such as "LOW..HIGH". For a choice, it lists the words with `|` between
  /// them.
  std::string_view form;
  std::string_view help;
  ValueRange limits{-kUnbounded, kUnbounded};  ///< The bounds of each number.
  bool excludes_zero = false;
  ValueRange slider = limits;  ///< The numbers that a slider should offer.
  /// The option without which this one has no effect. If `implies_need`, giving this one turns that one on.
  std::string_view needs;
  bool implies_need = false;
  std::string_view opposite;  ///< The command line's flag that turns this switch off.
  /// Whether it describes a frame's place in a sequence, which the program and the viewer know themselves.
  bool is_for_hosts = false;
  bool is_stored = false;  ///< Whether a model's metadata can hold it.
  bool is_live = false;    ///< Whether it may change between frames.
  bool is_effect = false;  ///< Whether it turns an effect on, as `Options::turn` does.
};

std::span<const OptionInfo> option_table();
/// Refuses an unknown name.
const OptionInfo& find_option(std::string_view name);

/// The value of an option of the type `Assignment`. The key names an input, or counts a channel from 1.
struct Assignment {
  std::string key;
  Tensor value;
};

/// A switch is the number 0 or 1. Any option also takes text as the command line spells it, such as "0..255",
/// "256x256" or "mask=holes.npy". An option that names a model also takes a loaded one.
using OptionValue = std::variant<std::vector<double>, std::string, Assignment, Model>;
using NamedOptions = std::vector<std::pair<std::string, OptionValue>>;

/// Fills the library's option structures by name.
class Options {
 public:
  /// Messages spell a name as "out_range" or as "--out-range".
  enum class Spelling : std::uint8_t { Keyword, Flag };
  /// The engine links no codec, so it reads a picture that an assignment names with the caller's function.
  using PictureReader = std::function<Tensor(const std::filesystem::path&)>;

  /// A file that an option has named.
  struct Source {
    std::filesystem::path file;
    bool is_model = false;
  };

  explicit Options(Spelling spelling = Spelling::Keyword, PictureReader read_picture = {});

  /// Reads any file that the value names. Refuses an unknown name and an unsuitable value, and then changes
  /// nothing.
  void set(std::string_view name, const OptionValue& value);
  /// Feeds an input whose name may itself hold "=". `text` is numbers or names a file.
  void assign(std::string_view name, const std::string& key, const std::string& text);
  bool is_given(std::string_view name) const { return given_.contains(name); }
  const std::vector<Source>& sources() const { return sources_; }

  /// Refuses an option that has no effect, because what it needs is off.
  void check() const;
  /// Also refuses any option outside these groups. `user` completes "... has no option 'name'".
  void check_groups(std::initializer_list<OptionGroup> groups, std::string_view user) const;

  // These serve a panel of controls.
  bool is_on(std::string_view name) const;
  /// Turns an effect on or off, and keeps its numbers.
  void turn(std::string_view name, bool on);
  /// Gives the current numbers of a live option, with this model's defaults. It is empty for an assignment.
  std::vector<double> numbers(std::string_view name, const Model& model) const;

  /// Gives the model with the norm parameters of the option `style`, if that is given. Refuses several
  /// styles.
  Model styled(const Model& model) const;

  std::string spelt(std::string_view name) const;
  /// Gives the note's text, and names the option that overrides it.
  std::string explain(const Note& note) const;

  SessionOptions session;
  FrameOptions frames;
  EffectOptions effects;
  std::vector<std::pair<std::string, Model>> styles;  ///< The models of the option `style`, with their names.

 private:
  friend class OptionArgument;

  Spelling spelling_;
  PictureReader read_picture_;
  std::set<std::string_view, std::less<>> given_;
  std::vector<Source> sources_;
};

/// An `Effect` that is made from named options, and takes changes by name. The bindings are thin layers over
/// it.
class Filter : public Effect {
 public:
  /// Refuses options that have no effect.
  Filter(const Model& model, const Queue& queue, Options options);

  const Options& options() const { return options_; }
  /// Changes live options for the frames that follow. Refuses an option that is not live or whose effect is
  /// off, and an unsuitable value, and then changes nothing.
  void change(const NamedOptions& changes);

 private:
  using Effect::set;  // It would bypass `options`.

  Options options_;
};

/// Gives the name that the option `precision` has for it.
std::string_view name_of(Precision precision);

}  // namespace impasto
