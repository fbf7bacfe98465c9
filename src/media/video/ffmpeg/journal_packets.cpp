#include "media/video/ffmpeg/journal_packets.h"

#include "media/pictures/bytes.h"

namespace impasto::video::ffmpeg {
namespace {

std::string_view packet_bytes(const std::uint8_t* data, std::size_t size) {
  return impasto::view_of(std::as_bytes(std::span(data, size)));
}

/// Returns the DTS of each packet: the sorted PTS, delayed by the most places that any frame is reordered.
std::vector<std::int64_t> decoding_times(const Journal& journal) {
  std::vector<std::int64_t> stored;
  std::int64_t first_duration = 0;
  journal.replay(
      [&](const EncodedFrame& frame) {
        if (stored.empty()) first_duration = std::max<std::int64_t>(frame.duration, 1);
        stored.push_back(frame.pts);
      },
      Journal::Reading::TimesOnly);
  std::vector<std::int64_t> times = stored;
  std::ranges::sort(times);
  std::int64_t delay = 0;
  for (std::int64_t i = 0; i < std::ssize(stored); ++i)
    delay =
        std::max<std::int64_t>(delay, i + 1 - (std::ranges::upper_bound(times, stored[i]) - times.begin()));
  for (; delay > 0; --delay) times.insert(times.begin(), times.front() - first_duration);
  for (std::size_t i = 1; i < times.size(); ++i) times[i] = std::max(times[i], times[i - 1] + 1);
  return times;
}

}  // namespace

void append_packet(Journal& journal, const AVPacket& packet) {
  std::string side_data;
  for (const AVPacketSideData& data : std::span(packet.side_data, packet.side_data_elems))
    side_data.append(big_endian(data.type, 4) + big_endian(data.size, 4))
        .append(packet_bytes(data.data, data.size));
  journal.append(
      {packet.pts, packet.duration, packet.flags, packet_bytes(packet.data, packet.size), side_data});
}

void replay_packets(const Journal& journal, const std::function<void(AVPacket&)>& use) {
  const std::vector<std::int64_t> times = decoding_times(journal);
  std::size_t index = 0;
  journal.replay([&](const EncodedFrame& frame) {
    const Packet packet = owned(av_packet_alloc());
    check(av_new_packet(packet.get(), static_cast<int>(frame.bytes.size())));
    std::ranges::copy(frame.bytes, packet->data);
    packet->dts = times.at(index++);
    packet->pts = std::max(frame.pts, packet->dts);
    packet->duration = frame.duration;
    packet->flags = static_cast<int>(frame.flags);
    for (ByteCursor cursor{frame.side_data}; !cursor.rest.empty();) {
      const auto type = static_cast<AVPacketSideDataType>(cursor.take_big_endian(4));
      const std::string_view data = cursor.take(cursor.take_big_endian(4));
      std::ranges::copy(data, allocated(av_packet_new_side_data(packet.get(), type, data.size())));
    }
    use(*packet);
  });
}

}  // namespace impasto::video::ffmpeg
