// The option table. A new option is one row here, after which docs/options.md is generated again.
#include "options/table.h"

#include <algorithm>

#include "base/fail.h"

namespace impasto {
namespace {

using Group = OptionGroup;
using Type = OptionType;
using Given = const OptionArgument&;

constexpr ValueRange kFromZero{0, OptionInfo::kUnbounded};

std::span<double> one(double& number) { return {&number, 1}; }
std::span<double> one(std::optional<double>& number) { return one(number ? *number : number.emplace()); }

void store_channels(Options& to, const OptionArgument& given) {
  for (const auto& [channel, value] : given.channels()) to.frames.channels[channel] = value;
}

void store_inputs(Options& to, const OptionArgument& given) {
  for (const auto& [name, value] : given.assignments()) to.frames.extra_inputs[name] = value;
}

void update_inputs(Effect& effect, const Options& changed) {
  effect.set_inputs(changed.frames.extra_inputs, changed.frames.channels);
}

void update_effects(Effect& effect, const Options& changed) { effect.set(changed.effects.settings); }

constexpr OptionRow kRows[] = {
    {.info = {.name = "precision",
              .group = Group::Session,
              .type = Type::Choice,
              .form = "auto|fp32|mixed|fp16|bf16",
              .help = "The number format of the network. auto is fp16 on a GPU, and fp32 on the CPU and for "
                      "frames of more than 10 bits."},
     .store = [](Options& to, Given given) { to.session.precision = given.choice<Precision>(); }},
    {.info = {.name = "memory",
              .group = Group::Session,
              .type = Type::Number,
              .form = "MB",
              .help = "The most working memory, in units of 2^20 bytes. A larger frame runs in tiles.",
              .limits = kFromZero,
              .excludes_zero = true},
     .store = [](Options& to, Given given) { to.session.memory_limit = given.count(1 << 20); }},
    {.info = {.name = "tile",
              .group = Group::Session,
              .type = Type::Number,
              .form = "N",
              .help = "Runs in tiles of about this many pixels a side, whatever the memory.",
              .limits = kFromZero,
              .excludes_zero = true},
     .store = [](Options& to, Given given) { to.session.tile_side = given.count(); }},
    {.info = {.name = "no_fuse",
              .group = Group::Session,
              .type = Type::Switch,
              .help = "Runs each primitive as a kernel of its own, to find a fault."},
     .store = [](Options& to, Given given) { to.session.fuse = !given.is_on(); }},
    {.info = {.name = "range",
              .group = Group::Values,
              .type = Type::Range,
              .form = "LOW..HIGH",
              .help = "The values that the model takes for black and white. By default they are detected.",
              .is_stored = true},
     .store = [](Options& to, Given given) { to.frames.range = given.range(); }},
    {.info = {.name = "out_range",
              .group = Group::Values,
              .type = Type::Range,
              .form = "LOW..HIGH",
              .help = "The values that the model gives for black and white. By default they are detected.",
              .is_stored = true},
     .store = [](Options& to, Given given) { to.frames.out_range = given.range(); }},
    {.info = {.name = "mean",
              .group = Group::Values,
              .type = Type::Triple,
              .form = "A,B,C",
              .help = "Is subtracted from the input, in the model's range and colour order.",
              .is_stored = true},
     .store = [](Options& to, Given given) { to.frames.mean = given.numbers(); }},
    {.info = {.name = "std",
              .group = Group::Values,
              .type = Type::Triple,
              .form = "A,B,C",
              .help = "The standard deviation, by which the input is then divided.",
              .is_stored = true},
     .store = [](Options& to, Given given) { to.frames.deviation = given.numbers(); }},
    {.info = {.name = "bgr",
              .group = Group::Values,
              .type = Type::Switch,
              .help = "The model takes and gives blue first.",
              .opposite = "rgb",
              .is_stored = true},
     .store = [](Options& to, Given given) { to.frames.bgr = given.is_on(); }},
    {.info = {.name = "linear",
              .group = Group::Values,
              .type = Type::Switch,
              .help = "The model takes and gives linear light.",
              .opposite = "srgb",
              .is_stored = true},
     .store = [](Options& to, Given given) { to.frames.linear = given.is_on(); }},
    {.info = {.name = "output",
              .group = Group::Values,
              .type = Type::Text,
              .form = "NAME",
              .help = "The model's output that makes the picture. NAME:4..6 picks channels, counted from 1.",
              .is_stored = true},
     .store = [](Options& to, Given given) { to.frames.output = given.text(); }},
    {.info = {.name = "fit",
              .group = Group::Feeding,
              .type = Type::Choice,
              .form = "auto|tile|resize",
              .help =
                  "How a picture reaches a model that cannot take its size: in blended tiles, or resized.",
              .is_stored = true},
     .store = [](Options& to, Given given) { to.frames.fit = given.choice<Fitting>(); }},
    {.info = {.name = "lab",
              .group = Group::Feeding,
              .type = Type::Switch,
              .help = "The model is a colouriser: it takes L or grey, and gives the a and b of CIELAB.",
              .is_stored = true},
     .store = [](Options& to, Given given) { to.frames.lab = given.is_on(); }},
    {.info = {.name = "stacked_frames",
              .group = Group::Feeding,
              .type = Type::Switch,
              .help = "The input's channels hold several frames, and no guides.",
              .is_stored = true},
     .store = [](Options& to, Given given) { to.frames.stacked_frames = given.is_on(); }},
    {.info = {.name = "channel",
              .group = Group::Feeding,
              .type = Type::Assignment,
              .form = "N=VALUE",
              .help = "Feeds the input's Nth channel, counted from 1, with numbers or a picture: a noise "
                      "level, a mask or a guide.",
              .is_stored = true},
     .store = store_channels,
     .update = update_inputs,
     .member = "channels"},
    {.info = {.name = "set",
              .group = Group::Feeding,
              .type = Type::Assignment,
              .form = "NAME=VALUE",
              .help = "Feeds another input of the model with numbers, a picture or a tensor."},
     .store = store_inputs,
     .update = update_inputs,
     .member = "extra_inputs"},
    {.info = {.name = "wrap",
              .group = Group::Feeding,
              .type = Type::Switch,
              .help = "Keeps a repeating texture seamless: past each edge, the model sees the opposite one."},
     .store = [](Options& to, Given given) { to.frames.wrap = given.is_on(); }},
    {.info = {.name = "then",
              .group = Group::Result,
              .type = Type::Models,
              .form = "MODEL",
              .help = "A further model, which takes the result so far. It may be given any number of times."},
     .store = [](Options& to, Given given) { to.frames.then.push_back(given.model()); }},
    {.info = {.name = "scale",
              .group = Group::Result,
              .type = Type::Number,
              .form = "F",
              .help = "The result's size against the picture's. The default is the model's own scale.",
              .limits = kFromZero,
              .excludes_zero = true},
     .store = [](Options& to, Given given) { to.frames.scale = given.number(); }},
    {.info = {.name = "size",
              .group = Group::Result,
              .type = Type::OpenSize,
              .form = "WxH",
              .help =
                  "The result's exact size, in square pixels. A side that is left out or 0 keeps the shape."},
     .store = [](Options& to, Given given) { to.frames.size = given.size(); }},
    {.info = {.name = "compare",
              .group = Group::Result,
              .type = Type::Switch,
              .help = "Puts the picture itself to the left of the result, at the same size."},
     .store = [](Options& to, Given given) { to.frames.compare = given.is_on(); }},
    {.info = {.name = "mask_as_alpha",
              .group = Group::Result,
              .type = Type::Switch,
              .help = "The result is the picture itself, cut out with the model's mask."},
     .store = [](Options& to, Given given) { to.frames.mask_as_alpha = given.is_on(); }},
    {.info = {.name = "steady",
              .group = Group::Result,
              .type = Type::Switch,
              .help = "A depth map keeps its range from frame to frame, as a video needs.",
              .is_for_hosts = true},
     .store = [](Options& to, Given given) { to.frames.steady = given.is_on(); }},
    {.info = {.name = "saturation",
              .group = Group::Result,
              .type = Type::Number,
              .form = "F",
              .help = "Multiplies the result's saturation. 0 is grey.",
              .limits = kFromZero,
              .slider = {0, 2}},
     .numbers = [](auto& in) { return one(in.frames.saturation); },
     .update = [](auto& effect, auto& to) { effect.set_saturation(to.frames.saturation); }},
    {.info = {.name = "hue",
              .group = Group::Result,
              .type = Type::Number,
              .form = "TURNS",
              .help = "Rotates the result's hues. 1 is a whole turn.",
              .slider = {-0.5, 0.5}},
     .numbers = [](auto& in) { return one(in.frames.hue); },
     .update = [](auto& effect, auto& to) { effect.set_hue(to.frames.hue); }},
    {.info = {.name = "contrast",
              .group = Group::Result,
              .type = Type::Number,
              .form = "F",
              .help = "Multiplies each channel's distance from its mean.",
              .limits = kFromZero,
              .slider = {0, 2}},
     .numbers = [](auto& in) { return one(in.frames.contrast); },
     .update = [](auto& effect, auto& to) { effect.set_contrast(to.frames.contrast); }},
    {.info = {.name = "lut",
              .group = Group::Result,
              .type = Type::File,
              .form = "FILE.cube",
              .help = "Looks the colours up in a 1D or 3D LUT, after the three adjustments."},
     .store = [](Options& to, Given given) { to.frames.lut = read_lut(given.file()); }},
    {.info = {.name = "blend",
              .group = Group::Effects,
              .type = Type::Model,
              .form = "MODEL",
              .help = "A model of the same shape, whose weights are interpolated with those of the first."},
     .store = [](Options& to, Given given) { to.effects.blend = given.model(); }},
    {.info = {.name = "mix",
              .group = Group::Effects,
              .type = Type::Number,
              .form = "T",
              .help = "The weight of that second model. The default is 0.",
              .limits = {0, 1},
              .needs = "blend"},
     .numbers = [](auto& in) { return one(in.effects.settings.mix); },
     .update = update_effects},
    {.info = {.name = "style",
              .group = Group::Effects,
              .type = Type::Model,
              .form = "MODEL",
              .help = "A model of the same shape, whose norms lend their scales and biases."},
     .store = [](Options& to, Given given) { to.styles.emplace_back(given.model_name(), given.model()); },
     .update = [](auto& effect, auto& to) { effect.set_style_from(to.styles.back().second); }},
    {.info = {.name = "seen_size",
              .group = Group::Effects,
              .type = Type::Size,
              .form = "WxH",
              .help = "The size at which the model sees the frame. With edges or feedback, the default is "
                      "the model's own.",
              .is_stored = true},
     .store = [](Options& to, Given given) { to.effects.seen_size = given.size(); }},
    {.info = {.name = "edges",
              .group = Group::Effects,
              .type = Type::Switch,
              .help =
                  "The model sees the frame's edges as dark lines on white, as a pix2pix generator does."},
     .flag = [](auto& in) -> bool& { return in.effects.edges; }},
    {.info = {.name = "edge_threshold",
              .group = Group::Effects,
              .type = Type::Number,
              .form = "F",
              .help = "The contrast that makes an edge. The default is the model's, or else 0.5.",
              .limits = {0, 3},
              .slider = {0, 2},
              .needs = "edges",
              .implies_need = true,
              .is_stored = true},
     .numbers = [](auto& in) { return one(in.effects.settings.edge_threshold); },
     .update = update_effects},
    {.info = {.name = "edge_intensity",
              .group = Group::Effects,
              .type = Type::Number,
              .form = "F",
              .help = "How dark the model sees the edges. The default is the model's, or else 0.5.",
              .limits = {0, 1},
              .needs = "edges",
              .implies_need = true,
              .is_stored = true},
     .numbers = [](auto& in) { return one(in.effects.settings.edge_intensity); },
     .update = update_effects},
    {.info = {.name = "edge_opacity",
              .group = Group::Effects,
              .type = Type::Number,
              .form = "F",
              .help = "How much the edges darken the result. The default is 0.",
              .limits = {0, 1},
              .needs = "edges",
              .implies_need = true},
     .numbers = [](auto& in) { return one(in.effects.settings.edge_opacity); },
     .update = update_effects},
    {.info =
         {.name = "feedback",
          .group = Group::Effects,
          .type =
              Type::Number,
          .form =
              "RATE",
          .help =
              "Turns feedback on: the next input is the output times this, with black at -1 and white at 1.",
          .limits = {0, 2}},
     .numbers = [](auto& in) { return one(in.effects.settings.feedback_rate); },
     .flag = [](auto& in) -> bool& { return in.effects.feedback; },
     .update = update_effects},
    {.info = {.name = "noise",
              .group = Group::Effects,
              .type = Type::Triple,
              .form = "A,B,C",
              .help =
                  "The amplitudes of coarse, fine and finest simplex noise, which is added to the feedback.",
              .limits = {0, 1},
              .needs = "feedback"},
     .numbers = [](auto& in) { return std::span<double>(in.effects.settings.noise); },
     .update = update_effects},
    {.info = {.name = "seconds",
              .group = Group::Effects,
              .type = Type::Number,
              .form = "T",
              .help = "The time with which that noise moves.",
              .needs = "feedback",
              .is_for_hosts = true},
     .numbers = [](auto& in) { return one(in.effects.settings.seconds); },
     .update = update_effects},
    {.info = {.name = "frame_share",
              .group = Group::Effects,
              .type = Type::Number,
              .form = "F",
              .help = "How much of each new frame is mixed into the feedback. The default is 0.",
              .limits = {0, 1},
              .needs = "feedback"},
     .numbers = [](auto& in) { return one(in.effects.settings.frame_share); },
     .update = update_effects},
    {.info = {.name = "smooth",
              .group = Group::Effects,
              .type = Type::Number,
              .form = "F",
              .help = "Turns temporal smoothing on: this much of the last result stays where the frame has "
                      "not changed.",
              .limits = {0, 0.99}},
     .numbers = [](auto& in) { return one(in.effects.settings.smoothing); },
     .flag = [](auto& in) -> bool& { return in.effects.smooths; },
     .update = update_effects},
};

}  // namespace

std::span<const OptionRow> option_rows() { return kRows; }

const OptionRow& find_row(std::string_view name) { return kRows[&find_option(name) - option_table().data()]; }

std::span<const OptionInfo> option_table() {
  static const std::vector<OptionInfo> table = [] {
    std::vector<OptionInfo> options;
    for (const OptionRow& row : kRows) {
      OptionInfo& option = options.emplace_back(row.info);
      option.is_live = row.update != nullptr;
      option.is_effect = row.flag != nullptr;
    }
    return options;
  }();
  return table;
}

const OptionInfo& find_option(std::string_view name) {
  const std::span<const OptionInfo> table = option_table();
  const auto found = std::ranges::find(table, name, &OptionInfo::name);
  if (found == table.end()) fail("there is no option {:?}", name);
  return *found;
}

std::string_view name_of(Precision precision) {
  return choices_of(find_option("precision")).at(static_cast<std::size_t>(precision));
}

}  // namespace impasto
