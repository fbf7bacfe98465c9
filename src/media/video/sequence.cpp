#include "media/video/sequence.h"

#include <cctype>
#include <charconv>
#include <cmath>
#include <deque>
#include <future>
#include <numeric>

#include "base/fail.h"
#include "base/text.h"
#include "media/video/picture_source.h"

namespace impasto {
namespace video {
namespace {

namespace fs = std::filesystem;

/// Decodes several pictures ahead, since each decoder uses one thread.
class SequenceSource final : public Source {
 public:
  SequenceSource(const fs::path& name, const Context& context) : context_(context) {
    // The tolerance is in frames. A decimal time may fall just after the frame that it means.
    constexpr double kTolerance = 1e-3;
    const VideoOptions& options = context.options;
    const std::map<std::int64_t, fs::path> all = sequence_files(name);
    if (all.empty()) fail("cannot read {}: no file has such a name", utf8(name));
    const double rate = picture_rate(options).value();
    for (double index = 0; const auto& file : all) {
      if (index >= options.start * rate - kTolerance &&
          index < options.end.value_or(INFINITY) * rate - kTolerance)
        files_.emplace_back(file);
      ++index;
    }
    const std::int64_t missing = all.rbegin()->first - all.begin()->first + 1 - std::ssize(all);
    if (missing > 0)
      context.notes.add(fmt::format("the sequence skips {} of its numbers, which take no time", missing));
    info_ = stream_of_pictures(std::ssize(files_), options);
  }

  const StreamInfo& info() const override { return info_; }

  std::optional<Frame> read(const std::stop_token& /*stop*/) override {
    constexpr int kMaxAhead = 8;
    const std::size_t ahead = std::min(thread_count(context_.options), kMaxAhead);
    while (reads_.size() < ahead && next_ + reads_.size() < files_.size()) {
      reads_.push_back(std::async(ahead > 1 ? std::launch::async : std::launch::deferred, read_whole_picture,
                                  files_[next_ + reads_.size()].second));
    }
    if (reads_.empty()) return std::nullopt;
    const auto picture = std::make_shared<Picture>(reads_.front().get());
    reads_.pop_front();
    const auto& [number, file] = files_[next_];
    if (picture->is_cut_off) fail("cannot read {}: the file is cut off", utf8(file));
    picture->animation = {};
    if (next_ == 0) info_.sample_aspect_ratio = pixel_aspect(*picture);
    return Frame{.texture = picture_texture(picture->pixels),
                 .memory = picture,
                 .pts = static_cast<std::int64_t>(next_++),
                 .duration = 1,
                 .number = number,
                 .metadata = picture};
  }

  void skip_towards(double seconds, const std::stop_token& /*stop*/) override {
    constexpr double kFramesBefore = 64;  // This covers the neighbours that any chain of models needs.
    const double first = seconds * info_.frame_rate.value() - kFramesBefore;
    if (first <= static_cast<double>(next_)) return;
    reads_.clear();
    next_ = static_cast<std::size_t>(first);
  }

 private:
  static Rational pixel_aspect(const Picture& picture) {
    constexpr int kScale = 27 * 11 * 200;  // This makes the ratios of NTSC and PAL exact.
    const double aspect = picture.resolution ? picture.resolution->y / picture.resolution->x : 1;
    if (!(aspect > 0.1 && aspect < 10) || std::abs(aspect - 1) < 1e-3) return {1, 1};
    const auto numerator = static_cast<int>(std::lround(aspect * kScale));
    const int common = std::gcd(numerator, kScale);
    return {numerator / common, kScale / common};
  }

  Context context_;
  std::vector<std::pair<std::int64_t, fs::path>> files_;
  std::size_t next_ = 0;
  std::deque<std::future<Picture>> reads_;
  StreamInfo info_;
};

}  // namespace

std::optional<SequencePattern> SequencePattern::parse(const fs::path& name) {
  constexpr int kMaxDigits = 18;
  const std::string text = utf8(name.filename());
  for (std::size_t sign = text.find('%'); sign != std::string::npos; sign = text.find('%', sign + 1)) {
    const char* end = &text[sign + 1];
    int digits = 0;
    if (*end == '0') end = std::from_chars(end, text.data() + text.size(), digits).ptr;
    // A word, as in "50%discount", is no place for a number.
    if (*end == 'd' && std::isalpha(static_cast<unsigned char>(end[1])) == 0 && digits <= kMaxDigits)
      return SequencePattern{name.parent_path(), text.substr(0, sign), digits, end + 1};
  }
  return std::nullopt;
}

fs::path SequencePattern::file(std::int64_t number) const {
  return folder / utf8_path(fmt::format("{}{:0{}}{}", prefix, number, std::max(digits, 1), suffix));
}

std::unique_ptr<Source> open_sequence_source(const fs::path& name, const Context& context) {
  return std::make_unique<SequenceSource>(name, context);
}

}  // namespace video

bool is_sequence(const std::filesystem::path& name) {
  std::error_code missing;
  return has_picture_ending(name) && video::SequencePattern::parse(name) &&
         !std::filesystem::exists(name, missing);
}

std::map<std::int64_t, std::filesystem::path> sequence_files(const std::filesystem::path& name) {
  std::map<std::int64_t, std::filesystem::path> files;
  const std::optional<video::SequencePattern> pattern = video::SequencePattern::parse(name);
  if (!pattern) return files;
  std::error_code missing;
  for (const auto& entry : std::filesystem::directory_iterator(pattern->folder / ".", missing)) {
    const std::string text = utf8(entry.path().filename());
    std::int64_t number = -1;
    std::from_chars(text.data() + std::min(pattern->prefix.size(), text.size()), text.data() + text.size(),
                    number);
    const std::string expected = utf8(pattern->file(number).filename());
    // An exact name wins over one whose extension is in another case.
    if (number >= 0 && text.starts_with(pattern->prefix) &&
        (text == expected || (lower_case(text) == lower_case(expected) && !files.contains(number))))
      files[number] = pattern->folder / entry.path().filename();
  }
  return files;
}

}  // namespace impasto
