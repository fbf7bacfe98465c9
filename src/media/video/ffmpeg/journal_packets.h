// Stores an encoder's packets in a journal, and reads them back as one stream.
#pragma once

#include "media/video/ffmpeg/api.h"
#include "media/video/journal.h"

namespace impasto::video::ffmpeg {

void append_packet(Journal& journal, const AVPacket& packet);

/// Each segment's encoder has counted its decoding timestamps on its own, so they are derived again for the
/// whole stream.
void replay_packets(const Journal& journal, const std::function<void(AVPacket&)>& use);

}  // namespace impasto::video::ffmpeg
