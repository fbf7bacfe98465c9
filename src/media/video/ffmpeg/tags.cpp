#include "media/video/ffmpeg/tags.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "base/text.h"

namespace impasto::video::ffmpeg {
namespace {

std::vector<const AVDictionaryEntry*> entries_of(const AVDictionary* dictionary) {
  std::vector<const AVDictionaryEntry*> entries;
  for (const AVDictionaryEntry* entry = nullptr;
       (entry = av_dict_get(dictionary, "", entry, AV_DICT_IGNORE_SUFFIX)) != nullptr;)
    entries.push_back(entry);
  return entries;
}

/// Copies the chapters that overlap the output. `start_timestamp` is the input time that maps to 0, and
/// `length` is the output's duration, both in seconds.
void copy_chapters(const AVFormatContext& from, AVFormatContext& to, double start_timestamp, double length) {
  if (from.nb_chapters == 0) return;
  to.chapters = static_cast<AVChapter**>(allocated(av_mallocz(from.nb_chapters * sizeof(void*))));
  for (const AVChapter* chapter : std::span(from.chapters, from.nb_chapters)) {
    const auto time = [&](double seconds) { return ticks_of(seconds, chapter->time_base); };
    const std::int64_t start = std::max<std::int64_t>(chapter->start - time(start_timestamp), 0);
    const std::int64_t end = std::min<std::int64_t>(chapter->end - time(start_timestamp), time(length));
    if (end <= start) continue;
    AVChapter& copy =
        *(to.chapters[to.nb_chapters++] = static_cast<AVChapter*>(allocated(av_mallocz(sizeof(AVChapter)))));
    copy = {chapter->id, chapter->time_base, start, end, nullptr};
    check(av_dict_copy(&copy.metadata, chapter->metadata, 0));
  }
}

/// Rewrites the timecode tag so that it names the first frame that is kept, at the output's frame rate.
void shift_timecode(AVDictionary*& tags, Rational old_rate, AVRational new_rate, double start) {
  const AVDictionaryEntry* tag = av_dict_get(tags, "timecode", nullptr, 0);
  AVTimecode before{};
  if (tag == nullptr || av_timecode_init_from_string(&before, {old_rate.numerator, old_rate.denominator},
                                                     tag->value, nullptr) < 0)
    return;
  // The tolerance is in frames. A decimal time may fall just after the frame that it means.
  constexpr double kTolerance = 1e-3;
  const double first = std::round(before.start * av_q2d(new_rate) / old_rate.value()) +
                       std::ceil(start * av_q2d(new_rate) - kTolerance);
  AVTimecode after{};
  const int flags = static_cast<int>(before.flags) | AV_TIMECODE_FLAG_24HOURSMAX;
  if (first > INT_MAX / 2 || av_timecode_init(&after, new_rate, flags, static_cast<int>(first), nullptr) < 0)
    return;
  std::array<char, AV_TIMECODE_STR_SIZE> text{};
  check(av_dict_set(&tags, "timecode", av_timecode_make_string(&after, text.data(), 0), 0));
}

/// Returns whether FFmpeg writes a tag to MP4 or MOV as its own atom, without the table of free-form keys.
bool has_own_atom(std::string_view key, const AVOutputFormat& format) {
  if (is_any_of<std::string_view>(key, {"album", "artist", "comment", "copyright", "creation_time", "date",
                                        "encoder", "genre", "keywords", "location", "timecode", "title"}))
    return true;
  if (is_named(format, {"mov"})) return is_any_of<std::string_view>(key, {"make", "model"});
  return is_any_of<std::string_view>(
      key, {"album_artist", "compilation", "composer", "description", "disc", "episode_id", "episode_sort",
            "gapless_playback", "grouping", "hd_video", "lyrics", "media_type", "network", "season_number",
            "show", "synopsis", "tmpo", "track"});
}

/// Enables the table of free-form keys (`use_metadata_tags`) only if a tag needs it, since fewer players read
/// it and it cannot hold cover art.
void choose_quicktime_tags(const AVFormatContext& output, Dictionary& muxer_options, Notes& notes) {
  std::vector<std::string> free_form;
  for (const AVDictionaryEntry* entry : entries_of(output.metadata)) {
    // The demuxer repeats a tag under its language, as in "title-eng".
    const std::string key = lower_case(entry->key);
    if (!has_own_atom(key.substr(0, key.find('-')), *output.oformat)) free_form.emplace_back(entry->key);
  }
  if (free_form.empty()) return;
  if (std::ranges::none_of(std::span(output.streams, output.nb_streams),
                           [](const AVStream* stream) { return is_attached_pic(*stream); }))
    return muxer_options.set("movflags", "+use_metadata_tags");
  notes.add(fmt::format("dropped the tags {}, which FFmpeg cannot write beside a cover; MKV holds both",
                        free_form));
}

}  // namespace

void copy_stream_metadata(const AVStream& from, AVStream& to) {
  to.disposition = from.disposition;
  for (const AVDictionaryEntry* entry : entries_of(from.metadata)) {
    const std::string key = lower_case(entry->key);
    const auto starts = [&](std::string_view start) { return key.starts_with(start); };
    if (std::ranges::none_of(
            std::array{"alpha_mode", "bps", "duration", "encoder", "number_of_", "rotate", "_statistics"},
            starts))
      check(av_dict_set(&to.metadata, entry->key, entry->value, 0));
  }
}

void copy_tags(const ContainerSource& input, AVFormatContext& output, AVStream& video,
               Dictionary& muxer_options, const Context& context) {
  const VideoOptions& options = context.options;
  check(av_dict_copy(&output.metadata, input.container().metadata, 0));
  for (const char* stale : {"compatible_brands", "major_brand", "minor_version"})
    av_dict_set(&output.metadata, stale, nullptr, 0);
  copy_stream_metadata(input.video(), video);
  copy_chapters(input.container(), output, input.start_timestamp(),
                options.end.value_or(INFINITY) - options.start);
  for (AVDictionary** tags : {&output.metadata, &video.metadata})
    shift_timecode(*tags, input.info().frame_rate, video.avg_frame_rate, options.start);
  if (is_quicktime(*output.oformat)) choose_quicktime_tags(output, muxer_options, context.notes);
}

}  // namespace impasto::video::ffmpeg
